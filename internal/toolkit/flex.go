package toolkit

import (
	"cmp"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// convertFlex reports whether the nodeset's VMs queue for capacity.
func (im *importer) convertFlex(set *nodeset, s *section) bool {
	flex := im.table(set.source.get("dws_flex"))
	limit, byJob, bulk := flex.get("max_run_duration"), flex.get("use_job_duration"), flex.get("use_bulk_insert")
	if !im.flag(flex.get("enabled")) {
		im.noteUnknown(flex)
		return false
	}
	s.set("provisioning", str(string(config.FlexStart)), flex)
	shortest, longest := int(config.ShortestRun/time.Second), int(config.LongestRun/time.Second)
	wanted := cmp.Or(im.number(limit), longest)
	if im.flag(byJob) {
		s.set("flex_start.run_duration", str("job"), byJob).comment = "from the job's time limit"
		if wanted < longest {
			im.note(limit, "the job's time limit decides, and a job that has none now gets VMs for 7 days")
		}
	} else {
		given := min(max(wanted, shortest), longest)
		s.set("flex_start.run_duration", seconds(given), limit)
		if given != wanted {
			im.lose(limit, "flex-start VMs run for 10 minutes to 7 days, so these will run for %d seconds", given)
		}
	}
	const queued = `new VMs queue in an instance group instead, which needs the permissions that "slurm-gcpd check" lists`
	if im.flag(bulk) {
		im.lose(bulk, queued)
	} else if !bulk.isSet() {
		im.note(flex, "releases without use_bulk_insert always used bulkInsert; "+queued)
	}
	im.loseUnknown(flex)
	return true
}
