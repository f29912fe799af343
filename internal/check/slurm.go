package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Slurm is what a check reads of the running controller.
type Slurm interface {
	Version(ctx context.Context) (slurm.Version, error)
	Settings(ctx context.Context) (slurm.Settings, error)
	Nodes(ctx context.Context) (slurm.NodeTable, error)
}

const (
	regenerate = `run "slurm-gcpd apply"`
	// shortestBoot is about what a VM needs to be created, boot and start slurmd.
	shortestBoot = 2 * time.Minute
)

type slurmView struct {
	findings
	slurm.Settings
	table slurm.NodeTable
	err   error
}

func readSlurm(ctx context.Context, controller Slurm) (v slurmView) {
	installed, _ := controller.Version(ctx) // the next read fails too
	if v.Settings, v.err = controller.Settings(ctx); v.err != nil {
		v.Version = installed
		return v
	}
	if v.table, v.err = controller.Nodes(ctx); errors.Is(v.err, slurm.ErrNoNodes) {
		v.err = nil // each nodeset will say so
	}
	return v
}

func (v *slurmView) check(cfg *config.Config, machines map[string][]*hardware) findings {
	if v.err != nil {
		v.fail("Slurm", "cannot be read: "+v.err.Error(), "start slurmctld, or correct slurm.conf and slurm.bin_dir in the config, or use --offline")
		return v.findings
	}
	v.findings = checkHost(cfg, v.Settings)
	v.jobAge(cfg)
	if v.powerSaving(); v.Files == slurm.FilesDiffer {
		v.warn("slurmctld", "has not read slurm.conf, or a file that it includes, since that was changed", regenerate)
	}
	if !v.Version.AtLeast(23, 2) && !has(v.PrivateData, "cloud") {
		v.fail("PrivateData", "lacks cloud, so Slurm "+v.Version.String()+" hides powered-down nodes, and they cannot be checked", regenerate)
		return v.findings
	}
	spared := v.spared(cfg)
	for _, set := range cfg.Nodesets {
		v.nodeset(cfg, set, machines[set.Name], spared)
	}
	return v.findings
}

func has(list []string, item string) bool {
	return slices.ContainsFunc(list, func(have string) bool { return strings.EqualFold(have, item) })
}

func (v *slurmView) powerSaving() {
	applyOr := func(fix string) string { return `run "slurm-gcpd apply"; if the value is your own, ` + fix }
	if v.ResumeRate != 0 {
		v.warn("ResumeRate", fmt.Sprintf("is %d nodes a minute, which splits a job's nodes over several calls", v.ResumeRate), applyOr("set ResumeRate=0"))
	}
	if v.SuspendRate != 0 {
		v.warn("SuspendRate", fmt.Sprintf("is %d nodes a minute, so idle VMs wait their turn and are billed", v.SuspendRate), applyOr("set SuspendRate=0"))
	}
	if v.SuspendTimeout < time.Minute {
		v.warn("SuspendTimeout", fmt.Sprintf("is %v, so a job can get a node whose VM is still being deleted", v.SuspendTimeout),
			applyOr("set SuspendTimeout=300; the daemon ends the wait as soon as the VM is gone"))
	}
	if has(v.SlurmctldParameters, "idle_on_node_suspend") {
		v.warn("SlurmctldParameters", "idle_on_node_suspend clears an administrator's DRAIN or DOWN when the node is suspended",
			"remove it; the daemon returns the nodes that it set DOWN")
	}
	if !v.Version.AtLeast(23, 11) && !has(v.SlurmctldParameters, "cloud_reg_addrs") && !has(v.SlurmctldParameters, "cloud_dns") {
		v.warn("SlurmctldParameters", "has neither cloud_reg_addrs nor cloud_dns, so Slurm may keep the address of a node's earlier VM", regenerate)
	}
	if len(v.SuspendExcStates) > 0 {
		v.warn("SuspendExcStates", "keeps the VMs of nodes that are "+strings.Join(v.SuspendExcStates, " or ")+" running and billed",
			"remove it; without idle_on_node_suspend those states survive a suspend")
	}
}

// spared returns the nodes and NodeSets that SuspendExcNodes always covers.
func (v *slurmView) spared(cfg *config.Config) map[string]bool {
	names, err := hostlist.Expand(v.AlwaysSpared())
	if err != nil {
		v.warn("SuspendExcNodes", err.Error(), "write it as a list of nodes")
	}
	spared := map[string]bool{}
	for _, name := range names {
		spared[name] = true
		if set := cfg.Nodeset(name); set != nil {
			for _, node := range set.Nodes {
				spared[node] = true
			}
		}
	}
	return spared
}

