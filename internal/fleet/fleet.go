// Package fleet is the nodes and their jobs, and the only code that changes them. It makes no
// call and reads no clock. Each event is a method, which also notes what it has done, and
// marks the node to be saved and planned.
package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Mode says whether what is decided takes effect.
type Mode uint8

// The modes.
const (
	Acting   Mode = iota
	Watching      // Cluster Toolkit's scripts still act, so only hooks are served
	Shadow        // nothing takes effect
	Preview       // nor that, and every grace period is taken as over
)

// World is what has been observed that holds for all nodes.
type World struct {
	Config *config.Config
	Now    time.Time
	Mode   Mode

	Listening time.Time // a request from before this has waited
	Recorded  bool      // an earlier term has left its records, so that they have each order of ours
	HasBackup bool      // another controller's daemon may have acted

	Slurm        *slurm.Settings // nil until read
	SlurmSince   time.Time       // it has answered every read since then
	LiveTopology bool            // the controller has our topology, and can move nodes in it
	Pauses       Pauses          // nil until read
	CapsKnown    bool            // it is settled which nodes the spending limits cap
	ConfigEdited bool            // the file is no longer the one that Config was read from

	Listed          bool                    // our picture of the cloud is good enough to create without searching
	ListIsWhole     bool                    // every zone has answered the latest listing
	Unreadable      map[gce.Zone]bool       // in the latest listing
	Zones           map[string][]string     // that each nodeset may use; none while some are unknown
	ReservationEnds map[[2]string]time.Time // by zone and name
}

// MayTidy reports whether the daemon is known to be the only master.
func (w *World) MayTidy() bool { return w.Slurm != nil && w.Mode == Acting }

// Fleet is a cluster's nodes. It is not safe for concurrent use.
type Fleet struct {
	World
	Registry *ownership.Registry

	nodes    map[string]*Node
	roster   []*Node // the same in a fixed order, which is also far quicker to walk
	inSet    map[string][]*Node
	enrolled int

	due      []*Node             // with news
	pending  map[*Node]time.Time // with unfinished work, and from when the tick is to plan each
	failing  set                 // those of them with a failure
	doubting set                 // with a hook that only the inbox has
	asking   [2]set              // by Question
	urgent   bool                // one of those who ask for NodeAndJobs cannot wait
	reads    Read
	changes  uint64

	fences       map[*Node]*Fence
	fenceChanges uint64

	jobs     map[slurm.JobID]Job
	starts   starts
	nodesets map[string]*Nodeset
	journal  journal
}

type set map[*Node]bool

func (s set) inOrder() []*Node { return slices.SortedFunc(maps.Keys(s), byRank) }

func byRank(a, b *Node) int { return int(a.rank - b.rank) }

// New returns the config's nodes, all off.
func New(w World, registry *ownership.Registry) *Fleet {
	f := &Fleet{
		World: w, Registry: registry, nodes: map[string]*Node{}, pending: map[*Node]time.Time{}, failing: set{}, doubting: set{}, asking: [2]set{{}, {}},
		fences: map[*Node]*Fence{}, jobs: map[slurm.JobID]Job{}, nodesets: map[string]*Nodeset{}, journal: newJournal(), starts: starts{seen: map[slurm.JobID]sighting{}},
	}
	f.Configure(w.Config)
	return f
}

// Configure ties the nodes to a config.
func (f *Fleet) Configure(cfg *config.Config) {
	before := f.Config
	f.Config, f.inSet, f.CapsKnown = cfg, map[string][]*Node{}, !cfg.Cost.Limited() || f.Mode == Preview
	for _, n := range f.roster {
		n.Seat = Seat{Name: n.Name}
	}
	for _, group := range cfg.Groups {
		for i, name := range group.Names {
			n := f.Enrol(name)
			n.Group, n.Index, n.calls.NotBefore = group, i, time.Time{}
			n.evidence.MayHaveVM = n.evidence.MayHaveVM || len(n.vms.list) == 0
			n.Review()
		}
	}
	for _, set := range cfg.Nodesets {
		for i, name := range set.Nodes {
			n := f.Enrol(name)
			n.Set, n.Index, n.Static = set, i, i < set.MinNodes
			f.inSet[set.Name] = append(f.inSet[set.Name], n)
		}
		// Addresses shape VMs too, and are not in a spec's own fingerprint.
		if old := before.Nodeset(set.Name); old != nil && !slices.Equal(old.StaticIPs, set.StaticIPs) {
			f.nodeset(set.Name).Rollout = Rollout{}
		}
	}
	for _, n := range f.roster {
		n.closed, n.spare = n.closed && n.Sliced(), n.spare && n.Set != nil && n.Set.Spares.Any()
	}
	maps.DeleteFunc(f.Pauses, func(name string, _ time.Time) bool { return cfg.Nodeset(name) == nil })
	for _, name := range slices.Sorted(maps.Keys(f.nodesets)) {
		if cfg.Nodeset(name) == nil {
			f.SetHealth(name, store.Health{})
		}
	}
}

// Node returns the named node, or nil.
func (f *Fleet) Node(name string) *Node { return f.nodes[name] }

// Enrol returns the named node, which need not be in the config.
func (f *Fleet) Enrol(name string) *Node {
	n := f.nodes[name]
	if n == nil {
		n = &Node{Seat: Seat{Name: name}, fleet: f, rank: int32(f.enrolled)}
		f.nodes[name], f.roster, f.enrolled = n, append(f.roster, n), f.enrolled+1
	}
	return n
}

// All returns every node. Like the other lists, it is not to be changed.
func (f *Fleet) All() []*Node { return f.roster }

// In returns a nodeset's nodes, by their index.
func (f *Fleet) In(set *config.Nodeset) []*Node { return f.inSet[set.Name] }

// Changes grows whenever a node or a nodeset may have changed.
func (f *Fleet) Changes() uint64 { return f.changes }

// blocksChanged counts as a change of every node, since jobs are to be kept off some at once.
func (f *Fleet) blocksChanged() { f.changes += uint64(len(f.roster)) + 1 }

// Names returns the nodes' names.
func Names(nodes []*Node) []string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return list
}

// GroupBy splits items by key, keeping their order. A lone group is the items themselves.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	// Sizes come first: append would leave four times a large group as garbage.
	var sizes []int
	index, groupOf := map[K]int{}, make([]int, len(items))
	for at, item := range items {
		k := key(item)
		i, seen := index[k]
		if !seen {
			i, index[k], sizes = len(sizes), len(sizes), append(sizes, 0)
		}
		groupOf[at], sizes[i] = i, sizes[i]+1
	}
	if len(sizes) == 1 {
		return [][]T{slices.Clip(items)}
	}
	groups := make([][]T, len(sizes))
	for at, i := range groupOf {
		groups[i] = append(slices.Grow(groups[i], sizes[i]-len(groups[i])), items[at])
	}
	return groups
}
