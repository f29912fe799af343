package inventory

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Answer is one read of Slurm.
type Answer struct {
	Views      []fleet.View // one for each name
	Unreadable []string
	Began      time.Time
}

// Ask reads some nodes. It sorts the answer out too: for a large cluster that would hold the loop up.
func Ask(ctx context.Context, client *slurm.Client, names []string, withJobs bool) (Answer, error) {
	answer := Answer{Views: make([]fleet.View, len(names)), Began: time.Now()}
	views := make(map[string]*fleet.View, len(names))
	for i, name := range names {
		answer.Views[i].JobsRead, views[name] = withJobs, &answer.Views[i]
	}
	var reads errgroup.Group
	reads.Go(func() error {
		table, err := client.SomeNodes(ctx, func(name []byte) bool { return views[string(name)] != nil })
		for name, state := range table.Nodes {
			views[name].Node, views[name].Known = state, true
		}
		answer.Unreadable = table.Unreadable
		return err
	})
	if withJobs {
		reads.Go(func() error {
			byNode, err := JobsByNode(ctx, client)
			for name, jobs := range byNode {
				if view := views[name]; view != nil {
					view.Jobs = jobs
				}
			}
			return err
		})
	}
	err := reads.Wait()
	return answer, err
}

// JobsByNode returns the jobs that hold each node.
func JobsByNode(ctx context.Context, client *slurm.Client) (map[string][]slurm.Job, error) {
	jobs, err := client.Jobs(ctx)
	byNode := map[string][]slurm.Job{}
	for _, job := range jobs {
		for _, name := range job.Nodes {
			byNode[name] = append(byNode[name], job)
		}
	}
	return byNode, err
}
