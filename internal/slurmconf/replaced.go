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
	if !slices.ContainsFunc(r.Site.Lines, func(l Line) bool { return l.Foreign }) {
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
	kept := map[string]bool{}
	for _, own := range r.Site.Lines {
		if !own.Generated {
			kept[subjectOf(own.Settings)] = true
		}
	}
	for _, old := range r.Site.Lines {
		switch subject := subjectOf(old.Settings); {
		case !old.Foreign || kept[subject]:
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
	return slices.Contains([]string{"slurmctldparameters", "privatedata", "grestypes"}, subjectOf(old)) &&
		slices.ContainsFunc(strings.Split(old[0].Value, ","), func(item string) bool { return !listHas(ours[0].Value, item) })
}

func (r *renderer) noteLost(old Line) {
	r.note("%s: this line is lost when the file is replaced; to keep it, put it in slurm.conf: %s", old.Place, strings.TrimSpace(pairs(old.Settings).String()))
}

// noteReplacedNodes matters most for sizes, which Slurm should not see change under a running job.
func (r *renderer) noteReplacedNodes(old Line, nodeLines map[string]pairs) {
	nodes, err := hostlist.Expand(old.Settings[0].Value)
	if err != nil || slices.ContainsFunc(nodes, func(node string) bool { return nodeLines[node] == nil && !r.siteNames[node] }) {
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
		r.note("%s: the new file changes %s; if jobs are running on %s, keep the old values in node_conf", old.Place, strings.Join(changes, ", "), old.Settings[0].Value)
	}
}
