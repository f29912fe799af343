package slurmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// The files that Slurm reads, and those that offer our part to a site that keeps its own.
const (
	TopologyConf = "topology.conf"
	TopologyYAML = "topology.yaml"
	partConf     = "gcpd_topology.conf"
	partYAML     = "gcpd_topology.yaml"
)

// partHeader comes before header, so that a site's file that begins with a copy stays the site's.
const partHeader = "# The cloud nodes' part of a topology. Slurm does not read this file by itself.\n" + header

const treePlugin = "topology/tree"

// SiteTopology is the topology files that a site has. The zero value is none.
type SiteTopology struct {
	Path, Text string   // of a file that Render did not make
	Rendered   []string // the names of those that it did make
}

// FindTopology looks in the directories for the topology file of the site's that Slurm would read.
func FindTopology(dirs ...string) (SiteTopology, error) {
	var found SiteTopology
	for _, name := range []string{TopologyYAML, TopologyConf} {
		for _, dir := range dirs {
			path := filepath.Join(dir, name)
			text, err := readFile(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return SiteTopology{}, fmt.Errorf("read Slurm's topology: %w", err)
			}
			if err == nil && !strings.HasPrefix(text, header) {
				found.Path, found.Text = path, text
				return found, nil
			}
			if err == nil {
				found.Rendered = append(found.Rendered, name)
			}
		}
	}
	return found, nil
}

func readFile(path string) (string, error) {
	text, _, err := (&reader{budget: maxSize}).load(path)
	return text, err
}

func (t SiteTopology) defines(name string) bool {
	return regexp.MustCompile(`(?m)^[- \t]*topology: *["']?` + regexp.QuoteMeta(name) + `["']?\s*(#.*)?$`).MatchString(t.Text)
}

// topology renders the topology, if there is to be one.
func (r *renderer) topology() {
	placed := slices.ContainsFunc(r.Config.Nodesets, isPlaced)
	plugin, pluginLine := r.Site.Value("TopologyPlugin")
	wantsTree := strings.EqualFold(plugin, treePlugin)
	// Without placement, a file is still made while the site's own settings depend on it.
	switch own := r.Topology; {
	case len(r.Config.Nodesets) == 0:
		r.retireTopology()
	case own.Path != "":
		if placed || strings.Contains(own.Text, rootSwitch) || strings.Contains(own.Text, partConf) {
			r.offerTopology()
		}
	case pluginLine != nil && !wantsTree:
		if placed {
			r.note("%s: this TopologyPlugin is kept, so Slurm does not know the placement policies; remove it and run this again", pluginLine.Place)
		}
	case placed || wantsTree || r.site.namesTopology:
		r.ownTopology(wantsTree)
	default:
		r.retireTopology()
	}
}

// retireTopology leaves what a running daemon may still need.
func (r *renderer) retireTopology() {
	switch has := func(name string) bool { return slices.Contains(r.Topology.Rendered, name) }; {
	case r.Topology.Path != "":
	case has(TopologyYAML) && r.Version.HasLiveTopology():
		// Slurm saves a node's live place, and does not start if that names a topology that is gone. A flat one is as good as none.
		r.Files = append(r.Files, File{TopologyYAML, header + flatYAML(TreeTopology), 0o644})
		r.note(`%s is now flat; you can delete it once "scontrol show nodes" shows no Topology=%s`, TopologyYAML, TreeTopology)
	case has(TopologyConf) && !r.Version.AtLeast(23, 11) && len(r.Config.Nodesets) > 0:
		// A slurmd keeps its plugin through a reconfigure, and hangs without the file.
		r.Files = append(r.Files, File{TopologyConf, header + topologyConf(r.tree(r.otherNodes())), 0o644})
		r.note("%s is no longer used; you can delete it once every slurmd has been restarted", TopologyConf)
	}
}

func namesTopology(line pairs) bool {
	name, _ := config.Lookup(line, "Topology")
	return strings.HasPrefix(name, TreeTopology)
}

// otherNodes returns those that are defined, and are in no nodeset.
func (r *renderer) otherNodes() []string { return slices.Concat(r.site.nodes, r.keptNodes(true)) }

