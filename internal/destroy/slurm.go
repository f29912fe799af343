package destroy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	reason fleet.Reason = "destroy"
	// Slurm acts on a power-down at its next pass, some seconds later.
	powerPatience = time.Minute
)

// busy returns those of the nodes that a job holds.
func busy(cluster *inventory.Cluster, nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(name string) bool {
		return !cluster.View(name).Busy()
	})
}

func (d *Destroyer) refuseJobs(cluster *inventory.Cluster, nodes []string) error {
	taken := busy(cluster, nodes)
	if len(taken) == 0 || d.Force {
		return nil
	}
	return fmt.Errorf("jobs are running on %s (%s); wait for them or cancel them, or end them with --force", plan.Hosts(taken), plan.Some(cluster.JobsOn(taken)))
}

// powerDown takes the doomed VMs' nodes out of service, so that Slurm does not
// go on giving them jobs.
func (d *Destroyer) powerDown(ctx context.Context, l *Listing, result *Result) error {
	var active, open []string
	admins := map[store.Admin][]string{}
	for _, name := range l.nodes() {
		view := l.cluster.View(name)
		if !view.Active() {
			continue
		}
		active = append(active, name)
		if admin := fleet.AdminStateOf(view); admin.State != "" {
			admins[admin] = append(admins[admin], name)
		} else if view.SetAside() == "" {
			open = append(open, name)
		}
	}
	if len(active) == 0 {
		return nil
	}

	// From here on an interrupt must not leave nodes drained, or an administrator's state dropped.
	ctx = context.WithoutCancel(ctx)
	text := fleet.SlurmReason(reason, "an administrator is deleting the VM")
	cluster, err := d.fence(ctx, active, open, text)
	if err != nil {
		return errors.Join(err, d.update(ctx, slurm.NodeUpdate{Nodes: open, State: slurm.SetUndrain}))
	}
	// Without DOWN, a running job hangs in COMPLETING on the dead node.
	err = d.update(ctx,
		slurm.NodeUpdate{Nodes: busy(cluster, active), State: slurm.SetDown, Reason: text},
		slurm.NodeUpdate{Nodes: active, State: slurm.SetPowerDownForce})
	if err == nil {
		result.PoweredDown = active
	}
	result.Failures = append(result.Failures, d.restore(ctx, admins)...)
	if err != nil {
		return fmt.Errorf("%w; some of %s may be left drained, so run this again", err, plan.Hosts(active))
	}
	return nil
}

// fence drains the nodes that could still be given a job, and then makes sure that none was.
func (d *Destroyer) fence(ctx context.Context, active, open []string, text string) (*inventory.Cluster, error) {
	if err := d.update(ctx, slurm.NodeUpdate{Nodes: open, State: slurm.SetDrain, Reason: text}); err != nil {
		return nil, err
	}
	cluster, err := inventory.ReadCluster(ctx, d.Slurm)
	if err != nil {
		return nil, err
	}
	return cluster, d.refuseJobs(cluster, active)
}

// restore puts back what a power-down drops. A state that is set once the node
// is POWERING_DOWN lasts, and no job can get in before.
func (d *Destroyer) restore(ctx context.Context, admins map[store.Admin][]string) []Failure {
	if len(admins) == 0 {
		return nil
	}
	pending := func(string) bool { return true }
	anyPending := func() bool {
		for _, nodes := range admins {
			if slices.ContainsFunc(nodes, pending) {
				return true
			}
		}
		return false
	}
	for deadline := time.Now().Add(powerPatience); anyPending() && time.Now().Before(deadline) && sleep(ctx, pollInterval); {
		if table, err := d.Slurm.Nodes(ctx); err == nil {
			pending = func(name string) bool { return table.Nodes[name].Has(slurm.PowerDownRequested) }
		}
	}
	var failures []Failure
	for admin, nodes := range admins {
		err := d.update(ctx, slurm.NodeUpdate{Nodes: nodes, State: admin.State, Reason: admin.Reason})
		if err == nil && slices.ContainsFunc(nodes, pending) {
			err = errors.New("the power-down has not begun, and may yet drop it")
		}
		if err != nil {
			failures = append(failures, Failure{plan.Hosts(nodes), fmt.Sprintf("put back state=%s reason=%q yourself: %v", admin.State, admin.Reason, err)})
		}
	}
	return failures
}

func (d *Destroyer) update(ctx context.Context, updates ...slurm.NodeUpdate) error {
	return d.Slurm.UpdateNodes(ctx, slices.DeleteFunc(updates, func(u slurm.NodeUpdate) bool { return len(u.Nodes) == 0 })...)
}

func refuseJob(now *fleet.View) error {
	if now.Busy() {
		return errors.New("jobs are running on its node again; run this again when they have ended")
	}
	return nil
}
