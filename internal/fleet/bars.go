package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// definition is how a node stands between the config, Slurm's files and slurmctld.
type definition struct {
	onDisk   *slurm.Definition // nil unless our cloud.conf has it
	leaving  bool              // it had, and slurmctld has yet to hear
	outgrown bool              // Slurm asks more of it than when its VM was made
	taken    bool              // the node's own last answer came from a slurmctld that had read the files
}

// Define takes the nodes of cloud.conf. Those that the config lacks are enrolled, so that they can be kept from jobs.
func (f *Fleet) Define(nodes map[string]*slurm.Definition) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		f.Enrol(name)
	}
	for _, n := range f.roster {
		d := &n.definition
		d.onDisk, d.leaving = nodes[n.Name], nodes[n.Name] == nil && (d.leaving || d.onDisk != nil)
	}
	f.blocksChanged()
}

// Rendered reports whether our cloud.conf defines the node.
func (n *Node) Rendered() bool { return n.definition.onDisk != nil }

// ComingSize returns the node's size in files that slurmctld is not known to have read, or none.
func (n *Node) ComingSize() slurm.Size {
	if d := n.definition.onDisk; d != nil && (!n.fleet.filesTaken() || !n.definition.taken) {
		return d.Size
	}
	return slurm.Size{}
}

func (n *Node) observeSize(v *View) {
	size, d := v.Size(), &n.definition
	d.outgrown = len(n.vms.list) > 0 && !v.Off() && (d.outgrown || n.seen.Size != slurm.Size{} && size.Exceeds(n.seen.Size))
	d.leaving = d.leaving && v.Known && !n.fleet.filesTaken()
	n.seen.Size, d.taken = size, n.fleet.filesTaken()
}

func (w *World) filesTaken() bool { return w.Slurm != nil && w.Slurm.Files == slurm.FilesTaken }

// Paused reports whether the node's nodeset is.
func (n *Node) Paused() bool { return n.Set != nil && !n.fleet.Pauses[n.Set.Name].IsZero() }

// Changing reports whether the node is between two definitions, so that a new job might not outlast the change.
func (n *Node) Changing() bool {
	switch d := n.definition; {
	case !n.view.Known:
		return false
	case d.onDisk == nil:
		return d.outgrown || d.leaving
	default:
		return d.outgrown || d.onDisk.Kept || n.Set == nil || !n.fleet.filesTaken() && d.onDisk.Size != n.seen.Size
	}
}

// Unwanted returns why the node's VM is to go as soon as it is idle, or "".
func (n *Node) Unwanted() Reason {
	switch d := n.definition; {
	case n.Paused():
		return Paused
	case d.outgrown, d.onDisk != nil && d.onDisk.Kept:
		return Redefined
	case n.Vacates():
		return SpendingLimit
	}
	return ""
}

// Pause keeps a nodeset from new jobs and new VMs, or lets it have them again.
func (f *Fleet) Pause(nodeset string, paused bool) {
	if _, was := f.Pauses[nodeset]; was == paused {
		return
	}
	message := "nodeset is paused"
	if f.Pauses[nodeset] = f.Now; !paused {
		delete(f.Pauses, nodeset)
		message = "nodeset is no longer paused"
	}
	f.Note(Note{Reason: Paused, Nodeset: nodeset, Message: message, Detail: nodeset})
	f.blocksChanged()
	for _, n := range f.inSet[nodeset] {
		n.Review()
	}
}

// Pauses says since when each nodeset that is paused has been.
type Pauses map[string]time.Time
