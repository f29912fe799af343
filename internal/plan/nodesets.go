package plan

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// nodesets compares the config's nodes with those that Slurm has, and reports
// whether they differ.
func (p *planner) nodesets(files *slurmFiles) (differ bool) {
	dropped := p.droppedNodes(files)
	for _, set := range p.cfg.Nodesets {
		have := slices.DeleteFunc(slices.Clone(set.Nodes), func(name string) bool { return p.cluster.Nodes[name].Name == "" })
		same := len(have) == len(set.Nodes) && len(dropped[set.Name]) == 0
		have, differ = append(have, dropped[set.Name]...), differ || !same
		change := Change{Action: Update, Target: "nodeset." + set.Name, Why: whyEdit, Kind: Node, Count: len(set.Nodes)}
		switch {
		case len(have) == 0:
			change.Action, change.Why, change.Values = Create, whyEdit+": Slurm has none of its nodes", p.newNodeset(set)
		case same:
			change.Why, change.Values = whyEdit+", or the template changed: its nodes are defined differently", files.settingChanges(set)
		default:
			change.Why += ": the list of nodes changes"
			change.Values = changed(
				Value{Name: "max_nodes", Old: strconv.Itoa(len(have)), New: strconv.Itoa(len(set.Nodes))},
				Value{Name: "nodes", Old: hostlist.Sorted(have), New: hostlist.Sorted(set.Nodes)})
			change.Values = append(change.Values, files.settingChanges(set)...)
		}
		if len(change.Values) > 0 {
			p.add(change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dropped)) {
		if p.cfg.Nodeset(name) == nil {
			differ = true
			p.add(Change{
				Action: Delete, Target: "nodeset." + name, Why: whyEdit + ": Slurm has these nodes, and the config does not",
				Kind: Node, Count: len(dropped[name]), Values: []Value{{Name: "nodes", Old: hostlist.Sorted(dropped[name])}},
			})
		}
	}
	return differ
}

func (p *planner) newNodeset(set *config.Nodeset) []Value {
	blueprint := p.catalog.Spec(set.Name).Blueprint
	values := []Value{
		{Name: "nodes", New: hostlist.Compress(set.Nodes)},
		{Name: "machine_type", New: blueprint.MachineType},
		{Name: "provisioning", New: string(blueprint.Provisioning())},
	}
	if set.Placement != nil {
		values = append(values, Value{Name: "placement", New: describePlacement(set.Placement)})
	}
	if size := set.SliceSize; size > 1 {
		values = append(values, Value{Name: "slices", New: Count(len(set.Nodes)/size, "slice") + " of " + Count(size, "host")})
	}
	if set.Reservation != nil {
		values = append(values, Value{Name: "reservation", New: set.Reservation.From(set.Project)})
	}
	if set.MinNodes > 0 {
		values = append(values, Value{Name: "min_nodes", New: strconv.Itoa(set.MinNodes)})
	}
	return values
}

// spares notes the number that is in force, and its next change.
func (p *planner) spares() {
	for _, set := range p.cfg.Nodesets {
		if s := control.SparesOf(set, p.state.Fleet.Now); s != nil {
			text := "keeps " + Count(s.Wanted, "spare node") + " now"
			if s.Next != nil {
				text += ", and " + s.Next.String()
			}
			p.Notes = append(p.Notes, Note{"nodeset." + set.Name, text})
		}
	}
}

// droppedNodes returns, by nodeset, Slurm's nodes that an earlier config made
// and this one lacks. The site's own nodes are none of our business.
func (p *planner) droppedNodes(files *slurmFiles) map[string][]string {
	owners := files.owners()
	for _, vm := range p.inventory.VMs {
		if vm.Ours && owners[vm.Name] == "" {
			owners[vm.Name] = vm.Nodeset
		}
	}
	dropped := map[string][]string{}
	for name, node := range p.cluster.Nodes {
		if set, _ := p.cfg.NodesetOf(name); set != nil || !node.Has(slurm.Cloud) || node.Has(slurm.Dynamic) {
			continue
		}
		owner := owners[name]
		if owner == "" {
			owner = nodesetInName(p.cfg.Cluster, name)
		}
		if owner != "" {
			dropped[owner] = append(dropped[owner], name)
		}
	}
	return dropped
}

// nodesetInName reads NAME from CLUSTER-NAME-NUMBER, or returns "".
func nodesetInName(cluster, node string) string {
	rest, ours := strings.CutPrefix(node, cluster+"-")
	name, numbered := strings.CutSuffix(strings.TrimRight(rest, "0123456789"), "-")
	if !ours || !numbered {
		return ""
	}
	return name
}
