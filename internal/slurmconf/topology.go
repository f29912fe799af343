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
	Path, Text string // of a file that Render did not make
	Rendered   bool   // there is a topology.yaml that it did make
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
			found.Rendered = found.Rendered || err == nil && name == TopologyYAML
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
	placed := slices.ContainsFunc(r.Config.Nodesets, func(set *config.Nodeset) bool { return set.Placement != nil })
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
			r.note("%s: this TopologyPlugin stands, so Slurm does not know the placement policies; remove it and run this again", pluginLine.Place)
		}
	case placed || wantsTree || r.siteNamesTopology:
		r.ownTopology(wantsTree)
	default:
		r.retireTopology()
	}
}

// retireTopology keeps the tree's name for a flat topology, which is as good as none. Slurm saves a
// node's live place, and does not start if that names a topology that is gone.
func (r *renderer) retireTopology() {
	if r.Topology.Rendered && r.Topology.Path == "" && r.Version.HasLiveTopology() {
		r.Files = append(r.Files, File{TopologyYAML, header + flatYAML(TreeTopology), 0o644})
		r.note(`%s is now flat; you can delete it once "scontrol show nodes" shows no Topology=%s`, TopologyYAML, TreeTopology)
	}
}

func namesTopology(line pairs) bool {
	name, _ := config.Lookup(line, "Topology")
	return strings.HasPrefix(name, TreeTopology)
}

// ownTopology renders the file that Slurm reads.
func (r *renderer) ownTopology(wantsTree bool) {
	unlisted := r.unreadNodes
	if _, dynamic := r.Site.Value("MaxNodeCount"); dynamic != nil {
		unlisted = &dynamic.Place
	}
	tree := r.tree(r.siteNodes)
	switch {
	case r.Version.HasLiveTopology():
		text := topologyYAML(tree, unlisted == nil, r.blocks())
		if unlisted != nil {
			text += flatYAML("flat")
			r.note("%s: this allows nodes that %s cannot list, so its default is flat; a partition of yours that has none of them can set Topology=%s",
				unlisted, TopologyYAML, TreeTopology)
		}
		r.Files = append(r.Files, File{TopologyYAML, header + text, 0o644})
		r.hasTopology = func(string) bool { return true }
	case unlisted != nil && !wantsTree:
		r.note("%s: this allows nodes that %s cannot list, and no job would run on them, so Slurm is not told the placement policies; "+
			"if there will be no such nodes, set TopologyPlugin=%s and run this again", unlisted, TopologyConf, treePlugin)
	default:
		r.scalar("TopologyPlugin", treePlugin, false)
		r.Files = append(r.Files, File{TopologyConf, header + topologyConf(tree), 0o644})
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
	text := topologyYAML(r.tree(r.siteNodes), false, r.blocks())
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
