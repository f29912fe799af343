package slurmconf

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// TreeTopology is the name of the tree in the topology.yaml that Render makes.
const TreeTopology = "slurm-gcpd"

const rootSwitch = "gcpd_root"

// LiveTopology returns the value for "scontrol update topology=" that hangs a node of the set under
// its physical block and sub-block. Slurm shows the value as the node's Topology. It is empty if
// the block is not known; for slices, since the update would take a node out of its Slurm block;
// and for spread VMs, which Slurm would then pick for being close.
func LiveTopology(set *config.Nodeset, block, subBlock string) string {
	if block == "" || isSliced(set) || set.Placement != nil && set.Placement.Type == config.Spread {
		return ""
	}
	// Switches share one namespace, while a sub-block's id may recur in another block.
	return strings.Join([]string{
		TreeTopology, rootSwitch, "gcpd_block_" + digest(block), "gcpd_subblock_" + digest(block, subBlock),
	}, ":")
}

// isSliced reports whether a node's GPU or TPU slice follows from its index.
func isSliced(set *config.Nodeset) bool {
	return set.SliceSize > 1 || set.Placement != nil && set.Placement.GPUTopology != "" && !set.Placement.PerJob()
}

// digest makes any texts fit for a switch's name. It ends in a letter, as Slurm reads final digits
// as a number in a hostlist.
func digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:6]) + "x"
}
