package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// billingRetry is the pause after a refusal. It is within the lifetime of the problem that says so.
const billingRetry = 4 * time.Minute

// bill relabels VMs that have passed to another job, and their disks. All go at
// once: until then each is on the wrong user's bill.
func (d *Daemon) bill(tasks []task) {
	owners := sync.OnceValue(d.readOwners)
	for _, t := range tasks {
		n, vm, job, read := t.node, t.action.VMs[0], t.action.Jobs[0], owners()
		n.CloudBusy, read.jobs = true, append(read.jobs, job)
		d.spawn(func(ctx context.Context) func() {
			ctx, cancel := context.WithTimeout(ctx, relabelTimeout)
			defer cancel()
			labels := read.labels(job)
			err := read.err
			changes := labels != nil || vm.BilledTo() != 0
			if err == nil && changes {
				err = rebill(ctx, d.opts.Cloud, vm.Ref, instance.Rebilled(labels))
			}
			return func() {
				n.Billing = reconcile.Billing{VM: vm.ID, Job: job}
				if refused(err) {
					n.Billing.RetryAt = time.Now().Add(billingRetry)
				} else if err != nil {
					n.Billing.RetryAt = time.Now()
				}
				if d.relabelled(n, vm.Ref, err) && changes {
					d.note(note{reason: reconcile.JobLabels, message: "job labels updated"}, n)
				}
			}
		})
	}
}

// rebill labels the VM last, as a sync goes by its labels alone. But it is most of
// the cost, and does not wait for disks that we may not label.
func rebill(ctx context.Context, cloud *gce.Client, vm gce.Ref, changes map[string]string) error {
	err := cloud.RelabelDisks(ctx, vm, changes)
	if err == nil || refused(err) {
		err = errors.Join(err, cloud.Relabel(ctx, vm, changes))
	}
	return err
}

func refused(err error) bool {
	return gce.ClassOf(err) == gce.Denied || gce.ClassOf(err) == gce.Invalid
}
