package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// ErrNotInCharge is the answer of a daemon that stands by.
var ErrNotInCharge = errors.New("this daemon is not in charge; ask on the controller that is")

// Names is what the config and Slurm have names for. The loop does not change it.
type Names struct {
	cfg        *config.Config
	partitions []slurm.Partition
}

// NamesOf takes a cluster that is nil unless the daemon is in charge.
func NamesOf(cfg *config.Config, c *reconcile.Cluster) Names {
	if c == nil || c.Fleet.Slurm == nil {
		return Names{cfg: cfg}
	}
	return Names{cfg, c.Fleet.Slurm.Partitions}
}

// Scope is the nodes that somebody has asked about. The zero value is all of them.
type Scope struct {
	Names
	text     string
	title    string // as in "nodeset cpu", if it is one thing that has nodes
	nodes    []string
	nodesets []string // that it has whole
}

// Scope reads a hostlist, in which a nodeset, an [instances] section or a partition stands for its nodes.
func (names Names) Scope(text string) (Scope, error) {
	s := Scope{Names: names, text: text}
	if text == "" {
		return s, nil
	}
	words, err := hostlist.Expand(strings.ReplaceAll(text, "*", "")) // sinfo marks the default partition so
	if err == nil && len(words) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return s, fmt.Errorf("%.100q is no job, node, nodeset or list of nodes: %w", text, err)
	}
	seen, expanded := map[string]bool{}, map[string]bool{}
	for _, word := range words {
		if expanded[word] {
			continue
		}
		title, nodes := names.whole(word)
		if expanded[word] = true; len(words) == 1 {
			s.title = title
		}
		if names.cfg.Nodeset(word) != nil && title != "" {
			s.nodesets = append(s.nodesets, word)
		}
		for _, node := range nodes {
			if !seen[node] {
				seen[node], s.nodes = true, append(s.nodes, node)
			}
		}
	}
	return s, nil
}

// whole prefers a node to a nodeset of its name, and that to a partition.
func (names Names) whole(word string) (title string, nodes []string) {
	if names.configured(word) {
		return "", []string{word}
	} else if set := names.cfg.Nodeset(word); set != nil {
		return "nodeset " + word, set.Nodes
	} else if members := names.cfg.NodesIn(word); members != nil {
		return "[instances." + word + "]", members
	}
	if i := slices.IndexFunc(names.partitions, func(p slurm.Partition) bool { return p.Name == word }); i >= 0 {
		nodes, _ = hostlist.Expand(names.partitions[i].Nodes) // one that cannot be read has no node of ours
		return "partition " + word, nodes
	}
	return "", []string{word}
}

func (names Names) configured(node string) bool {
	set, _ := names.cfg.NodesetOf(node)
	group, _ := names.cfg.GroupOf(node)
	return set != nil || group != nil
}

func (names Names) inSlurm(node string) bool {
	return slices.ContainsFunc(names.partitions, func(p slurm.Partition) bool { return hostlist.Contains(p.Nodes, node) })
}

// Node returns the name, if the scope is one node's.
func (s Scope) Node() (name string, single bool) {
	if len(s.nodes) != 1 || s.title != "" {
		return "", false
	}
	return s.nodes[0], true
}

// Unknown returns an error if neither the config nor Slurm has anything in the scope.
func (s Scope) Unknown() error {
	if s.text == "" || s.title != "" || slices.ContainsFunc(s.nodes, s.configured) || slices.ContainsFunc(s.nodes[:min(len(s.nodes), 100)], s.inSlurm) {
		return nil
	}
	if _, isJob := slurm.ParseJobName(s.text); isJob {
		return fmt.Errorf(`%.100q names no nodes; for a job, run "slurm-gcpd explain %.100[1]s"`, s.text)
	}
	return fmt.Errorf(`%.100q is no node, nodeset or partition; "sinfo" lists the nodes, and "slurm-gcpd status" the nodesets`, s.text)
}

// Matcher returns whether an event is about the scope.
func (s Scope) Matcher() func(store.Event) bool {
	wanted, lists := make(map[string]bool, len(s.nodes)), map[string]bool{}
	for _, name := range s.nodes {
		wanted[name] = true
	}
	return func(e store.Event) bool {
		if s.text == "" || slices.Contains(s.nodesets, e.Nodeset) {
			return true
		} else if len(s.nodes) == 1 {
			return hostlist.Contains(e.Nodes, s.nodes[0])
		}
		matches, known := lists[e.Nodes] // a burst's events share one long list
		if !known {
			names, _ := hostlist.Expand(e.Nodes) // we wrote it
			matches = slices.ContainsFunc(names, func(name string) bool { return wanted[name] })
			lists[e.Nodes] = matches
		}
		return matches
	}
}
