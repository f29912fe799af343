package plan

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// slurmFiles is what slurm-conf once wrote, beside what it would write now.
type slurmFiles struct {
	now       slurmconf.Output
	unread    bool // slurmctld runs on other files than those on disk
	generated bool // slurm.conf includes cloud.conf; else the site defines the nodes itself
	site      *slurmconf.Site
	outdated  []string
	// The settings of each configured nodeset's NodeName line.
	before, after map[string]map[string]string
	// Those of each partition in cloud.conf.
	partitions map[string]map[string]string
}

func readFiles(ctx context.Context, cfg *config.Config, cloud *gce.Client, controller *slurm.Client) (*slurmFiles, error) {
	in, err := slurmconf.Gather(cfg, "")
	if err != nil {
		return nil, err
	}
	if in.Hardware, err = slurmconf.Survey(ctx, cloud, cfg); err != nil {
		return nil, err
	}
	if in.Live, err = slurmconf.ReadLive(ctx, controller); err != nil {
		return nil, err
	}
	in.Version = in.Live.Version
	f := &slurmFiles{site: in.Site, generated: in.Site.Included() != "", unread: in.Live.Files == slurm.FilesDiffer}
	if f.now, err = slurmconf.Render(in); err != nil || !f.generated {
		return f, err
	}
	if f.outdated, err = f.now.Outdated(in); err != nil {
		return nil, err
	}
	f.before, f.after = map[string]map[string]string{}, map[string]map[string]string{}
	f.partitions = map[string]map[string]string{}
	for _, line := range in.Site.Lines {
		if first := line.Settings[0]; line.Generated && strings.EqualFold(first.Key, "PartitionName") {
			f.partitions[first.Value] = byKey(line.Settings[1:])
		}
		if first := line.Settings[0]; line.Generated && strings.EqualFold(first.Key, "NodeName") {
			names, _ := hostlist.Expand(first.Value) // a line that was spoilt by hand describes no nodeset
			for _, name := range names {
				if set, _ := cfg.NodesetOf(name); set != nil && (f.before[set.Name] == nil || name == names[0]) {
					f.before[set.Name] = byKey(line.Settings[1:])
				}
			}
		}
	}
	for name, settings := range f.now.Wanted {
		f.after[name] = byKey(settings)
	}
	return f, nil
}

// byKey leaves out those that have a value for each node.
func byKey(settings []config.Setting) map[string]string {
	values := map[string]string{}
	for _, s := range settings {
		if !slurmconf.IsPerNode(s.Key) {
			values[s.Key] = s.Value
		}
	}
	return values
}

// isTopology also matches the files that offer our part to a site with a topology of its own.
func isTopology(name string) bool {
	return strings.HasSuffix(name, slurmconf.TopologyConf) || strings.HasSuffix(name, slurmconf.TopologyYAML)
}

// settingChanges returns how a nodeset's NodeName line would change.
func (f *slurmFiles) settingChanges(set *config.Nodeset) []Value {
	before, after := f.before[set.Name], f.after[set.Name]
	if before == nil || after == nil {
		return nil
	}
	return differences(before, after)
}

func differences(before, after map[string]string) []Value {
	keys := map[string]string{}
	maps.Copy(keys, before)
	maps.Copy(keys, after)
	var values []Value
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		values = append(values, Value{Name: key, Old: before[key], New: after[key]})
	}
	return changed(values...)
}

// owners returns the nodeset that cloud.conf puts each node in.
func (f *slurmFiles) owners() map[string]string {
	owners := map[string]string{}
	for _, line := range f.site.Lines {
		if first := line.Settings[0]; line.Generated && strings.EqualFold(first.Key, "NodeSet") && first.Value != slurmconf.KeptSet {
			list, _ := config.Lookup(line.Settings, "Nodes")
			names, _ := hostlist.Expand(list) // as above
			for _, name := range names {
				owners[name] = first.Value
			}
		}
	}
	return owners
}

// resized reports whether the controller runs with other sizes than are rendered.
func (f *slurmFiles) resized(cfg *config.Config, cluster *inventory.Cluster) bool {
	return slices.ContainsFunc(cfg.Nodesets, func(set *config.Nodeset) bool {
		want := f.after[set.Name]
		// One that fits is enough: the site may define the others itself.
		return want != nil && !slices.ContainsFunc(set.Nodes, func(name string) bool {
			node := cluster.Nodes[name]
			return want["CPUs"] == strconv.Itoa(node.CPUs) && want["RealMemory"] == strconv.Itoa(node.RealMemory)
		})
	})
}

// needs says what Slurm needs, given whether the controller's nodes differ from the config's.
func (f *slurmFiles) needs(nodesDiffer bool) SlurmFiles {
	v := SlurmFiles{
		Regenerate: len(f.outdated) > 0, Files: f.outdated, Restart: nodesDiffer || slices.ContainsFunc(f.outdated, isTopology),
		Findings: f.now.Findings, Waits: f.now.Waits,
	}
	switch {
	case v.Regenerate:
		v.Advice = "its files need regenerating (" + strings.Join(v.Files, ", ") + ")"
	case v.Restart && !f.generated:
		v.Regenerate, v.Advice = true, "slurm.conf includes no "+slurmconf.CloudConf+", and does not define these nodes itself"
	case f.unread, v.Restart && !v.Waits.Any():
		v.Advice = "its files are up to date, but slurmctld has not read them"
	default:
		return v
	}
	v.Advice += "; " + runApply
	return v
}
