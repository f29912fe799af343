package status

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// VMs runs on the loop. It returns nil only if the daemon is not in charge.
func VMs(c *reconcile.Cluster, scope Scope) []control.VM {
	if c == nil {
		return nil
	}
	rows, nodes := []control.VM{}, c.Fleet.All()
	if scope.text != "" {
		// A nodeset that the config has dropped lives on in the labels of its VMs.
		dropped := slices.DeleteFunc(slices.Clone(nodes), func(n *fleet.Node) bool {
			return n.Set != nil || n.Group != nil || !n.Has(func(vm fleet.VM) bool { return cmp.Or(vm.Group, vm.Nodeset) == scope.text })
		})
		if nodes = known(c.Fleet, scope.nodes); len(dropped) > 0 {
			nodes = dropped
		}
	}
	for _, n := range nodes {
		for _, vm := range n.VMs() {
			if (vm.Ours || vm.Group != "") && !vm.Unread() {
				rows = append(rows, rowOf(c, n, vm))
			}
		}
	}
	return rows
}

func known(f *fleet.Fleet, names []string) (nodes []*fleet.Node) {
	for _, name := range names {
		if n := f.Node(name); n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func rowOf(c *reconcile.Cluster, n *fleet.Node, vm fleet.VM) control.VM {
	row := control.VM{
		Node: n.Name, Nodeset: cmp.Or(n.Nodeset(), vm.Group, vm.Nodeset), Login: vm.Group != "", State: stateOf(n), ID: vm.ID, Status: string(vm.Status), Zone: vm.Zone,
		MachineType: vm.MachineType, Provisioning: string(vm.Provisioning()), Created: vm.Created, IP: vm.IP, Held: vm.Held, Jobs: jobsOn(n),
	}
	if vm.Outlook != nil {
		row.Reservation = vm.Outlook.Reservation
	}
	if hourly, reservation, priced := c.Meter.PerHour(vm.Ref); priced {
		row.PerHour, row.Reservation = new(hourly.Dollars()), cmp.Or(row.Reservation, reservation)
	}
	return row
}

// jobsOn returns the jobs that have a node, as of Slurm's last answer, or that a hook has named since.
func jobsOn(n *fleet.Node) []slurm.JobRef {
	refs, named := []slurm.JobRef{}, map[slurm.JobID]bool{}
	for _, job := range n.LastView().Jobs {
		if !n.Suspending() && (!n.Starting() || !job.Started() || n.LastView().Active()) {
			refs, named[job.ID] = append(refs, job.Name()), true
		}
	}
	for _, job := range n.Jobs() {
		if n.Starting() && !named[job] && (!n.LastView().JobsRead || !n.LastView().Active()) {
			refs = append(refs, slurm.JobRef(job.String()))
		}
	}
	return refs
}

// ListOf finishes what VMs has returned.
func ListOf(rows []control.VM, scope Scope) (control.VMList, error) {
	list := control.VMList{VMs: rows, Currency: price.Currency}
	if rows == nil {
		return list, ErrNotInCharge
	}
	listed := map[string]bool{}
	for _, row := range rows {
		listed[row.Node], listed[row.Nodeset] = true, true
	}
	// A mistyped name must not pass for a node that has no VM.
	if others := slices.DeleteFunc(slices.Clone(scope.nodes), func(name string) bool { return listed[name] || scope.configured(name) }); scope.title == "" && len(others) > 0 {
		return list, Scope{Names: scope.Names, text: hostlist.Sorted(others), nodes: others}.Unknown()
	}
	return list, nil
}
