package machine

import "cmp"

// CPUs are what a VM's guest has. Their number is the product of the three.
type CPUs struct{ Sockets, CoresPerSocket, ThreadsPerCore int }

// Count returns that.
func (c CPUs) Count() int { return c.Sockets * c.CoresPerSocket * c.ThreadsPerCore }

// Size is what the API says of a type's CPUs, and a template of its use of them.
type Size struct {
	VCPUs int
	Arm   bool
	// These are 0 if unset.
	ThreadsPerCore, VisibleCoreCount int
}

// CPUs works out the layout, since the API tells of neither sockets nor threads.
func (t Type) CPUs(s Size) CPUs {
	c, cores := CPUs{Sockets: 1, ThreadsPerCore: 1}, s.VCPUs
	if s.VCPUs%2 == 0 && !t.oneThread && !s.Arm {
		c.ThreadsPerCore, cores = cmp.Or(s.ThreadsPerCore, 2), s.VCPUs/2
	}
	for _, most := range t.sockets {
		if s.VCPUs > most {
			c.Sockets *= 2
		}
	}
	if cores = cmp.Or(s.VisibleCoreCount, cores); cores%c.Sockets != 0 {
		c.Sockets = 1 // Slurm's sockets are all alike
	}
	c.CoresPerSocket = cores / c.Sockets
	return c
}
