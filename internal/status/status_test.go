package status_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/status"
)

func snapshot(c tabletop.Cluster) *status.Snapshot {
	return status.Take(control.Status{Role: control.Active}, c.Fleet.Config, c.Problems, c.Cluster)
}

func TestEachNodesStateAndNextStep(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 6")
	c.Start("c-n-[3-4]")
	c.Deliver(c.Order("c-n-2", 2))
	c.Orders.Accepted(c.Order("c-n-1", 3).Order, gce.Operation{Name: "op", Region: "us-central1"}, []string{"c-n-1"})
	c.Refuse(c.Order("c-n-5", 4), gce.Error{Class: gce.Invalid})
	c.Hook(inbox.Suspend, "c-n-4", 0)
	for i, want := range []struct {
		state control.State
		next  string
	}{
		{control.Off, "when Slurm gives it a job"}, {control.Creating, "is creating the VMs"}, {control.Booting, "its slurmd registers"},
		{control.Up, "idle for SuspendTime"}, {control.Deleting, "the VM is deleted"}, {control.Down, "its jobs get the cause"},
	} {
		name, s := c.Fleet.All()[i].Name, snapshot(c)
		scope, _ := status.NamesOf(c.Fleet.Config, c.Cluster).Scope(name) // it is a node's
		subject := &status.Nodes{Scope: scope}
		subject.Take(c.Cluster, c.Fleet.Now)
		e, err := s.ExplainNodes(subject)
		if err != nil || !strings.Contains(e.Next[0].What, want.next) {
			t.Errorf("%s: %+v, %v; want %q", name, e.Next, err, want.next)
		}
		if got := status.Maps(c.Fleet)[0].States[i]; got != want.state || s.Status().Nodesets[0].Nodes[want.state] != 1 {
			t.Errorf("%s is %s, want it alone to be %s", name, got, want.state)
		}
	}
}

// It is put into words beside the loop, which goes on.
func TestSnapshotKeepsItsMoment(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1")
	c.Start("c-n-0")
	c.Fleet.Node("c-n-0").Report(fleet.Concern{Reason: fleet.Protected, Detail: "protected"})
	before := snapshot(c)
	c.Fleet.Node("c-n-0").Report(fleet.Concern{})
	isAbout := func(p control.Problem) bool { return p.Nodes == "c-n-0" }
	if was, is := before.Status().Problems, snapshot(c).Status().Problems; !slices.ContainsFunc(was, isAbout) || len(is) > 0 {
		t.Errorf("the problems were %+v, and are %+v", was, is)
	}
}

func TestFailedNodeIsDownUntilItIsBackInThePool(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1")
	c.Refuse(c.Order("c-n-0", 7), gce.Error{Class: gce.Invalid})
	waiting := tabletop.View(slurm.Allocated, slurm.PoweringUp, slurm.Job{ID: 7, State: slurm.Configuring})
	c.Show("c-n-0", waiting)
	c.Told(c.Fence(reconcile.Plan(c.Cluster)).Telling, nil)
	c.Show("c-n-0", waiting)
	c.Updated(reconcile.Plan(c.Cluster).Updating, nil)
	if got := status.Maps(c.Fleet)[0].States[0]; got != control.Down {
		t.Errorf("before Slurm is read again, the node is %s", got)
	}
}
