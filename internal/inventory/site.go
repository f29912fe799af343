package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Site is what Slurm says of itself.
type Site struct {
	Identity gce.Identity
	User     string // SlurmUser, as whom the daemon runs
}

// ReadSite asks the controller, and failing that reads the slurm.conf that it would start from.
func ReadSite(ctx context.Context, cfg *config.Config, controller *slurm.Client) (Site, error) {
	settings, unanswered := controller.Settings(ctx)
	if unanswered == nil {
		return Site{ownership.IdentityOf(settings.ClusterName, settings.Primary), settings.SlurmUser}, nil
	}
	path, err := slurm.FindConf(cfg.Slurm.Conf)
	var conf *slurmconf.Site
	if err == nil {
		conf, err = slurmconf.Read(path)
	}
	if err != nil {
		return Site{}, errors.Join(unanswered, err)
	}
	name, _ := conf.Value("ClusterName")
	user, _ := conf.Value("SlurmUser")
	return Site{ownership.IdentityOf(name, primaryIn(conf)), cmp.Or(user, "root")}, nil
}

func primaryIn(conf *slurmconf.Site) string {
	host, _ := conf.Value("ControlMachine") // the older key
	for _, line := range conf.Lines {
		if first := line.Settings[0]; strings.EqualFold(first.Key, "SlurmctldHost") {
			host = first.Value
			break
		}
	}
	host, _, _ = strings.Cut(host, "(")
	host, _, _ = strings.Cut(host, ",")
	return host
}

// Cluster is Slurm's nodes, and the jobs that hold each.
type Cluster struct {
	Nodes map[string]slurm.Node
	Jobs  map[string][]slurm.Job
}

// ReadCluster reads Slurm whole: a node whose line cannot be read is an error.
func ReadCluster(ctx context.Context, controller *slurm.Client) (*Cluster, error) {
	table, err := controller.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	if bad := table.Unreadable; len(bad) > 0 {
		return nil, fmt.Errorf(`%d lines of "scontrol show nodes" cannot be read, such as %q`, len(bad), bad[0])
	}
	jobs, err := JobsByNode(ctx, controller)
	if err != nil {
		return nil, err
	}
	return &Cluster{Nodes: table.Nodes, Jobs: jobs}, nil
}

// View returns what Slurm says of one node.
func (c *Cluster) View(name string) *fleet.View {
	node, known := c.Nodes[name]
	return &fleet.View{Node: node, Known: known, JobsRead: true, Jobs: c.Jobs[name]}
}

// JobsOn returns the jobs that hold any of the nodes, in order.
func (c *Cluster) JobsOn(nodes []string) []slurm.JobID {
	var ids []slurm.JobID
	for _, node := range nodes {
		for _, job := range c.Jobs[node] {
			ids = append(ids, job.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
