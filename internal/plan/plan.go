// Package plan says what a config would change in the cloud and in Slurm, and
// why. It only reads, and leaves what becomes of a VM to the daemon's own planner.
package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// Plan is what a config would change.
type Plan struct {
	Changes []Change   `json:"changes"`
	Notes   []Note     `json:"notes"`
	Slurm   SlurmFiles `json:"slurm"`
	Daemon  Daemon     `json:"daemon"`
	Cost    Cost       `json:"cost"`
}

// Action is what a change does.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update" // in place
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Kind is what a change counts.
type Kind string

// The kinds.
const (
	Node      Kind = "node"
	Partition Kind = "partition"
	VM        Kind = "VM"
	Address   Kind = "address"
)

// Change is one thing done to a nodeset or a partition, or to VMs or addresses that are alike.
type Change struct {
	Action Action `json:"action"`
	Target string `json:"target"` // nodeset.NAME, partition.NAME, a hostlist of VMs, or ranges of addresses
	Why    string `json:"why"`

	Kind   Kind          `json:"kind"`
	Count  int           `json:"count"`
	Table  string        `json:"table,omitempty"` // the nodeset or group of VMs and addresses
	Values []Value       `json:"values,omitempty"`
	Jobs   []slurm.JobID `json:"waits_for_jobs,omitempty"`
	Budget int           `json:"max_unavailable,omitempty"`
}

// Value is a setting before and after. An empty one is unset.
type Value = gce.Difference

// Note is something that stays as it is, though one might expect otherwise.
type Note struct {
	Target string `json:"target,omitempty"`
	Text   string `json:"text"`
}

// SlurmFiles is what Slurm needs to agree with the config.
type SlurmFiles struct {
	Regenerate bool     `json:"regenerate"`
	Files      []string `json:"files,omitempty"` // those that would change
	Restart    bool     `json:"restart"`
	Advice     string   `json:"advice,omitempty"`
	// Findings are what only an edit of the site's own lines can fix, or nothing can.
	Findings []slurmconf.Finding `json:"findings,omitempty"`
	Waits    slurmconf.Waits     `json:"waits,omitzero"`
}

// A why begins with whose doing the change is.
const (
	whyEdit     = "your edit"
	whyTrigger  = "replace_trigger changed"
	whyTemplate = "the template changed"
	whyByHand   = "someone changed the VM by hand"
)

type planner struct {
	Plan
	cfg       *config.Config
	cloud     *gce.Client
	catalog   *catalog.Catalog
	state     *reconcile.Cluster
	inventory *inventory.Inventory
	cluster   *inventory.Cluster
	queued    map[string]bool // nodes whose VMs have been ordered
	deleted   map[string]bool // and those whose VMs the plan deletes
}

// Make compares a config with the cloud and Slurm. It fails unless it can read
// both whole, and on a config that the daemon would refuse to reload.
func Make(ctx context.Context, cfg *config.Config, cloud *gce.Client, controller *slurm.Client) (*Plan, error) {
	p := &planner{Plan: Plan{Changes: []Change{}, Notes: []Note{}}, cfg: cfg, cloud: cloud, deleted: map[string]bool{}}
	var err error
	if p.inventory, err = inventory.Take(ctx, cfg, cloud, controller); err == nil {
		err = p.readCatalog(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot plan without reading the cloud whole: %w", err)
	}
	if p.cluster = p.inventory.Cluster; p.cluster == nil {
		return nil, fmt.Errorf("cannot plan without reading Slurm whole: %w", p.inventory.SlurmErr)
	}
	actions := p.preview()
	p.queues()
	if err := upkeep.AddressConflicts(nil, cfg, slices.Values(p.inventory.VMs)); err != nil {
		return nil, err
	}
	files, err := readFiles(ctx, cfg, cloud, controller)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether Slurm's files need regenerating: %w", err)
	}

	p.Slurm = files.needs(p.nodesets(files) || files.resized(cfg, p.cluster))
	p.partitions(files)
	w, nodes := p.state.World(), p.nodes()
	if err := p.checkMembers(ctx, w, nodes); err != nil {
		return nil, err
	}
	if err := p.vms(ctx, w, nodes, actions); err != nil {
		return nil, fmt.Errorf("cannot plan without reading the cloud whole: %w", err)
	}
	p.spares()
	p.addresses()
	p.leftovers()
	p.cost(ctx)
	for _, text := range p.inventory.Notes {
		p.Notes = append(p.Notes, Note{Text: text})
	}
	return &p.Plan, nil
}

func (p *planner) add(c Change) { p.Changes = append(p.Changes, c) }

// changed drops the values that stay the same.
func changed(values ...Value) []Value {
	return slices.DeleteFunc(values, func(v Value) bool { return v.Old == v.New })
}
