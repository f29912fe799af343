package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Updating changes nodes in Slurm, which the rules have just read.
type Updating struct {
	Updates []slurm.NodeUpdate
	Spared  []slurm.JobRef // are to be requeued despite their --no-requeue
	// Delays are how long jobs are to wait once it has requeued them.
	Delays  map[time.Duration][]slurm.JobID
	Held    []slurm.JobID // of the jobs that it requeues
	actions []rules.Action
}

func beginUpdating(actions []rules.Action) *Updating {
	if len(actions) == 0 {
		return nil
	}
	u := &Updating{Updates: nodeUpdates(actions), Delays: map[time.Duration][]slurm.JobID{}, actions: actions}
	for _, a := range actions {
		if a.Reason != fleet.Address { // it would push what matters out of the history
			a.Node.Note(a.Reason, "updating Slurm", describeSteps(a))
		}
		a.Node.BeginUpdate(a.Steps, a.Addr)
		u.Spared = append(u.Spared, a.Spared...)
		if a.Reason == fleet.Preempted || a.Reason == fleet.HostError {
			u.Delays[0] = append(u.Delays[0], a.Jobs...) // Slurm holds a requeued job for two minutes, which these can skip
		}
		if a.Then == rules.Settle {
			u.Held = append(u.Held, a.Node.Failure().Held...)
			for _, delay := range a.Node.Failure().Delays {
				u.Delays[delay.For] = append(u.Delays[delay.For], delay.Job)
			}
		}
	}
	return u
}

// nodeUpdates joins the changes that are alike. Bare addresses go first, since a job that loses
// one node leaves all its others too.
func nodeUpdates(actions []rules.Action) (updates []slurm.NodeUpdate) {
	type change struct{ steps, text string }
	for _, batch := range fleet.GroupBy(actions, func(a rules.Action) change { return change{fmt.Sprint(a.Steps), a.Text} }) {
		var names []string
		var addresses slurm.NodeUpdate
		for _, a := range batch {
			if names = append(names, a.Node.Name); a.Addr != "" {
				addresses.Nodes, addresses.Addrs = append(addresses.Nodes, a.Node.Name), append(addresses.Addrs, a.Addr)
			}
		}
		for _, step := range batch[0].Steps {
			update := slurm.NodeUpdate{Nodes: names, State: step}
			if step == slurm.SetDown || step == slurm.SetDrain || step == slurm.SetFail {
				update.Reason = batch[0].Text
			}
			updates = append(updates, update)
		}
		switch {
		case len(addresses.Nodes) == 0:
		case len(batch[0].Steps) == 0:
			updates = slices.Insert(updates, 0, addresses)
		default:
			updates = append(updates, addresses)
		}
	}
	return updates
}

func describeSteps(a rules.Action) string {
	words := make([]string, len(a.Steps))
	for i, step := range a.Steps {
		words[i] = "state=" + string(step)
	}
	if a.Rollout {
		words = append(words, "because "+a.Detail)
	}
	return strings.Join(words, ", ")
}

// Updated takes the outcome. A refusal names no node, so each is read again.
func (c *Cluster) Updated(u *Updating, err error) {
	for _, a := range u.actions {
		n := a.Node
		// A release is not tried again here: the sync does that.
		if sameRequest, sameFailure := n.EndUpdate(); a.Then == rules.Finish && sameRequest ||
			a.Then != rules.Finish && err == nil && (a.Then != rules.Settle || sameFailure) {
			c.record(a.Then, a)
		}
		// An idle node can go at once, a registration may have crossed the new address,
		// and an invalid node needs a second power-down.
		if a.Rollout || a.Reason == fleet.Address || a.Reason == fleet.ReturnToPool && n.LastView().Has(slurm.InvalidReg) {
			n.Ask(fleet.NodeAndJobs)
		}
		if err == nil {
			n.Took(a.Steps)
		}
	}
}

// facts tells Slurm what was bought, and where it stands. Slurm forgets that at a
// power-down, and 24.11 also when slurmd registers.
func facts(w *rules.World, nodes []*fleet.Node) (updates []slurm.NodeFacts) {
	if !w.Slurm.Version.HasInstanceType() {
		return nil
	}
	index := map[[2]string]int{}
	for _, n := range nodes {
		v := n.Slurm()
		if n.Set == nil || !n.HasBoot() || n.Pending() || v == nil || !v.Active() {
			continue
		}
		vm, _ := n.Primary()
		want := slurm.NodeFacts{InstanceType: vm.MachineType}
		if w.LiveTopology {
			want.Topology = slurmconf.LiveTopology(n.Set, vm.Block, vm.SubBlock)
		}
		if vm.MachineType == "" || v.InstanceType == want.InstanceType && (want.Topology == "" || v.Topology == want.Topology) {
			continue
		}
		key := [2]string{want.InstanceType, want.Topology}
		if _, seen := index[key]; !seen {
			index[key], updates = len(updates), append(updates, want)
		}
		updates[index[key]].Nodes = append(updates[index[key]].Nodes, n.Name)
	}
	return updates
}
