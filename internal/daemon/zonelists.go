package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
)

const (
	listTimeout  = 5 * time.Minute
	listingChunk = 64
	// A zone that has sent nothing for this long is reported. A sync goes on without
	// it after half its interval, though no sooner than leastListPatience.
	zoneSilence       = 10 * time.Second
	leastListPatience = 500 * time.Millisecond
)

// listKey says which VMs a list has. With no cluster, they are those of all names but the config's.
type listKey struct {
	zone    gce.Zone
	cluster string
}

// zoneList is one list of one zone. It runs on when its sync has stopped waiting.
type zoneList struct {
	listKey
	epoch uint64
	began time.Time
	heard atomic.Int64 // how long after began its last page came
	done  chan struct{}

	// These are the task's until done is closed.
	vms [][]instance.VM // in chunks: growing one slice would copy them all several times
	err error
}

func (l *zoneList) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *zoneList) silentFor() time.Duration {
	return time.Since(l.began) - time.Duration(l.heard.Load())
}

// failure is nil only for a list that is whole.
func (l *zoneList) failure() error {
	if l.ended() {
		return l.err
	}
	return &gce.Error{Class: gce.Unavailable, Message: fmt.Sprintf("list VMs in %s: no answer for %s", l.zone.Name, l.silentFor().Round(time.Second))}
}

func (l *zoneList) run(ctx context.Context, cloud *gce.Client, cfg *config.Config) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, label := cloud.List, instance.Named(l.cluster)
	if l.cluster == "" {
		list, label = cloud.ListOthers, instance.Cluster(cfg)
	}
	l.err = list(ctx, l.zone, label, func(read gce.Instance) {
		vm := instance.Read(cfg, read)
		vm.Listed = true
		if last := len(l.vms) - 1; last < 0 || len(l.vms[last]) == cap(l.vms[last]) {
			l.vms = append(l.vms, make([]instance.VM, 0, listingChunk))
			l.heard.Store(int64(time.Since(l.began)))
		}
		l.vms[len(l.vms)-1] = append(l.vms[len(l.vms)-1], vm)
	})
}

// listZones lists each zone on its own, and then hands the loop the best that there
// is for each: this sync's list, else one that an earlier sync has not waited for,
// else the one that still runs.
func (d *Daemon) listZones(then func([]*zoneList)) {
	cfg, epoch, before := d.cfg, d.beginRead(), d.syncs.overdue
	var lists, begun []*zoneList
	for _, key := range d.listKeys() {
		l := before[key]
		if l == nil || l.ended() {
			l = &zoneList{listKey: key, epoch: epoch, began: time.Now(), done: make(chan struct{})}
			begun = append(begun, l)
			d.spawn(func(ctx context.Context) func() {
				l.run(ctx, d.opts.Cloud, cfg)
				return nil
			})
		}
		lists = append(lists, l)
	}
	d.spawn(func(ctx context.Context) func() {
		awaitLists(ctx, begun, min(max(cfg.Daemon.SyncInterval/2, leastListPatience), zoneSilence))
		return func() {
			d.syncs.overdue = map[listKey]*zoneList{}
			for i, l := range lists {
				if !l.ended() {
					d.syncs.overdue[l.listKey], lists[i] = l, cmp.Or(before[l.listKey], l)
				}
			}
			then(lists)
		}
	})
}

// awaitLists returns when each list has ended or fallen silent. While none has
// ended, the silence is no zone's fault.
func awaitLists(ctx context.Context, lists []*zoneList, patience time.Duration) {
	for _, l := range lists {
		for !l.ended() && ctx.Err() == nil {
			left := patience - l.silentFor()
			if left <= 0 && slices.ContainsFunc(lists, (*zoneList).ended) {
				break
			}
			select {
			case <-l.done:
			case <-ctx.Done():
			case <-time.After(max(left, leastListPatience)):
				inturn.Wait(1) // it may fall on a tick
			}
		}
	}
}
