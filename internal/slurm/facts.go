package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// NodeFacts is what some nodes' VMs have in common. An empty value is left as it is.
type NodeFacts struct {
	Nodes        []string
	InstanceType string // needs Version.HasInstanceType
	Topology     string // "topology:switch:...:leaf"; needs Version.HasLiveTopology
}

// Describe records facts on nodes, which Slurm forgets at the end of their next power-down. In a
// value, all but letters, digits and "-_.:/" becomes "_". If Slurm refuses one, the rest are still set.
func (c *Client) Describe(ctx context.Context, facts []NodeFacts) error {
	var script []string
	for _, fact := range facts {
		if err := checkNodeNames(fact.Nodes); err != nil {
			return fmt.Errorf("describing nodes: %w", err)
		}
		for nodes := range slices.Chunk(fact.Nodes, batchSize) {
			update := "update nodename=" + hostlist.Compress(nodes)
			if fact.InstanceType != "" {
				script = append(script, update+" instancetype="+oneValue(fact.InstanceType))
			}
			if fact.Topology != "" {
				script = append(script, update+" topology="+oneValue(fact.Topology))
			}
		}
	}
	if err := c.script(ctx, script); err != nil {
		return fmt.Errorf("describing nodes: %w", err)
	}
	return nil
}

// oneValue leaves nothing that scontrol could take for a list or for a further word.
func oneValue(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_.:/", r) {
			return r
		}
		return '_'
	}, text[:min(len(text), MaxText)])
}

// HasTopology reports whether the running controller has a tree of this name, which only
// topology.yaml can give it. Ask only if Version.HasLiveTopology.
func (c *Client) HasTopology(ctx context.Context, name string) (bool, error) {
	named, found := false, false
	err := c.read(ctx, func(line []byte) {
		switch key, value, _ := strings.Cut(strings.TrimLeft(string(line), "- "), ": "); key {
		case "topology":
			named = strings.Trim(value, `"' `) == name
		case "switch":
			found = found || named
		}
	}, "scontrol", "show", "topoconf")
	if err != nil {
		return false, fmt.Errorf("reading Slurm's topologies: %w", err)
	}
	return found, nil
}
