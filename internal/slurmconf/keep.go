package slurmconf

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// KeptSet is the NodeSet by which cloud.conf marks the nodes that are as they were, for their jobs' sake.
const KeptSet = "gcpd_kept"

// Waits is the part of a change that is put off, since it would end jobs.
type Waits struct {
	Nodes      string         `json:"nodes,omitempty"`
	Partitions []string       `json:"partitions,omitempty"`
	Jobs       []slurm.JobRef `json:"jobs,omitempty"`
	// Pending are those of the jobs that have yet to start, and may never.
	Pending []slurm.JobRef `json:"pending_jobs,omitempty"`
	// Reservations have no node that stays. Slurm would remove them, and their jobs could not run.
	Reservations []string `json:"reservations,omitempty"`
}

// Any reports whether something is put off.
func (w Waits) Any() bool { return w.Nodes != "" || len(w.Partitions) > 0 }

// earlier is the cloud.conf that is on disk.
type earlier struct {
	nodes      map[string]*definition
	kept       map[string]bool
	nodeSets   map[string]bool
	partitions []pairs
}

func (e earlier) partition(name string) pairs {
	if i := slices.IndexFunc(e.partitions, func(p pairs) bool { return p[0].Value == name }); i >= 0 {
		return e.partitions[i]
	}
	return nil
}

// kept is what stays from it.
type kept struct {
	nodes      map[string]*definition
	absent     []string // nodes that are only named, so that a line or a pending job stays valid
	partitions []pairs
	retired    []string // partitions that are only named
}

func (d *definition) isAbsent() bool { return strings.EqualFold(d.settings.get("State"), "FUTURE") }

func readEarlier(site, gres *Site) earlier {
	e, spent := earlier{nodes: map[string]*definition{}, kept: map[string]bool{}, nodeSets: map[string]bool{}}, 0
	for line := range site.linesOf("NodeName", "NodeSet", "PartitionName") {
		switch settings := pairs(line.Settings); {
		case !line.Generated || isDefault(settings):
		case settings.is("NodeName"):
			names, _ := expandWithin(settings[0].Value, &spent, maxExpanded) // a line that was spoilt by hand defines none
			d := define(names, settings[1:])
			for _, name := range names {
				e.nodes[name] = d
			}
		case settings.is("PartitionName"):
			if len(e.partitions) < maxPartitions && settings[0].Value != slurm.PowerPartition {
				e.partitions = append(e.partitions, settings)
			}
		case settings[0].Value == KeptSet:
			names, _ := expandWithin(settings.get("Nodes"), &spent, maxExpanded)
			for _, name := range names {
				e.kept[name] = true
			}
		case !line.Foreign:
			e.nodeSets[settings[0].Value] = true
		}
	}
	for line := range gres.linesOf("NodeName") {
		names, _ := expandWithin(line.Settings[0].Value, &spent, maxExpanded)
		if entry := pairs(line.Settings[1:]); len(names) > 0 && e.nodes[names[0]] != nil && entry.has("Name") && (line.Generated || gres.IsLinkTo(GresConf)) {
			e.nodes[names[0]].gres = append(e.nodes[names[0]].gres, entry)
		}
	}
	return e
}

// Defined returns the nodes of the cloud.conf that the site includes, unless that is somebody else's.
func (s *Site) Defined() map[string]*slurm.Definition {
	if !s.IncludesOurs() {
		return nil
	}
	e := readEarlier(s, &Site{})
	defined, shared := map[string]*slurm.Definition{}, map[slurm.Definition]*slurm.Definition{}
	for name, d := range e.nodes {
		if as := (slurm.Definition{Size: d.size, Kept: e.kept[name]}); !d.isAbsent() {
			shared[as] = cmp.Or(shared[as], &as)
			defined[name] = shared[as]
		}
	}
	return defined
}

// keep decides what stays as it is. Slurm ends a job if one of its nodes goes or changes its
// size, and if a node or a partition that it has asked for goes.
func (r *renderer) keep() {
	r.kept.nodes = map[string]*definition{}
	held, required := r.nodesInUse()
	asLive := map[slurm.Size]*definition{}
	for _, name := range r.knownNodes() {
		set, index := r.Config.NodesetOf(name)
		was, sharing := r.current(name, asLive), []string{name}
		if set != nil && set.SliceSize > 1 {
			sharing = set.Nodes[index-index%set.SliceSize:][:set.SliceSize] // its VM cannot go without theirs
		}
		changes := was != nil && (set == nil || r.wanted[set.Name].size != was.size)
		if changes {
			r.Changing = append(r.Changing, name)
		}
		if changes && slices.ContainsFunc(sharing, held) {
			r.kept.nodes[name] = was
		} else if set == nil && (required(name) || r.site.mentioned[name]) {
			r.kept.absent = append(r.kept.absent, name)
		}
	}
	r.keepPartitions()
	r.listWaits(required)
}

// nodesInUse goes by the last answer that was had, if slurmctld gives none.
func (r *renderer) nodesInUse() (held, required func(node string) bool) {
	if r.Live == nil {
		return func(node string) bool { return r.Wary || r.before.kept[node] },
			func(node string) bool { return r.before.kept[node] }
	}
	holds, requires := map[string]bool{}, map[string]bool{}
	for _, job := range r.Live.Jobs {
		for _, node := range job.Held {
			holds[node] = true
		}
		for _, node := range job.Required {
			requires[node] = true
		}
	}
	for _, reservation := range r.Live.Reservations {
		if len(reservation.Nodes) > 0 && !slices.ContainsFunc(reservation.Nodes, r.stays) {
			r.Waits.Reservations = append(r.Waits.Reservations, reservation.Name)
			for _, node := range reservation.Nodes {
				requires[node] = true
			}
		}
	}
	return func(node string) bool { return holds[node] || r.Live.Nodes[node].Working() }, func(node string) bool { return requires[node] }
}

