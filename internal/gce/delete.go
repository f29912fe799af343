package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
)

const (
	// Beyond this many deletes, waiting on each operation would use up the
	// read quota, so the instance list is watched instead.
	maxWaitedDeletes = 32
	firstWatch       = time.Second
	slowestWatch     = 10 * time.Second
	// A guest gets two minutes to shut down. Later than this, the operation
	// is asked what happened.
	watchPatience = 3 * time.Minute
)

// Doomed is a VM to delete.
type Doomed struct {
	Ref
	// EverListed says that a list has shown the VM. Only then does its absence
	// from one mean anything.
	EverListed bool
	// MIG is its group, if any. A whole one needs all its VMs in one Delete, and is otherwise InUse.
	MIG MIGName
	// Adopted is set if no call of ours has made it, so that it may be in a group of somebody else's.
	Adopted bool
	// Precondition, if set, can call the delete off, which then fails as Outdated.
	Precondition Precondition
	// Teardown, if set, is filled in before the VM is reported.
	Teardown *Teardown
}

// Delete deletes VMs of a cluster by ID, concurrently, and calls done for each
// as soon as it is gone or has failed. A VM that was gone already is a success.
func (c *Client) Delete(ctx context.Context, cluster Label, vms []Doomed, done func(Ref, error)) {
	d := &deletion{client: c, cluster: cluster, done: done, watched: map[Zone]map[uint64]*dying{}}
	d.sendAll(ctx, d.deleteMembers(ctx, vms))
	d.followers.Wait()
}

func (d *deletion) sendAll(ctx context.Context, vms []Doomed) {
	var senders errgroup.Group
	senders.SetLimit(maxWritesInFlight)
	for i, vm := range vms {
		senders.Go(func() error {
			inturn.Wait(i)
			d.send(ctx, vm, len(vms) > maxWaitedDeletes)
			return nil
		})
	}
	_ = senders.Wait() // they report through done
}

type deletion struct {
	client    *Client
	cluster   Label
	done      func(Ref, error)
	followers sync.WaitGroup

	mu      sync.Mutex
	watched map[Zone]map[uint64]*dying // a zone is here while a goroutine watches it
}

type dying struct {
	vm        Ref
	operation string
	sent      time.Time
	misses    int
	listed    bool
	teardown  *Teardown
}

func (d *deletion) send(ctx context.Context, doomed Doomed, watch bool) {
	vm := doomed.Ref
	request := &computepb.DeleteInstanceRequest{Project: vm.Project, Zone: vm.Zone, Instance: vm.id(), RequestId: new(uuid.NewString())}
	op, err := d.client.start(ctx, call{method: "instances.delete", lane: deleteLane, precondition: doomed.Precondition}, func(ctx context.Context) (sdkOperation, error) {
		return d.client.instances.Delete(ctx, request)
	})
	if err != nil {
		d.finish(vm, err)
		return
	}
	entry := &dying{vm: vm, operation: op.GetName(), sent: time.Now(), listed: doomed.EverListed, teardown: cmp.Or(doomed.Teardown, &Teardown{})}
	entry.teardown.Began = stampOf(op.GetInsertTime())
	if !watch || op.GetStatus() == computepb.Operation_DONE {
		d.followers.Go(func() { d.await(ctx, entry, op) })
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	zone := vm.Location()
	if d.watched[zone] == nil {
		d.watched[zone] = map[uint64]*dying{}
		d.followers.Go(func() { d.watch(ctx, zone, !doomed.EverListed) })
	}
	d.watched[zone][vm.ID] = entry
}

func (d *deletion) finish(vm Ref, err error) {
	if err != nil && ClassOf(err) != NotFound {
		d.done(vm, fmt.Errorf("delete %s in %s: %w", vm.Name, vm.Zone, err))
		return
	}
	d.done(vm, nil)
}

func (d *deletion) await(ctx context.Context, entry *dying, op *computepb.Operation) {
	vm := entry.vm
	op, err := d.client.await(ctx, Operation{Project: vm.Project, Zone: vm.Zone, Name: entry.operation}, op)
	if ClassOf(err) == NotFound {
		// It is the operation that has expired; the VM may still be there.
		if _, err = d.client.get(ctx, vm.Location(), vm.id(), "id"); err == nil {
			err = &Error{Class: Unavailable, Message: "the operation has expired and the VM is still there"}
		}
	} else if e := operationError(op); e != nil {
		err = e
	}
	entry.teardown.Ended = stampOf(op.GetEndTime())
	d.finish(vm, err)
}

// watch lists at once if the VMs are new, while they are still there to be seen.
func (d *deletion) watch(ctx context.Context, zone Zone, atOnce bool) {
	pause, before := firstWatch, map[uint64]bool{}
	if atOnce {
		pause = 0
	}
	for more := true; more; pause = min(max(firstWatch, pause*5/4), slowestWatch) {
		_ = gax.Sleep(ctx, pause) // once ctx ends, the list below fails at once
		began := time.Now()
		listed := map[uint64]bool{}
		pages, err := d.client.listIDs(ctx, zone, d.cluster, func(id uint64) { listed[id] = true })

		var gone, overdue []*dying
		d.mu.Lock()
		for id, entry := range d.watched[zone] {
			if entry.listed = entry.listed || before[id] || listed[id]; listed[id] {
				entry.misses = 0
			} else if err == nil && entry.sent.Before(began) {
				entry.misses++
			}
			switch {
			// Pages are no snapshot: a VM can slip between two as others go.
			case err == nil && entry.listed && entry.misses >= min(pages, 2):
				gone = append(gone, entry)
			case !entry.listed && entry.sent.Before(began), time.Since(entry.sent) > watchPatience || ctx.Err() != nil:
				overdue = append(overdue, entry)
			default:
				continue
			}
			delete(d.watched[zone], id)
		}
		if before, more = listed, len(d.watched[zone]) > 0; !more {
			delete(d.watched, zone)
		}
		d.mu.Unlock()

		slices.SortFunc(gone, func(a, b *dying) int { return cmp.Compare(a.vm.ID, b.vm.ID) })
		for _, entry := range gone {
			d.done(entry.vm, nil)
		}
		for _, entry := range overdue {
			d.followers.Go(func() { d.await(ctx, entry, nil) })
		}
	}
}
