package gcesim

import (
	"maps"
	"time"
)

// Unlimited lifts a capacity or a quota.
const Unlimited = -1

func setLimit[K comparable](limits map[K]int, key K, limit int) {
	if limit < 0 {
		delete(limits, key)
	} else {
		limits[key] = limit
	}
}

// SetCapacity sets how many VMs the pool holds at once, counting those that it
// has. Zero is a stockout. A VM needs room in every pool that matches it.
func (c *Cloud) SetCapacity(pool Pool, vms int) { c.do(func() { setLimit(c.capacity, pool, vms) }) }

// SetQuota sets a regional quota. regions.get shows only the ones set.
func (c *Cloud) SetQuota(project, regionName, metric string, limit int) error {
	return c.inRegion(project, regionName, func(r *region) error {
		setLimit(r.quota, metric, limit)
		return nil
	})
}

func (c *Cloud) inRegion(project, name string, f func(*region) error) (err error) {
	c.do(func() {
		if r := c.findRegion(project, name); r != nil {
			err = f(r)
		} else {
			err = unknownPlace(project, name)
		}
	})
	return err
}

// SetWithdrawn takes a machine type out of a zone, or puts it back.
func (c *Cloud) SetWithdrawn(zone, machineType string, withdrawn bool) {
	c.do(func() { c.withdrawn[Pool{Zone: zone, MachineType: machineType}] = withdrawn })
}

// SetUnreachable fails a zone's calls with 503 and leaves it out of aggregated
// lists. Its VMs and operations carry on.
func (c *Cloud) SetUnreachable(zone string, unreachable bool) {
	c.do(func() { c.unreachable[zone] = unreachable })
}

// ExpireOperations forgets all finished operations, and so their requestIds.
func (c *Cloud) ExpireOperations() { c.do(func() { c.expireOperations(c.now) }) }

// SetListLag changes Options.ListLag for VMs created from now on.
func (c *Cloud) SetListLag(lag time.Duration) { c.do(func() { c.opts.ListLag = lag }) }

// SetLimits changes Options.Limits.
func (c *Cloud) SetLimits(limits Limits) { c.do(func() { c.opts.Limits = limits }) }

// SetToken changes Options.Token.
func (c *Cloud) SetToken(token string) { c.do(func() { c.opts.Token = token }) }

// SetFaults sets the hook that decides each request's Fault; nil removes it. It
// is called concurrently and outside the Cloud's lock.
func (c *Cloud) SetFaults(hook func(Request) Fault) { c.do(func() { c.faults = hook }) }

// Counts returns how many requests have arrived, by Request.Method.
func (c *Cloud) Counts() (counts map[string]int) {
	c.do(func() { counts = maps.Clone(c.counts) })
	return counts
}

// RunningOperations returns how many requests' operations have not ended.
func (c *Cloud) RunningOperations() (total int) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for _, n := range r.running {
				total += n
			}
		}
	})
	return total
}
