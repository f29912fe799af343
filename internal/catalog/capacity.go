package catalog

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Capacity is the largest definition of a node that Slurm would accept a VM for. It is zero while that is not known.
type Capacity struct{ CPUs, Memory, GPUs int }

func (c Capacity) lacks(size slurm.Size) bool {
	return c != Capacity{} && (size.CPUs > c.CPUs || size.Memory > c.Memory || size.GPUs > c.GPUs)
}

// TooSmallFor goes by Slurm's latest answer, and by files that it may have read since. A site that has Slurm check nothing may mean what its own lines say.
func (c Capacity) TooSmallFor(n *fleet.Node, settings *slurm.Settings) bool {
	return c.lacks(n.ComingSize()) || c.lacks(n.Seen().Size) && (n.Rendered() || settings != nil && settings.ChecksHardware())
}

// measure gives each rung its capacity. Where node_conf asks for more than the nodeset's own machine has, that is meant.
func (l Ladder) measure(set *config.Nodeset) {
	own, known := l[0].hardware()
	if !known {
		return
	}
	stated := slurmconf.SizeOf(set, own)
	allow := func(has, ownHas, stated int) int {
		if stated > ownHas {
			return max(has, stated)
		}
		return has
	}
	for _, r := range l {
		if h, known := r.hardware(); known {
			r.Capacity = Capacity{
				CPUs: allow(h.CPUs, own.CPUs, stated.CPUs), GPUs: allow(h.GPUs, own.GPUs, stated.GPUs),
				Memory: allow(r.MachineType.MemoryMB, l[0].MachineType.MemoryMB, stated.Memory),
			}
		}
	}
}

func (r *Rung) hardware() (_ slurmconf.Hardware, known bool) {
	if r.Spec == nil || r.MachineType.CPUs == 0 {
		return slurmconf.Hardware{}, false
	}
	return slurmconf.Describe(r.Spec.Blueprint.Template, r.MachineType), true
}

// Hardware returns that of each nodeset, or nil until all of it is known.
func (c *Catalog) Hardware() map[string]slurmconf.Hardware {
	all := map[string]slurmconf.Hardware{}
	for name, ladder := range c.ladders {
		h, known := ladder[0].hardware()
		if all[name] = h; !known {
			return nil
		}
	}
	return all
}

// Fit passes over the fallbacks that Slurm would refuse for a nodeset's nodes, of which n is one.
func (l Ladder) Fit(n *fleet.Node, settings *slurm.Settings) {
	for _, r := range l[1:] {
		r.tooSmall = r.Capacity.TooSmallFor(n, settings)
	}
}
