package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/status"
)

const commandPatience = 2 * time.Minute

var errShadow = errors.New(`the daemon runs with --shadow and changes nothing; restart it without`)

// inCharge runs f on the loop, if the daemon is in charge.
func inCharge[T any](ctx context.Context, d *Daemon, f func() (T, error)) (T, error) {
	return onLoop(ctx, d, func() (none T, _ error) {
		if d.term == nil {
			return none, status.ErrNotInCharge
		}
		return f()
	})
}

// command is inCharge without a result.
func (d *Daemon) command(ctx context.Context, f func() error) error {
	_, err := inCharge(ctx, d, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

func unknownNodeset(name string) error {
	return fmt.Errorf(`the config has no nodeset %.100q; "slurm-gcpd status" lists them`, name)
}

// await asks on the loop until it is no longer busy, and returns the error that comes with that.
func (d *Daemon) await(ctx context.Context, busy func() (bool, error)) (outcome error) {
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	for waits := true; waits; {
		if !sleep(ctx, tick/10) {
			return fmt.Errorf(`no outcome in %s; see "slurm-gcpd status"`, commandPatience)
		}
		if err := d.command(context.WithoutCancel(ctx), func() error { waits, outcome = busy(); return nil }); err != nil {
			return err
		}
	}
	return outcome
}

// commandFor is command for those nodes of a list that have VMs.
func (d *Daemon) commandFor(ctx context.Context, list string, f func([]*fleet.Node) (control.Outcome, error)) (control.Outcome, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return control.Outcome{}, err
	}
	return inCharge(ctx, d, func() (outcome control.Outcome, err error) {
		if d.opts.Shadow {
			return outcome, errShadow
		}
		nodes, skipped, err := d.Fleet.WithVMs(names)
		if err == nil {
			outcome, err = f(nodes)
		}
		outcome.Skipped = hostlist.Sorted(skipped)
		return outcome, err
	})
}

func (d *Daemon) takeInbox() {
	if err := d.opts.Inbox.Take(d.takeHook); err != nil {
		d.problems.Raise(problem.Inbox, err.Error())
	}
}

func (d *Daemon) takeHook(r inbox.Request) error {
	d.history.probe = true // its file goes after the next commit
	d.readClock()          // it may have begun since this turn did
	return d.Fleet.Hook(r)
}

// Submit takes a request that a hook could not put in the inbox.
func (d *Daemon) Submit(ctx context.Context, r inbox.Request) error {
	return d.command(ctx, func() error {
		if d.opts.Shadow {
			return errShadow
		}
		return d.takeHook(r)
	})
}

// Reset ends a nodeset's back-off or breaker, or a halted sync.
func (d *Daemon) Reset(ctx context.Context, r control.Reset) (control.Ended, error) {
	return inCharge(ctx, d, func() (control.Ended, error) {
		result := control.Ended{Ended: []string{}}
		switch set := d.cfg.Nodeset(r.Nodeset); {
		case !r.Sync && set == nil:
			return result, unknownNodeset(r.Nodeset)
		case !r.Sync:
			result.Ended = append(result.Ended, d.Fleet.Reset(set)...)
			d.Orders.ForgetShortages()
		case d.AllowSync():
			result.Ended = append(result.Ended, "let the halted sync go on")
		}
		d.syncAfterCommand()
		return result, nil
	})
}

// Replace marks VMs as stale, so that they go the way of a rollout.
func (d *Daemon) Replace(ctx context.Context, r control.Replace) (control.Outcome, error) {
	return d.commandFor(ctx, r.Nodes, func(nodes []*fleet.Node) (control.Outcome, error) {
		d.syncAfterCommand()
		outcome := status.Replacing(nodes)
		return outcome, d.Fleet.Replace(nodes)
	})
}

// ReportFaulty drains nodes, reports their hosts to Google once they are idle, and then gives them new VMs.
func (d *Daemon) ReportFaulty(ctx context.Context, r control.ReportFaulty) (control.Outcome, error) {
	behavior, err := r.Behavior()
	if err != nil {
		return control.Outcome{}, err
	}
	return d.commandFor(ctx, r.Nodes, func(nodes []*fleet.Node) (control.Outcome, error) {
		return control.Outcome{Changed: hostlist.Sorted(fleet.Names(nodes))}, d.Cluster.ReportFaulty(nodes, gce.Fault{Behavior: behavior, Description: r.Description})
	})
}

// Hold keeps nodes' VMs from being deleted, or lets them go. The hold is a label
// on the VM, so it outlives our state.
func (d *Daemon) Hold(ctx context.Context, h control.Hold) (control.Outcome, error) {
	var vms []gce.Ref
	outcome, err := d.commandFor(ctx, h.Nodes, func(nodes []*fleet.Node) (control.Outcome, error) {
		for _, n := range nodes {
			vms = append(vms, n.BeginHold(h.Keep)...)
		}
		return status.Holding(nodes, vms, h.Keep, d.cfg.Daemon.OrphanGrace), nil
	})
	if err != nil {
		return outcome, err
	}
	value := ""
	if h.Keep {
		value = "true"
	}
	faults := make([]error, len(vms))
	// keep_failed writes the same label, and the person's word must come last.
	unready := d.await(ctx, func() (bool, error) { return slices.ContainsFunc(vms, d.Fleet.LabellingKept), nil })
	inturn.Each(vms, func(i int, vm gce.Ref) {
		if unready != nil {
			faults[i] = fmt.Errorf("label %s: %w", vm.Name, &gce.Error{Class: gce.Unavailable, Message: unready.Error()})
			return
		}
		faults[i] = d.opts.Cloud.Relabel(ctx, vm, map[string]string{instance.HoldLabel: value})
	})
	err = d.do(context.WithoutCancel(ctx), func() error {
		for i, vm := range vms {
			if d.term != nil && d.Fleet.Node(vm.Name) != nil {
				faults[i] = d.Fleet.Node(vm.Name).EndHold(vm, h.Keep, faults[i])
			}
		}
		return nil
	})
	return outcome, errors.Join(append(faults, err)...)
}
