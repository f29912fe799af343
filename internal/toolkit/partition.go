package toolkit

import (
	"slices"
	"strings"
)

// partitionSuspendTime is what the scripts give a partition that sets none.
const partitionSuspendTime = "300"

type partition struct {
	source    *value
	name      string
	nodesets  []*nodeset // without those that have no nodes
	exclusive bool
	conf      settings
}

func (p *partition) has(kind Kind) bool {
	return slices.ContainsFunc(p.nodesets, func(set *nodeset) bool { return set.kind == kind })
}

// isOurs reports whether the config can hold the partition. Any other is a line for slurm.conf.
func (p *partition) isOurs() bool {
	return len(p.nodesets) > 0 && !p.has(Dynamic) && !p.has(GKE) && !p.has(TPU) && p.conf.get("Nodes") == ""
}

// endsVMs reports whether the partition is exclusive, and partition_conf does not undo that.
func (p *partition) endsVMs() bool {
	agrees := func(key, want string) bool { return p.conf.get(key) == "" || strings.EqualFold(p.conf.get(key), want) }
	return p.exclusive && p.isOurs() && agrees("OverSubscribe", "EXCLUSIVE") && agrees("Shared", "EXCLUSIVE") && agrees("PowerDownOnIdle", "YES")
}

func (p *partition) isDefault() bool { return strings.EqualFold(p.conf.get("Default"), "YES") }

func (im *importer) readPartitions() {
	var standing *partition
	for _, v := range im.table(im.root.get("partitions")).fields {
		p := &partition{
			source: v, name: im.entryName(v, "partition_name"),
			exclusive: im.flag(v.get("enable_job_exclusive")), conf: im.settings(v.get("partition_conf")),
		}
		seen := map[string]bool{}
		for _, key := range []string{"partition_nodeset", "partition_nodeset_dyn", "partition_nodeset_tpu"} {
			for _, name := range im.list(v.get(key)) {
				if set := im.byName[name]; set == nil {
					im.fail(v.get(key), "there is no nodeset %s", quote(name))
				} else if !seen[name] && (set.count > 0 || set.kind == Dynamic) {
					p.nodesets, set.partitions, seen[name] = append(p.nodesets, set), append(set.partitions, p), true
				}
			}
		}
		if p.isDefault() {
			if standing != nil {
				im.note(standing.source, "is not the default, as %s is one too and Slurm takes the last", p.name)
				standing.conf = standing.conf.without("Default")
			}
			standing = p
		}
		// Terraform has already put the others into partition_conf.
		v.skip("network_storage default power_down_on_idle resume_timeout suspend_time suspend_timeout")
		im.loseUnknown(v)
		im.partitions = append(im.partitions, p)
	}
}

func (im *importer) convertPartition(p *partition) {
	s := im.section(p.source, "partition", p.name)
	s.set("nodesets", strs(namesOf(p.nodesets)), p.source.get("partition_nodeset"))
	conf := p.conf
	if p.isDefault() {
		s.set("default", "true", p.source)
		conf = conf.without("Default")
	}
	if p.exclusive {
		s.set("exclusive", "true", p.source.get("enable_job_exclusive"))
	}
	if conf.get("SuspendTime") == "" {
		s.setIn("partition_conf", "SuspendTime", partitionSuspendTime, p.source)
	}
	for _, setting := range conf {
		s.setIn("partition_conf", setting.key, setting.text, setting.source)
	}
}

func namesOf(nodesets []*nodeset) (names []string) {
	for _, set := range nodesets {
		names = append(names, set.name)
	}
	return names
}
