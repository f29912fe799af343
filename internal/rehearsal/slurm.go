package rehearsal

import (
	"context"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// startSlurm gives the simulated Slurm the config's nodes, at the sizes that cloud.conf would have.
func (c *Cluster) startSlurm(ctx context.Context) error {
	cfg, conf := c.Config, c.opts.Slurm
	cloud, err := gce.New(ctx, cfg.Compute, gce.Options{})
	if err != nil {
		return err
	}
	defer cloud.Close()
	hardware, err := slurmconf.Survey(ctx, cloud, cfg)
	if err != nil {
		return err
	}
	conf.ClusterName, conf.Partitions = cfg.Cluster, partitionsOf(cfg)
	conf.ResumeTimeout, conf.SuspendTimeout, conf.SuspendTime = cfg.Slurm.ResumeTimeout, cfg.Slurm.SuspendTimeout, cfg.Slurm.SuspendTime
	conf.OnHook = func(call slurmsim.Hook) { c.report(c.runHook(ctx, call)) }
	var keptOn []string
	c.sizes = map[string]slurm.Size{}
	for _, set := range cfg.Nodesets {
		size := slurmconf.SizeOf(set, hardware[set.Name])
		c.sizes[set.Name], conf.Nodes = size, append(conf.Nodes, slurmsim.NodeSpec{Names: hostlist.Sorted(set.Nodes), CPUs: size.CPUs, RealMemory: size.Memory, Gres: size.Gres})
		if keptOn = append(keptOn, set.Nodes[:set.MinNodes]...); set.TimedByDaemon() {
			keptOn = append(keptOn, set.Nodes[set.MinNodes:]...)
		}
	}
	conf.SuspendExcNodes = hostlist.Sorted(keptOn)
	if c.Slurm, err = slurmsim.New(conf); err != nil {
		return err
	}
	c.onClose(func() error {
		c.Slurm.Close()
		return nil
	})
	return nil
}

// partitions are the config's. A nodeset that is in none, since slurm.conf has the site's own, gets one of its name.
func partitions(cfg *config.Config) []*config.Partition {
	all := slices.Clone(cfg.Partitions)
	for _, name := range cfg.Unpartitioned() {
		p := &config.Partition{Name: name, Nodesets: []string{name}, Exclusive: cfg.Nodeset(name).PerJobKey() != ""}
		if cfg.Partition(name) != nil {
			p.Name += "-nodes"
		}
		all = append(all, p)
	}
	return all
}

func partitionsOf(cfg *config.Config) (list []slurm.Partition) {
	for _, p := range partitions(cfg) {
		partition := slurm.Partition{
			Name: p.Name, Default: p.Default, Exclusive: p.Exclusive, PowerDownOnIdle: p.Exclusive, ResumeTimeout: new(cfg.ResumeTimeoutOf(p.Nodesets, cfg.Slurm.ResumeTimeout)),
		}
		var nodes []string
		for _, name := range p.Nodesets {
			set := cfg.Nodeset(name)
			nodes = append(nodes, set.Nodes...)
			partition.Exclusive, partition.PowerDownOnIdle = partition.Exclusive || set.SliceSize > 0, partition.PowerDownOnIdle && set.SliceSize <= 1
		}
		partition.Nodes = hostlist.Sorted(nodes)
		list = append(list, partition)
	}
	return list
}
