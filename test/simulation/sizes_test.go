package simulation

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// ofEightCPUs has Slurm define the nodes of a nodeset as that large.
func ofEightCPUs(keys string) setup {
	s := oneNodeset(inZoneA + keys)
	s.nodeCPUs = 8
	return s
}

func TestNoVMIsBoughtThatIsTooSmallForItsNode(t *testing.T) {
	simulate(t, ofEightCPUs(`machine_type = "n2-standard-4"`), func(w *world) {
		w.contains("problem", w.awaitProblem(time.Minute, "change_pending").Detail, "Slurm defines larger nodes")
		job := w.submit(slurmsim.JobSpec{Interactive: true})
		w.admin("c-n-9", "power_up")
		time.Sleep(time.Hour)
		equal(w, "creates", w.creates(), 0)
		equal(w, "the job", w.job(job).State, slurm.Pending)
		equal(w, "the node that was powered up by hand is back", w.node("c-n-9").State(), w.node("c-n-8").State())

		w.edit(inZoneA + `machine_type = "n2-standard-8"`)
		w.awaitJob(3*time.Minute, job, slurm.Running)
	})
}

func TestFallbackThatIsTooSmallIsPassedOver(t *testing.T) {
	keys := `machine_type = "n2-standard-8"` + "\n" + `fallback = [{ machine_type = "n2-standard-4" }, { machine_type = "n2-highmem-8" }]`
	simulate(t, ofEightCPUs(keys), func(w *world) {
		time.Sleep(oneSync)
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, MachineType: "n2-standard-8"}, 0)
		w.run("c-n-0")
		equal(w, "machine type", w.vm("c-n-0").MachineType, "n2-highmem-8")
	})
}
