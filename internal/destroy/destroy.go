// Package destroy deletes what a nodeset, a group or a whole cluster owns in the
// cloud. It needs no daemon, and refuses to work against one.
package destroy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	maxReleases = 32
	// A deleted VM's address or policy can stay in use for a while.
	releasePatience = time.Minute
	pollInterval    = 250 * time.Millisecond
)

// Daemon is the control socket.
type Daemon interface {
	Status(context.Context) (control.Status, error)
}

// Destroyer destroys one nodeset or group, or the cluster.
type Destroyer struct {
	Config *config.Config
	Cloud  *gce.Client
	Slurm  *slurm.Client
	Daemon Daemon

	Name      string // a nodeset, a group, or a hostlist of VMs that the config lacks; empty for all
	Leftovers bool   // in place of a Name: what an edit of cluster, project or region has left behind
	Force     bool   // go on although nodes have jobs, or Slurm cannot say
}

// Run deletes what List has shown and somebody has agreed to. With an error
// nothing was deleted; what fails later is in the result.
func (d *Destroyer) Run(ctx context.Context, agreed *Listing) (*Result, error) {
	// The question may have stood for hours, in which holds were set and jobs began.
	now, err := d.list(ctx, agreed)
	if err != nil {
		return nil, err
	}
	result := &Result{Deleted: []gce.Ref{}, Released: []string{}, Policies: []string{}, Kept: now.Kept, Failures: []Failure{}}
	if now.cluster != nil {
		if err := d.powerDown(ctx, now, result); err != nil {
			return nil, fmt.Errorf("%w; nothing was deleted", err)
		}
	}

	doomed := make([]gce.Doomed, len(now.VMs))
	recheck := inventory.NewRecheck(d.Slurm)
	for i, vm := range now.VMs {
		doomed[i] = gce.Doomed{Ref: vm.Ref, EverListed: vm.Cluster == d.Config.Cluster, MIG: vm.MIG, Adopted: vm.Order == ""}
		if !d.Force && now.cluster != nil {
			doomed[i].Precondition = recheck.Precondition(vm.Name, refuseJob)
		}
	}
	var mu sync.Mutex
	surviving := map[string]bool{}
	d.Cloud.Delete(ctx, instance.Cluster(d.Config), doomed, func(vm gce.Ref, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			surviving[vm.Name] = true
			result.Failures = append(result.Failures, Failure{vm.Name, err.Error()})
		} else {
			result.Deleted = append(result.Deleted, vm)
		}
	})

	var releases errgroup.Group
	releases.SetLimit(maxReleases)
	deadline := time.Now().Add(releasePatience)
	release := func(target string, users []string, done *[]string, call func() error) {
		releases.Go(func() error {
			err := errors.New("kept, as its VM could not be deleted")
			if !slices.ContainsFunc(users, func(vm string) bool { return surviving[vm] }) {
				err = onceUnused(ctx, deadline, call)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				result.Failures = append(result.Failures, Failure{target, err.Error()})
			} else {
				*done = append(*done, target)
			}
			return nil
		})
	}
	for _, address := range now.Addresses {
		release(address.IP.String(), usersOf(address), &result.Released, func() error { return d.Cloud.Release(ctx, address.Cluster, address) })
	}
	members := membersOf(now.VMs)
	for _, policy := range now.Policies {
		release(policy.Name, members[keyOf(policy)], &result.Policies, func() error { return d.Cloud.DeletePolicy(ctx, policy.Cluster, policy) })
	}
	migMembers := membersOfMIGs(now.VMs)
	for _, m := range now.MIGs {
		release(string(m.Name), migMembers[m.Name], &result.MIGs, func() error { return d.Cloud.DeleteMIG(ctx, m) })
	}
	_ = releases.Wait() // they report through result

	slices.SortFunc(result.Deleted, func(a, b gce.Ref) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(result.Failures, func(a, b Failure) int { return cmp.Compare(a.Target, b.Target) })
	slices.Sort(result.Released)
	slices.Sort(result.Policies)
	slices.Sort(result.MIGs)
	return result, nil
}

// onceUnused repeats a call while its resource is in use.
func onceUnused(ctx context.Context, deadline time.Time, call func() error) error {
	for pause := pollInterval; ; pause *= 2 {
		err := call()
		if gce.ClassOf(err) != gce.InUse || time.Now().After(deadline) || !sleep(ctx, pause) {
			return err
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
