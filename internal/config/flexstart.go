package config

import (
	"cmp"
	"slices"
	"time"
)

// Compute Engine's limits on a flex-start VM's life.
const (
	ShortestRun = 10 * time.Minute
	LongestRun  = 7 * day
)

// usualBootLimit is generous, since large GPU and TPU VMs are slow to boot.
const usualBootLimit = 15 * time.Minute

// Queueing is the flex_start table.
type Queueing struct {
	RunDuration time.Duration // 0: from the jobs' time limits
	MaxWait     time.Duration // on one rung; 0: until ResumeTimeout
	// MaxPartialWait is how long some of a job's VMs may run while it waits for the rest.
	MaxPartialWait time.Duration
}

// Queues reports whether any of the nodeset's rungs is flex-start.
func (s *Nodeset) Queues() bool { return s.QueuingRungs > 0 }

// QueuesBefore reports whether a rung that comes before this one is flex-start.
func (s *Nodeset) QueuesBefore(rung int) bool {
	return slices.ContainsFunc(s.Rungs[:min(rung, len(s.Rungs))], func(r Rung) bool { return r.Provisioning == FlexStart })
}

// UsesMIGs reports whether any of the nodeset's VMs come from instance groups.
func (s *Nodeset) UsesMIGs() bool { return s.Queues() || s.SliceSize > 1 }

// readQueueing follows readCapacity, and refuses what a resize request cannot do.
func readQueueing(owner *table, set *Nodeset) {
	t := owner.table("flex_start")
	if t.value("run_duration") != "job" {
		set.Queueing.RunDuration = t.duration("run_duration", 0, ShortestRun, LongestRun).Truncate(time.Second)
	}
	set.Queueing.MaxWait = t.duration("max_wait", 0, time.Second, maxSlurmTimeout)
	set.Queueing.MaxPartialWait = t.duration("max_partial_wait", 30*time.Minute, time.Minute, maxSlurmTimeout)
	for _, r := range set.Rungs {
		if r.Provisioning == FlexStart {
			set.QueuingRungs++
		}
	}
	switch p := set.Placement; {
	case !set.Queues():
		if owner.has("flex_start") && len(owner.faulty) == 0 {
			owner.fail("flex_start", `has no effect; set provisioning = "flex-start", here or in a fallback, or remove it`)
		}
	case len(set.StaticIPs) > 0:
		owner.fail("static_ips", "cannot go with flex-start, whose VMs come from one template; keep one of the two")
	case set.SpreadOverZones:
		owner.fail("spread_over_zones", "cannot go with flex-start, whose VMs come all at once in one zone; keep one of the two")
	case p != nil && (p.Type == Spread || p.Policy != "" || p.GPUTopology != ""):
		owner.fail("placement", `flex-start takes only type = "compact", with max_distance or tpu_topology; change one of the two`)
	}
}

// ResumeTimeoutOf returns the ResumeTimeout that the nodesets need, given the one
// for a VM that is made at once. It is longer for slices and for queues.
func (c *Config) ResumeTimeoutOf(nodesets []string, plain time.Duration) time.Duration {
	longest := plain
	for _, name := range nodesets {
		switch set := c.Nodeset(name); {
		case set == nil || !set.UsesMIGs():
		case set.Queues() && set.Queueing.MaxWait == 0:
			return maxSlurmTimeout
		default:
			wait := time.Duration(set.QueuingRungs) * set.Queueing.MaxWait
			longest = max(longest, min(max(plain, c.bootLimit())+wait+time.Second-1, maxSlurmTimeout).Truncate(time.Second))
		}
	}
	return longest
}

// Unpartitioned returns the nodesets that no [partition] table has.
func (c *Config) Unpartitioned() (names []string) {
	for _, set := range c.Nodesets {
		if !slices.ContainsFunc(c.Partitions, func(p *Partition) bool { return slices.Contains(p.Nodesets, set.Name) }) {
			names = append(names, set.Name)
		}
	}
	return names
}

func (c *Config) bootLimit() time.Duration {
	if c.Slurm.Explicit.ResumeTimeout {
		return c.Slurm.ResumeTimeout
	}
	return usualBootLimit
}

// limitBoots gives a BootLimit to each nodeset whose ResumeTimeout a queue stretches.
func (c *Config) limitBoots() {
	stretch := func(sharing, affected []string) {
		if slices.ContainsFunc(sharing, func(name string) bool { return cmp.Or(c.Nodeset(name), &Nodeset{}).Queues() }) {
			for _, name := range affected {
				cmp.Or(c.Nodeset(name), &Nodeset{}).BootLimit = c.bootLimit()
			}
		}
	}
	if !slices.ContainsFunc(c.Nodesets, (*Nodeset).Queues) {
		return
	}
	everywhere := c.Unpartitioned()
	for _, p := range c.Partitions {
		stretch(p.Nodesets, p.Nodesets)
		stretch(everywhere, p.Nodesets)
	}
	stretch(everywhere, everywhere)
}