// stays is false for a node of cloud.conf that the config has dropped.
func (r *renderer) stays(node string) bool {
	set, _ := r.Config.NodesetOf(node)
	return set != nil || r.before.nodes[node] == nil || r.site.names[node]
}

// knownNodes returns those that are or were ours to define.
func (r *renderer) knownNodes() []string {
	names := slices.Collect(maps.Keys(r.before.nodes))
	if r.Live != nil {
		for name, node := range r.Live.Nodes {
			set, _ := r.Config.NodesetOf(name)
			ours := set != nil || strings.HasPrefix(name, r.Config.Cluster+"-") || slices.Contains(node.Partitions, slurm.PowerPartition)
			if r.before.nodes[name] == nil && ours && node.Has(slurm.Cloud) && !node.Has(slurm.Dynamic) {
				names = append(names, name)
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return r.site.names[name] })
	hostlist.Sort(names)
	return names
}

// current returns what slurmctld takes a node to be, or nil. The file may be ahead of it.
func (r *renderer) current(name string, asLive map[slurm.Size]*definition) *definition {
	onDisk := r.before.nodes[name]
	if onDisk != nil && onDisk.isAbsent() {
		onDisk = nil
	}
	if r.Live == nil {
		return onDisk
	}
	node, known := r.Live.Nodes[name]
	size := node.Size()
	switch {
	case !known:
		return nil
	case onDisk != nil && (r.Live.Files == slurm.FilesTaken || onDisk.size == size):
		return onDisk
	case asLive[size] == nil:
		settings, cores := line("State", "CLOUD"), max(1, size.Cores)
		for i, n := range []int{size.CPUs, 1, 1, cores, max(1, size.CPUs/cores), size.Memory, size.TmpDisk} {
			settings.set([]string{"CPUs", "Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "RealMemory", "TmpDisk"}[i], strconv.Itoa(n))
		}
		if size.Gres != "" {
			settings.set("Gres", size.Gres)
		}
		asLive[size] = &definition{settings: settings, size: size, gres: gresLines(size.Gres, nil)}
	}
	d := *asLive[size]
	if onDisk == nil {
		d.nodes = []string{name}
		return &d
	}
	own := onDisk.only(func(node string) bool { return node == name })
	d.nodes, d.settings = own.nodes, slices.DeleteFunc(slices.Clone(own.settings), func(s setting) bool { return canonical(s.Key) == "gres" }).with(d.settings)
	return &d
}

func (r *renderer) listWaits(required func(node string) bool) {
	awaited := map[string]bool{}
	for node := range r.kept.nodes {
		awaited[node] = true
	}
	for _, node := range r.kept.absent {
		if required(node) {
			awaited[node] = true
		}
	}
	if r.Waits.Nodes = hostlist.Sorted(slices.Collect(maps.Keys(awaited))); r.Live == nil {
		return
	}
	for _, job := range r.Live.Jobs {
		holds := slices.ContainsFunc(job.Held, func(node string) bool { return awaited[node] })
		needs := slices.ContainsFunc(job.Required, func(node string) bool { set, _ := r.Config.NodesetOf(node); return awaited[node] && set == nil }) ||
			confined(job, r.Waits.Partitions)
		if holds || needs {
			r.Waits.Jobs = append(r.Waits.Jobs, job.Job)
		}
		if needs && job.State == slurm.Pending {
			r.Waits.Pending = append(r.Waits.Pending, job.Job)
		}
	}
}

// keptNodes returns those that the config has dropped, or all.
func (r *renderer) keptNodes(onlyDropped bool) []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(r.kept.nodes)), func(node string) bool {
		set, _ := r.Config.NodesetOf(node)
		return onlyDropped && set != nil
	})
	hostlist.Sort(names)
	return names
}

func (r *renderer) writeKeptNodes() {
	if r.Waits.Nodes != "" {
		r.nodes.WriteString("\n# Jobs depend on these, so they are as they were until a later \"slurm-gcpd apply\".\n")
		r.nodes.WriteString(line("NodeSet", KeptSet).with(line("Nodes", r.Waits.Nodes)).String())
	}
	written := map[*definition]bool{}
	for _, name := range r.keptNodes(false) {
		if d := r.kept.nodes[name]; !written[d] {
			written[d] = true
			r.writeNodes(d.only(func(node string) bool { return r.kept.nodes[node] == d }))
		}
	}
	dropped := slices.DeleteFunc(slices.Sorted(maps.Keys(r.site.mentioned)), func(name string) bool { return !r.before.nodeSets[name] })
	if len(r.kept.absent)+len(dropped) > 0 {
		r.nodes.WriteString("\n# The config has dropped these, but slurm.conf or a pending job still names them.\n")
	}
	if len(r.kept.absent) > 0 {
		r.nodes.WriteString(line("NodeName", hostlist.Compress(r.kept.absent)).with(r.shielded(line("State", "FUTURE"))).String())
	}
	for _, name := range dropped {
		r.nodeSet(name, nil)
	}
	if named := slices.Sorted(maps.Keys(r.site.mentioned)); len(named) > 0 {
		r.note("slurm.conf still names %.200s, which the config has dropped; they stay defined, with no VM behind them, until it does not", hostlist.Sorted(named))
	}
}
