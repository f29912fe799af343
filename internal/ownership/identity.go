// Package ownership says what in the cloud is this cluster's, and where to look
// for it. It makes no call and reads no clock.
//
// A cluster's name is in its config, which gets copied. So all that it makes also
// carries an identity, which follows from what Slurm says of itself. What lacks
// one is ours only if our records, one of our VMs or Slurm vouch for it.
package ownership

import (
	"crypto/sha256"
	"encoding/base32"
	"net/netip"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// IdentityOf returns the identity of the cluster with this ClusterName and first
// SlurmctldHost, or none without the former. A backup controller has the same
// two, and they are in neither our config nor our state directory.
//
// What is hashed can never change: every VM would become another cluster's.
func IdentityOf(clusterName, primary string) gce.Identity {
	if clusterName == "" {
		return ""
	}
	host, _, _ := strings.Cut(primary, ".")
	sum := sha256.Sum256([]byte(strings.ToLower(clusterName + "\n" + host)))
	return gce.Identity(strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:gce.IdentityLength]))
}

// Worker returns the index of the VM whose slurmd has registered as the node,
// among those with its name, or -1 if Slurm does not show that. recorded is the
// VM that our records have for the node, if any.
func Worker(cfg *config.Config, node slurm.Node, namesakes []instance.VM, recorded gce.Ref) int {
	if node.BootTime.IsZero() || node.Has(slurm.PoweredDown|slurm.PoweringUp) {
		return -1
	}
	// A node that has just been failed is neither off nor booting.
	answers := node.Base != slurm.Down && !node.Has(slurm.NotResponding|slurm.PoweringDown) && (node.Working() || !node.Has(slurm.PowerDownRequested))
	hasOther := func(vm instance.VM) bool {
		return recorded != gce.Ref{} && recorded != vm.Ref || slices.ContainsFunc(namesakes, func(other instance.VM) bool { return other.Ours && other.Ref != vm.Ref })
	}
	if i := slices.IndexFunc(namesakes, func(vm instance.VM) bool { return vm.Role.Node && vm.IP != "" && vm.IP == node.Addr }); i >= 0 {
		// Slurm has learnt any other address from the slurmd. A static one it has from the config.
		if _, static := cfg.AddressOf(node.Name); answers || !static && !hasOther(namesakes[i]) {
			return i
		}
		return -1
	}
	runs := func(vm instance.VM) bool { return vm.Role.Node && vm.Status == gce.Running }
	i := slices.IndexFunc(namesakes, runs)
	if !answers || i < 0 || slices.ContainsFunc(namesakes[i+1:], runs) || hasOther(namesakes[i]) || isElsewhere(node.Addr, namesakes[i].IP) {
		return -1
	}
	return i
}

// isElsewhere reports whether Slurm's address for a node rules out a VM that has
// another. A name does not. Nor does loopback if the VM is simulated there too.
func isElsewhere(nodeAddr, vmAddr string) bool {
	node, err := netip.ParseAddr(nodeAddr)
	vm, _ := netip.ParseAddr(vmAddr) // it may have none
	return err == nil && !node.IsUnspecified() && (!node.IsLoopback() || !vm.IsLoopback())
}

// Registered returns the nodes on which the records say that a slurmd has registered.
func Registered(records store.State) (nodes []string) {
	for name, n := range records.Nodes {
		if n.Boot != nil && n.Boot.Registered {
			nodes = append(nodes, name)
		}
	}
	return nodes
}

// Denies reports whether Slurm knows nothing of the boot of any of these nodes.
// That is how records without an identity show that they are another cluster's.
func Denies(nodes map[string]slurm.Node, registered []string) bool {
	return len(registered) > 0 && !slices.ContainsFunc(registered, func(name string) bool {
		node, known := nodes[name]
		return known && (!node.BootTime.IsZero() || !node.Has(slurm.PoweredDown|slurm.PoweringUp))
	})
}
