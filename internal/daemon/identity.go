package daemon

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// introduction is the read of Slurm that gives the cluster's identity.
type introduction struct {
	chore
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
	intro, f := &d.introduction, d.Fleet
	if !intro.free() {
		return
	}
	if f.Registry.Stamped() || slices.ContainsFunc(intro.idle, func(name string) bool { return f.Node(name) != nil && f.Node(name).Suspending() }) {
		intro.registered, intro.idle = nil, nil
	}
	var id gce.Identity
	var table slurm.NodeTable
	registered := intro.registered
	d.begin(&intro.chore, min(backupPing, d.cfg.Daemon.SyncInterval), func(ctx context.Context) error {
		settings, err := d.opts.Slurm.Settings(ctx)
		if id = identityIn(settings); err == nil && id == "" {
			return errors.New("no ClusterName")
		} else if err == nil && len(registered) > 0 {
			table, err = d.opts.Slurm.Nodes(ctx)
		}
		return err
	}, func(err error) { // the sync reports an error
		if err == nil && id != f.Registry.Identity() {
			d.identified(id, len(table.Unreadable) == 0 && ownership.Denies(table.Nodes, registered))
		}
	})
}

func (d *Daemon) identified(id gce.Identity, denied bool) {
	registry := d.Fleet.Registry
	if registry.Identify(id, denied) {
		d.log.Info("Slurm has said which cluster this is", zap.String("identity", string(id)))
		d.Identified()
		return
	}
	d.log.Warn("the records are of another cluster, or the controller has moved; the VMs that they name are left alone", zap.String("identity", string(id)))
	registry.Saved(true) // its new stamp must not reach the disk before the records are disowned
	d.endTerm()
	d.beginTerm(registry)
}