// ownTopology renders the file that Slurm reads. Slurm runs no job on a node that its tree lacks, so
// where the site has machines, and may add more, the tree is kept from them.
func (r *renderer) ownTopology(wantsTree bool) {
	tree, unlisted := r.tree(r.otherNodes()), r.site.unlisted
	switch {
	case r.Version.HasLiveTopology():
		placed := slices.DeleteFunc(slices.Clone(r.site.partitions), func(p *sitePartition) bool {
			return p.inForce().has("Topology") || r.undecided(p) || !slices.ContainsFunc(p.sets, isPlaced)
		})
		isDefault := wantsTree && unlisted == nil || len(placed) > 0 && !r.site.hasMachines()
		text := topologyYAML(tree, isDefault, r.blocks())
		if !isDefault {
			text += flatYAML("flat")
			r.askForTopology(placed)
		}
		r.Files = append(r.Files, File{TopologyYAML, header + text, 0o644})
		r.hasTopology = func(string) bool { return true }
	case unlisted != nil && !wantsTree:
		r.note("%s: this allows nodes that %s cannot list, and no job would run on them, so Slurm is not told the placement policies; "+
			"if there will be no such nodes, set TopologyPlugin=%s and run this again", unlisted, TopologyConf, treePlugin)
	default:
		r.scalar("TopologyPlugin", treePlugin, false)
		r.Files = append(r.Files, File{TopologyConf, header + topologyConf(tree), 0o644})
		if !wantsTree && r.site.hasMachines() {
			r.extend("TopologyParam", "TopoOptional")
			r.note("only a job with --switches is kept within one placement policy, since slurm.conf has machines of your own; "+
				`to keep every job so, set TopologyPlugin=%s there, and run "slurm-gcpd apply" whenever you add a machine`, treePlugin)
		} else if !wantsTree && len(r.Topology.Rendered) == 0 {
			r.note(`Slurm runs no job on a machine that %s lacks, so run "slurm-gcpd apply" when you add one of your own`, TopologyConf)
		}
	}
}

func isPlaced(set *config.Nodeset) bool { return set.Placement != nil }

func (r *renderer) askForTopology(partitions []*sitePartition) {
	const problem = "has nodes with placement and names no topology, so its jobs get nodes of any policy"
	for _, p := range partitions {
		if !p.mixed {
			r.edit(p, problem, line("Topology", TreeTopology))
			continue
		}
		r.find(Finding{
			Level: Cost, Place: p.Place.String(), Problem: "partition " + p.name() + " " + problem,
			Fix: "move those nodes to a partition of their own, or set Topology=" + TreeTopology + ` on it and run "slurm-gcpd apply" whenever you add a machine`,
		})
	}
}

// offerTopology renders our part in the form of the site's file, and says how to take it in.
func (r *renderer) offerTopology() {
	own := r.Topology
	if filepath.Base(own.Path) == TopologyConf {
		r.Files = append(r.Files, File{partConf, partHeader + topologyConf(r.tree(nil)), 0o644})
		if !strings.Contains(own.Text, partConf) {
			r.note(`%s is yours and is left alone; to tell Slurm the placement policies, set TopologyPlugin=%s, add "Include %s" to that file, `+
				"and list %s among its top switch's Switches. Or remove the file and run this again", own.Path, treePlugin, partConf, rootSwitch)
		}
		return
	}
	text := topologyYAML(r.tree(r.otherNodes()), false, r.blocks())
	r.Files = append(r.Files, File{partYAML, partHeader + text, 0o644})
	if r.Version.HasLiveTopology() {
		r.hasTopology = own.defines
	}
	if !strings.Contains(own.Text, text) {
		r.note("%s is yours and is left alone; to tell Slurm the placement policies, copy the entries of %s into it, in place of any older copy. "+
			"Or remove the file. Then run this again", own.Path, partYAML)
	}
}

// partitionTopology returns a partition's Topology, or "". slurmctld does not start with an unknown one.
func (r *renderer) partitionTopology(p *config.Partition) string {
	switch size := r.blockSize(p); {
	case r.hasTopology == nil || pairs(p.Conf).get("Nodes") != "":
		return ""
	case size > 0 && r.hasTopology(blockTopology(size)):
		return blockTopology(size)
	case r.hasTopology(TreeTopology):
		return TreeTopology
	}
	return ""
}
