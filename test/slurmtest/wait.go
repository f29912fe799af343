package slurmtest

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// WaitFor polls until done, and fails the test after Patience.
func (c *Cluster) WaitFor(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(400 * time.Millisecond) {
		if time.Now().After(deadline) {
			nodes, nodesErr := c.Try("sinfo", "--all", "--Format=NodeList:30 ,StateComplete:50 ,Reason:100")
			jobs, jobsErr := c.Try("squeue", "--all", "--states=all")
			c.t.Fatalf("waited %s for %s\n%s\n%s\n%v %v", Patience, what, nodes, jobs, nodesErr, jobsErr)
		}
	}
}

// Node reads one node.
func (c *Cluster) Node(name string) slurm.Node {
	c.t.Helper()
	table, err := c.Client.Nodes(c.t.Context())
	c.check(err)
	node, ok := table.Nodes[name]
	if !ok {
		c.t.Fatalf("Slurm shows no node %s", name)
	}
	return node
}

// WaitNode waits until a node is as wanted, and returns it.
func (c *Cluster) WaitNode(name, what string, wanted func(slurm.Node) bool) slurm.Node {
	c.t.Helper()
	var node slurm.Node
	c.WaitFor(name+" to be "+what, func() bool {
		table, err := c.Client.Nodes(c.t.Context())
		node = table.Nodes[name]
		return err == nil && node.Name != "" && wanted(node)
	})
	return node
}

// WaitJob waits until a job is in a state, such as slurm.Running or "COMPLETED".
func (c *Cluster) WaitJob(id slurm.JobID, state slurm.JobState) {
	c.t.Helper()
	c.WaitFor("job "+id.String()+" to be "+string(state), func() bool {
		states, err := c.Client.JobStates(c.t.Context(), []slurm.JobID{id})
		return err == nil && states[id] == state
	})
}
