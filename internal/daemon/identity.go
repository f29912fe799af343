package daemon

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// introduction is the read of Slurm that gives the cluster's identity. Nothing is made before
// it: without the records, nobody could tell whose that was.
type introduction struct {
	slurmRead
	// registered are the nodes by which Slurm can deny records that have no identity.
	registered []string
	// idle are those of them that had no request, so that a suspend is this Slurm's.
	idle []string
}

func introductionFor(records store.State) introduction {
	registered := ownership.Registered(records)
	return introduction{registered: registered, idle: slices.DeleteFunc(slices.Clone(registered), func(name string) bool { return records.Nodes[name].Request != nil })}
}

func identityIn(settings slurm.Settings) gce.Identity {
	return ownership.IdentityOf(settings.ClusterName, settings.Primary)
}

func (d *Daemon) askIdentity() {
	intro := &d.introduction
	if !intro.begin() {
		return
	}
	if d.ledger.Stamped() || slices.ContainsFunc(intro.idle, func(name string) bool { return d.nodes[name] != nil && d.nodes[name].Suspending() }) {
		intro.registered, intro.idle = nil, nil
	}
	registered := intro.registered
	d.spawn(func(ctx context.Context) func() {
		var table slurm.NodeTable
		settings, err := d.opts.Slurm.Settings(ctx)
		if err == nil && len(registered) > 0 {
			table, err = d.opts.Slurm.Nodes(ctx)
		}
		return func() {
			intro.running = false
			if id := identityIn(settings); err != nil || id == "" {
				intro.retryAt = time.Now().Add(min(backupPing, d.cfg.Daemon.SyncInterval)) // the sync reports it
			} else if id != d.ledger.Identity() {
				d.identified(id, len(table.Unreadable) == 0 && ownership.Denies(table.Nodes, registered))
			}
			d.buildSpecs(true)
		}
	})
}

func (d *Daemon) identified(id gce.Identity, denied bool) {
	if !d.ledger.Identify(id, denied) {
		d.log.Warn("the records are of another cluster, or the controller has moved; the VMs that they name are left alone", zap.String("identity", string(id)))
		ledger := d.ledger
		ledger.Saved(true) // its new stamp must not reach the disk before the records are disowned
		d.endTerm()
		d.beginTerm(ledger)
		return
	}
	d.log.Info("Slurm has said which cluster this is", zap.String("identity", string(id)))
	for _, n := range d.roster {
		for _, vm := range n.VMs {
			if vm.Standing == instance.Undecided {
				d.remember(n, d.judge(vm.VM))
				d.review(n)
			}
		}
	}
	clear(d.syncs.discovered)
	d.sweepSoon()
}

// disown drops the part of another cluster's records that names its things in the cloud.
func (d *Daemon) disown(records store.State) {
	markAll(d.journal.nodes, records.Nodes)
	markAll(d.journal.attempts, records.Attempts)
	ownership.Disown(records)
	d.ledger.Saved(false)
}

// read says what and whose a VM is.
func (d *Daemon) read(vm gce.Instance) instance.VM { return d.judge(instance.Read(d.cfg, vm)) }

func (d *Daemon) judge(vm instance.VM) instance.VM {
	vm = d.ledger.VM(vm)
	if n := d.nodes[vm.Name]; vm.Standing.Doubted() && n != nil &&
		slices.ContainsFunc(n.VMs, func(known reconcile.VM) bool { return known.Ref == vm.Ref && known.Standing == instance.Own }) {
		return d.ledger.Works(vm) // somebody has removed its label
	}
	return vm
}

// prove takes Slurm's answer as evidence for a VM that has no identity.
func (d *Daemon) prove(n *node, view *reconcile.View) {
	if _, doubted := n.Doubted(); !doubted || !view.Known {
		return
	}
	var recorded gce.Ref
	if n.Boot != nil {
		recorded = n.Boot.VM
	}
	vms := n.instances()
	if i := ownership.Worker(d.cfg, view.Node, vms, recorded); i >= 0 && !n.VMs[i].Unlisted {
		d.remember(n, d.ledger.Works(vms[i]))
	}
}

func (n *node) instances() []instance.VM {
	vms := make([]instance.VM, len(n.VMs))
	for i, vm := range n.VMs {
		vms[i] = vm.VM
	}
	return vms
}
