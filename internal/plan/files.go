package plan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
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
	dir       string
	generated bool // slurm.conf includes cloud.conf; else the site defines the nodes itself
	site      *slurmconf.Site
	outdated  []string
	// The settings of each configured nodeset's NodeName line.
	before, after map[string]map[string]string
}

func readFiles(ctx context.Context, cfg *config.Config, cloud *gce.Client, controller *slurm.Client) (*slurmFiles, error) {
	path, err := slurm.FindConf(cfg.Slurm.Conf)
	if err != nil {
		return nil, err
	}
	f := &slurmFiles{dir: filepath.Dir(path)}
	if f.site, err = slurmconf.Read(path); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(f.site.Includes, func(inc slurmconf.Include) bool { return inc.Generated })
	if i < 0 {
		return f, nil
	}
	included := f.site.Includes[i].Path
	f.generated, f.dir = true, filepath.Dir(included)

	in := slurmconf.Input{Config: cfg, Site: f.site}
	if in.Version, err = controller.Version(ctx); err != nil {
		return nil, err
	}
	if in.Hardware, err = slurmconf.Survey(ctx, cloud, cfg); err != nil {
		return nil, err
	}
	if in.Topology, err = slurmconf.FindTopology(filepath.Dir(path), f.dir); err != nil {
		return nil, err
	}
	output, err := slurmconf.Render(in)
	if err != nil {
		return nil, err
	}
	// A file that is no longer rendered is outdated too, unless it is the site's.
	rendered := map[string]string{slurmconf.GresConf: ""}
	if in.Topology.Path == "" {
		rendered[slurmconf.TopologyConf], rendered[slurmconf.TopologyYAML] = "", ""
	}
	for _, file := range output.Files {
		if file.Name == slurmconf.CloudConf || file.Name == slurmconf.GresConf || isTopology(file.Name) {
			rendered[file.Name] = file.Content
		}
	}
	for name := range rendered {
		path := filepath.Join(f.dir, name)
		if name == slurmconf.CloudConf {
			path = included
		}
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		before, after := significant(cfg, string(text)), significant(cfg, rendered[name])
		if !slices.Equal(before, after) {
			f.outdated = append(f.outdated, name)
		}
		if name == slurmconf.CloudConf {
			f.before, f.after = nodeSettings(cfg, before), nodeSettings(cfg, after)
		}
	}
	slices.Sort(f.outdated)
	return f, nil
}

// isTopology also matches the files that offer our part to a site with a topology of its own.
func isTopology(name string) bool {
	return strings.HasSuffix(name, slurmconf.TopologyConf) || strings.HasSuffix(name, slurmconf.TopologyYAML)
}

// significant returns a file's lines without its comments. Unless hook_dir says
// where the hooks are, their paths go too: they depend on where the binary and
// the config lie, and a plan is often made from a copy.
func significant(cfg *config.Config, text string) []string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		// With nowhere to write its wrapper, the prolog is rendered as a comment.
		if key, _, _ := strings.Cut(strings.TrimPrefix(line, "#"), "="); key == "PrologSlurmctld" {
			lines[i] = key
		}
	}
	return slices.DeleteFunc(lines, func(line string) bool {
		key, _, _ := strings.Cut(line, "=")
		return line == "" || line[0] == '#' || cfg.Slurm.HookDir == "" && strings.HasSuffix(key, "Program")
	})
}

func nodeSettings(cfg *config.Config, lines []string) map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, line := range lines {
		rest, isNode := strings.CutPrefix(line, "NodeName=")
		if !isNode {
			continue
		}
		list, rest, _ := strings.Cut(rest, " ")
		settings, last := map[string]string{}, ""
		for word := range strings.FieldsSeq(rest) {
			if key, value, ok := strings.Cut(word, "="); ok {
				settings[key], last = value, key
			} else {
				settings[last] += " " + word // within quotes
			}
		}
		names, _ := hostlist.Expand(list) // a line that was spoilt by hand describes no nodeset
		for _, name := range names {
			if set, _ := cfg.NodesetOf(name); set != nil {
				all[set.Name] = settings
			}
		}
	}
	return all
}

// settingChanges returns how a nodeset's NodeName line would change.
func (f *slurmFiles) settingChanges(set *config.Nodeset) []Value {
	before, after := f.before[set.Name], f.after[set.Name]
	if before == nil || after == nil {
		return nil
	}
	keys := maps.Clone(before)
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
		if first := line.Settings[0]; line.Generated && strings.EqualFold(first.Key, "NodeSet") {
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
	render := fmt.Sprintf(`"slurm-gcpd slurm-conf --out %s"`, f.dir)
	v := SlurmFiles{Regenerate: len(f.outdated) > 0, Files: f.outdated, Restart: nodesDiffer || slices.ContainsFunc(f.outdated, isTopology)}
	switch {
	case v.Regenerate && v.Restart:
		v.Advice = "its files need regenerating: run " + render + ", then restart slurmctld"
	case v.Regenerate:
		v.Advice = "its files need regenerating: run " + render + `, then "scontrol reconfigure"`
	case v.Restart && f.generated:
		v.Advice = "its files are up to date, but the controller has other nodes: restart slurmctld"
	case v.Restart:
		v.Regenerate = true
		v.Advice = "slurm.conf includes no " + slurmconf.CloudConf + ": define the nodes there, or regenerate with " + render + " and include it; then restart slurmctld"
	}
	return v
}
