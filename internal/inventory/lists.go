package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
)

const (
	listTimeout = 5 * time.Minute
	// ZoneSilence is how long a zone may send nothing before it is reported. A sync goes
	// on without it after half its interval, though no sooner than leastListPatience.
	ZoneSilence       = 10 * time.Second
	leastListPatience = 500 * time.Millisecond
)

// Key says which VMs a list has. With no cluster, they are those of all names but the config's.
type Key struct {
	Zone    gce.Zone
	Cluster string
}

// List is what a sync has learnt of one zone.
type List struct {
	Key
	Read  fleet.Read
	Began time.Time
	VMs   []instance.VM
	Err   error // nil only if it is whole
	Slow  bool  // it has not failed, but only yet to end
}

// listing is a list that may still be running, even when its sync has stopped waiting.
type listing struct {
	List               // the goroutine's until done is closed, apart from Key, Read and Began
	heard atomic.Int64 // how long after Began its last VM came
	done  chan struct{}
}

func (l *listing) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *listing) silentFor() time.Duration {
	return time.Since(l.Began) - time.Duration(l.heard.Load())
}

func (l *listing) run(ctx context.Context, cloud *gce.Client, cfg *config.Config) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	l.Err = list(ctx, cloud, cfg, l.Key, func(vm instance.VM) {
		l.VMs = append(l.VMs, vm)
		l.heard.Store(int64(time.Since(l.Began)))
	})
}

func list(ctx context.Context, cloud *gce.Client, cfg *config.Config, key Key, visit func(instance.VM)) error {
	call, label := cloud.List, instance.Named(key.Cluster)
	if key.Cluster == "" {
		call, label = cloud.ListOthers, instance.Cluster(cfg)
	}
	return call(ctx, key.Zone, label, func(read gce.Instance) {
		vm := instance.Read(cfg, read)
		vm.EverListed = true
		visit(vm)
	})
}

func (l *listing) result() List {
	if l.ended() {
		return l.List
	}
	silence := l.silentFor()
	message := fmt.Sprintf("list VMs in %s: no answer for %s", l.Zone.Name, silence.Round(time.Second))
	return List{Key: l.Key, Read: l.Read, Err: &gce.Error{Class: gce.Unavailable, Message: message}, Slow: silence < ZoneSilence}
}

// Lister lists each zone on its own, for one sync after another.
type Lister struct {
	Cloud   *gce.Client
	Go      func(func()) // starts a goroutine, which ends with the context
	overdue map[Key]*listing
	sizes   map[Key]int // of the last lists, which the next most likely have too
}

// List returns the best that there is for each key: a new list, else one that an earlier
// call has not waited for, else word that it still runs.
func (lister *Lister) List(ctx context.Context, cfg *config.Config, keys []Key, read fleet.Read) []List {
	before, all := lister.overdue, make([]*listing, len(keys))
	var begun []*listing
	for i, key := range keys {
		if all[i] = before[key]; all[i] == nil || all[i].ended() {
			l := &listing{List: List{Key: key, Read: read, Began: time.Now()}, done: make(chan struct{})}
			l.VMs = make([]instance.VM, 0, lister.sizes[key])
			all[i], begun = l, append(begun, l)
			lister.Go(func() {
				inturn.Wait(i)
				l.run(ctx, lister.Cloud, cfg)
			})
		}
	}
	await(ctx, begun, min(max(cfg.Daemon.SyncInterval/2, leastListPatience), ZoneSilence))
	lister.overdue, lister.sizes = map[Key]*listing{}, map[Key]int{}
	lists := make([]List, len(keys))
	for i, l := range all {
		if !l.ended() {
			lister.overdue[l.Key], l = l, cmp.Or(before[l.Key], l)
		}
		lists[i] = l.result()
		lister.sizes[l.Key] = len(lists[i].VMs)
	}
	return lists
}

// await returns when each list has ended or fallen silent. While none has
// ended, the silence is no zone's fault.
func await(ctx context.Context, lists []*listing, patience time.Duration) {
	for _, l := range lists {
		for !l.ended() && ctx.Err() == nil {
			left := patience - l.silentFor()
			if left <= 0 && slices.ContainsFunc(lists, (*listing).ended) {
				break
			}
			select {
			case <-l.done:
			case <-ctx.Done():
			case <-time.After(max(left, leastListPatience)):
			}
		}
	}
}

// Found is what a region has of one kind.
type Found[T any] struct {
	Region ownership.Region
	Items  []T
	Err    error
}

// InRegions lists one kind in each region at once.
func InRegions[T any](ctx context.Context, regions []ownership.Region, list func(ctx context.Context, project, region string) ([]T, error)) []Found[T] {
	all := make([]Found[T], len(regions))
	inturn.Each(regions, func(i int, r ownership.Region) {
		all[i].Region = r
		all[i].Items, all[i].Err = list(ctx, r.Project, r.Name)
	})
	return all
}
