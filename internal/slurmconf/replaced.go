package slurmconf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// noteReplaced says what would be lost with a cloud.conf that is not ours, such
// as Cluster Toolkit's. It follows the rendering of ours.
func (r *renderer) noteReplaced() {
	if !r.Site.hasForeign() {
		return
	}
	ours, nodeLines := map[string]pairs{}, map[string]pairs{}
	for text := range strings.Lines(r.conf.String()) {
		if entry := pairs(parseSettings(strings.TrimSpace(text))); len(entry) > 0 && text[0] != '#' {
			ours[subjectOf(entry)] = entry
			nodes, _ := hostlist.Expand(entry.get("NodeName")) // other lines name none
			for _, node := range nodes {
				nodeLines[node] = entry
			}
		}
	}
	for _, name := range r.kept.retired {
		delete(ours, subjectOf(line("PartitionName", name)))
	}
	var foreign []Line
	kept := map[string]bool{}
	for _, line := range r.Site.Lines {
		if line.Foreign && len(foreign) < hostlist.MaxNames { // a line for each node, at most
			foreign, kept[subjectOf(line.Settings)] = append(foreign, line), false
		}
	}
	for _, own := range r.Site.Lines {
		subject := subjectOf(own.Settings)
		if _, wanted := kept[subject]; wanted && !own.Generated {
			kept[subject] = true
		}
	}
	for _, old := range foreign {
		switch subject := subjectOf(old.Settings); {
		case kept[subject] || r.lineNotes > maxLineNotes:
		case strings.EqualFold(old.Settings[0].Key, "NodeName"):
			r.noteReplacedNodes(old, nodeLines)
		case ours[subject] == nil || dropsItems(old.Settings, ours[subject]):
			r.noteLost(old)
		}
	}
}

// subjectOf returns what a line sets: a key, or a named node, NodeSet or partition.
func subjectOf(entry pairs) string {
	key := canonical(entry[0].Key)
	if key == "nodename" || key == "nodeset" || key == "partitionname" {
		return key + "=" + entry[0].Value
	}
	return key
}

// dropsItems looks at the lists that we write only to add an item of our own.
func dropsItems(old, ours pairs) bool {
	if !slices.Contains([]string{"slurmctldparameters", "privatedata", "grestypes"}, subjectOf(old)) {
		return false
	}
	for item := range strings.SplitSeq(old[0].Value, ",") {
		if !listHas(ours[0].Value, item) {
			return true
		}
	}
	return false
}

func (r *renderer) noteLost(old Line) {
	r.noteLine(old, "this line is lost when the file is replaced; to keep it, put it in slurm.conf: %s", strings.TrimSpace(pairs(old.Settings).String()))
}

// noteReplacedNodes matters most for sizes, which Slurm should not see change under a running job.
func (r *renderer) noteReplacedNodes(old Line, nodeLines map[string]pairs) {
	nodes, err := r.expand(old.Settings[0].Value)
	if err != nil || slices.ContainsFunc(nodes, func(node string) bool { return nodeLines[node] == nil && !r.site.names[node] }) {
		r.noteLost(old)
		return
	}
	if len(nodes) == 0 || nodeLines[nodes[0]] == nil {
		return
	}
	var changes []string
	for _, key := range []string{"CPUs", "Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "RealMemory", "Gres"} {
		if was, now := pairs(old.Settings).get(key), nodeLines[nodes[0]].get(key); was != "" && was != now {
			changes = append(changes, fmt.Sprintf("%s from %q to %q", key, was, now))
		}
	}
	if len(changes) > 0 {
		r.noteLine(old, "the new file changes %s; if %s are to stay as they are, put the old values in node_conf", strings.Join(changes, ", "), old.Settings[0].Value)
	}
}
