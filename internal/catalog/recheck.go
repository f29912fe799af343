package catalog

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// A create is not held up for longer than this.
const recheckTimeout = 3 * time.Second

// recheck is the latest read of a template beside a create. Creates that end together share one.
type recheck struct {
	lock     *semaphore.Weighted // on what follows; it is held during a read
	began    time.Time
	template *gce.Template
	err      error
}

// Recheck may run on any goroutine. It reports whether a template is no longer the one that a
// create was worked out from. take is as for a Read.
type Recheck func(context.Context, *gce.Client) (remade bool, take func() (news bool))

// Recheck returns that for a template. A create names it, and resends parts of what we last read. If it
// has been made anew since, the VM is a mix of the two, and has the fingerprint of the old one.
func (c *Catalog) Recheck(used *gce.Template) Recheck {
	if c.rechecks[used.Ref] == nil {
		c.rechecks[used.Ref] = &recheck{lock: semaphore.NewWeighted(1)}
	}
	r, known := c.rechecks[used.Ref], entry(c.templates, used.Ref)
	return func(ctx context.Context, cloud *gce.Client) (bool, func() bool) {
		ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
		defer cancel()
		asked, doubt := time.Now(), func() bool {
			known.doubted = true
			return false
		}
		if r.lock.Acquire(ctx, 1) != nil {
			return false, doubt
		}
		defer r.lock.Release(1)
		if r.began.Before(asked) {
			r.began = time.Now()
			r.template, r.err = cloud.Template(ctx, used.Ref)
		}
		began, found := r.began, r.template
		if r.err != nil {
			return false, doubt
		}
		remade := found.ID != used.ID && !slices.Equal(found.With(config.Machine{}).Shape(), used.With(config.Machine{}).Shape())
		return remade, func() bool {
			news := known.err != nil || known.value.ID != found.ID
			known.take(found, nil, began)
			return news
		}
	}
}
