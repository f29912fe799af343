package spending

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// pool is the nodes of some partitions.
type pool struct {
	shelves []*shelf // the cheapest first
	others  int      // the site's own, which cost nothing
}

// shelf is a nodeset's part of one.
type shelf struct {
	set             *config.Nodeset
	size            slurm.Size
	quote           quote
	idle, off, busy []*fleet.Node // the readiest first
	count, static   int
	capped          bool // some are
}

// pools are kept by the names of their partitions.
type pools struct {
	*Purse
	byName map[string]*pool
}

func (p pools) of(need slurm.Need) *pool {
	key := strings.Join(need.Partitions, ",")
	if p.byName[key] == nil {
		p.byName[key] = p.gather(need.Partitions)
	}
	return p.byName[key]
}

func (p pools) gather(partitions []string) *pool {
	from, seen, shelves := &pool{}, map[string]bool{}, map[*config.Nodeset]*shelf{}
	for _, partition := range p.fleet.Slurm.Partitions {
		if !slices.Contains(partitions, partition.Name) {
			continue
		}
		names, _ := hostlist.Expand(partition.Nodes) // one that cannot be read has no node of ours
		for _, name := range names {
			switch n := p.fleet.Node(name); {
			case seen[name]:
			case n == nil || n.Set == nil:
				from.others++
			default:
				if shelves[n.Set] == nil {
					shelves[n.Set] = &shelf{set: n.Set, size: n.Seen().Size, quote: p.quote(n, nil)}
					from.shelves = append(from.shelves, shelves[n.Set])
				}
				shelves[n.Set].add(n)
			}
			seen[name] = true
		}
	}
	for _, s := range from.shelves {
		p.sortByReadiness(s.off)
	}
	slices.SortStableFunc(from.shelves, func(a, b *shelf) int { return cmp.Compare(a.quote.least, b.quote.least) })
	return from
}

func (s *shelf) add(n *fleet.Node) {
	if s.count, s.capped = s.count+1, s.capped || n.Capped(); n.Static {
		s.static++
	}
	switch {
	case !inUse(n):
		s.off = append(s.off, n)
	case n.LastView().Busy() || len(n.Jobs()) > 0:
		s.busy = append(s.busy, n)
	default:
		s.idle = append(s.idle, n)
	}
}

// fitting returns the shelves whose nodes are large enough for a job.
func (p pools) fitting(need slurm.Need) []*shelf {
	return slices.DeleteFunc(slices.Clone(p.of(need).shelves), func(s *shelf) bool {
		return s.size.CPUs < need.Each.CPUs || s.size.GPUs < need.Each.GPUs || p.fleet.Slurm.SchedulesMemory && s.size.Memory < need.Each.Memory
	})
}

// lacksFeatures counts those that a job names, and that are not a nodeset's.
func (s *shelf) lacksFeatures(need slurm.Need) (count int) {
	for _, feature := range need.Features {
		if !slices.Contains(s.set.Features, feature) {
			count++
		}
	}
	return count
}

// judge returns why a job waits for us, if it does, and what its VMs must cost whichever nodes Slurm gives it.
func (p pools) judge(w slurm.Waiter) (why string, least price.Money) {
	for _, need := range w.Needs {
		var required, cheapest price.Money
		for _, name := range need.Required {
			if n := p.fleet.Node(name); n != nil && n.Set != nil && !n.Static {
				required += p.quote(n, nil).least
			}
		}
		shelves, missing := p.fitting(need), need.Nodes-p.of(need).others
		for _, s := range shelves {
			if missing -= s.static; s.capped && s.quote.unpriced == nil {
				why = p.why
			} else if s.capped {
				why = cmp.Or(why, p.noPrice(s.quote.unpriced.Goods))
			}
		}
		for _, s := range shelves {
			count, slice := min(max(0, missing), s.count-s.static), max(1, s.set.SliceSize)
			if missing -= count; len(shelves) == 1 {
				count = (count + slice - 1) / slice * slice
			}
			cheapest += price.Money(count) * s.quote.least
		}
		least += max(required, cheapest)
	}
	return why, least
}
