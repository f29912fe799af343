package fleet

import (
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// WithVMs returns those of the named nodes that have a VM of ours which is staying, and the names of the others.
// It refuses a name that is no node's, and a list in which none has.
func (f *Fleet) WithVMs(names []string) (nodes []*Node, skipped []string, err error) {
	var unknown, leaving []string
	for _, name := range names {
		n := f.nodes[name]
		if all := f.Config.NodesIn(name); (n == nil || n.Set == nil && n.Group == nil) && all != nil {
			return nil, nil, fmt.Errorf("%s is a whole nodeset or [instances] section; name its nodes, as in %.200s", name, hostlist.Sorted(all))
		} else if n == nil && f.Config.Partition(name) != nil {
			return nil, nil, fmt.Errorf(`%s is a partition; name its nodes, which "slurm-gcpd vms %[1]s" lists`, name)
		} else if n == nil {
			unknown = append(unknown, name)
			continue
		}
		switch vm, exists := n.Current(); {
		case exists && !vm.deleting:
			nodes = append(nodes, n)
		case exists:
			leaving, skipped = append(leaving, name), append(skipped, name)
		default:
			skipped = append(skipped, name)
		}
	}
	switch {
	case len(unknown) > 0:
		err = fmt.Errorf(`the config has no node %.1000s; "slurm-gcpd vms" lists the nodes that have VMs`, hostlist.Sorted(unknown))
	case len(nodes) > 0:
		return nodes, skipped, nil
	case len(leaving) > 0:
		err = fmt.Errorf("it is too late for %.1000s: the VM is being deleted", hostlist.Sorted(leaving))
	default:
		err = fmt.Errorf(`there is no VM of this cluster for %.1000s; a node has one only while it is powered up`, hostlist.Sorted(skipped))
	}
	return nil, nil, fmt.Errorf("nothing was changed: %w", err)
}
