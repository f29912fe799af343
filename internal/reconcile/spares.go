package reconcile

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

// noteWholeNodesets marks those with spares that an answer covers. A count from a part would start too many.
func (c *Cluster) noteWholeNodesets(nodes []*fleet.Node) {
	answered := map[*config.Nodeset]int{}
	for _, n := range nodes {
		answered[n.Set]++
	}
	for set, count := range answered {
		if set != nil && set.Spares.Any() && count == len(set.Nodes) {
			c.countable[set] = true
		}
	}
}

// countSpares chooses those nodesets' spares. The rules then start the missing ones, and stop the surplus.
func (c *Cluster) countSpares(w *rules.World) {
	f := c.Fleet
	for _, set := range f.Config.Nodesets {
		if c.countable[set] || f.Mode == fleet.Preview && set.Spares.Any() {
			kept, census := rules.ChooseSpares(w, set, f.In(set))
			f.KeepSpares(set, kept, census)
			table := w.Tables[set.Name]
			table.Counted = true
			w.Tables[set.Name] = table
		}
	}
	clear(c.countable)
}