// nodeFault is a finding that holds for some of a nodeset's nodes.
type nodeFault struct {
	severity     Severity
	problem, fix string
}

func (v *slurmView) nodeset(cfg *config.Config, set *config.Nodeset, rungs []*hardware, spared map[string]bool) {
	var order []nodeFault
	affected := map[nodeFault][]string{}
	for i, name := range set.Nodes {
		own := v.node(set, i, rungs[0], spared[name])
		for _, fault := range slices.Concat(own, v.address(set, i), v.sharing(set, name), v.together(cfg, set, name, spared[name]), smallRungs(v.table.Nodes[name], rungs)) {
			if affected[fault] == nil {
				order = append(order, fault)
			}
			affected[fault] = append(affected[fault], name)
		}
	}
	for _, fault := range order {
		nodes := hostlist.Compress(affected[fault])
		if len(nodes) > 200 {
			nodes = fmt.Sprintf("%s and %d more", affected[fault][0], len(affected[fault])-1)
		}
		v.findings = append(v.findings, Finding{fault.severity, "nodeset " + set.Name, nodes + ": " + fault.problem, fault.fix})
	}
}

// address compares a node's NodeAddr with its static address.
func (v *slurmView) address(set *config.Nodeset, index int) []nodeFault {
	node := v.table.Nodes[set.Nodes[index]]
	static, ok := set.Address(index)
	switch {
	case !ok || !isOtherAddress(node.Addr, static) || slurm.IsNowhere(node.Addr):
		return nil
	case node.Has(slurm.PoweredDown):
		return []nodeFault{{Error, "NodeAddr in Slurm contradicts static_ips", "remove NodeAddr from the NodeName line, and restart slurmctld"}}
	}
	return []nodeFault{{Warning, "up on another address than static_ips gives", `"slurm-gcpd replace" moves a node to its address`}}
}

func (v *slurmView) node(set *config.Nodeset, index int, vm *hardware, spared bool) (faults []nodeFault) {
	name, alwaysOn := set.Nodes[index], index < set.MinNodes
	add := func(severity Severity, problem, fix string) {
		faults = append(faults, nodeFault{severity, problem, fix})
	}
	node, defined := v.table.Nodes[name]
	if !defined && slices.Contains(v.table.Unreadable, name) {
		add(Warning, "Slurm's line for the node could not be read", `look for odd text in "scontrol show node"`)
		return faults
	}
	if !defined {
		add(Error, "not defined in Slurm", regenerate)
		return faults
	}
	if !node.Has(slurm.Cloud) {
		add(Error, "not CLOUD in Slurm", "put State=CLOUD on the NodeName line, and restart slurmctld")
	}
	if !node.InAPartition() {
		add(Warning, "in no partition, so no job can run there", "add a [partition.NAME] section, or a PartitionName line")
	}
	if timeout := v.ResumeTimeoutFor(node.Partitions); timeout < shortestBoot {
		add(Warning, fmt.Sprintf("ResumeTimeout is %v, which a VM may need just to boot", timeout), "set ResumeTimeout=300 or more")
	}
	if suspends := v.SuspendTimeFor(node.Partitions) < slurm.Infinite; alwaysOn && suspends && !spared {
		add(Error, "in min_nodes but not in SuspendExcNodes, so Slurm will keep powering them down", regenerate)
	} else if suspends && !spared && set.TimedByDaemon() && set.SliceSize < 2 {
		add(Error, "not in SuspendExcNodes, so spare_nodes and the nodeset's own suspend_time do not hold", regenerate)
	} else if !alwaysOn && !suspends && set.SuspendTime == 0 {
		add(Error, "SuspendTime is not finite, or SuspendExcParts names their partition, so idle VMs are never deleted", regenerate+", which shows any line that needs an edit")
	}
	if vm == nil {
		return faults
	}
	const resize = "correct node_conf or the NodeName line, or else " + regenerate
	if node.CPUs > vm.CPUs {
		add(Error, fmt.Sprintf("Slurm expects %d CPUs and the VM has %d, so it will be drained", node.CPUs, vm.CPUs), resize)
	}
	if node.RealMemory > vm.kind.MemoryMB {
		add(Error, fmt.Sprintf("Slurm expects %d MB and the VM has %d", node.RealMemory, vm.kind.MemoryMB), resize)
	} else if node.RealMemory > vm.RealMemory {
		add(Warning, fmt.Sprintf("Slurm expects %d MB and the VM's kernel leaves about %d", node.RealMemory, vm.RealMemory), resize)
	}
	return faults
}
