package apply

import (
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestWhichJobsAreAcrossZones(t *testing.T) {
	found := &inventory.Inventory{Working: map[gce.Ref]bool{{Zone: "a", Name: "twin"}: true}}
	for name, zones := range map[string]string{"a0": "a", "a1": "a", "b0": "b", "twin": "a b", "unsure": "a b"} {
		for zone := range strings.FieldsSeq(zones) {
			found.VMs = append(found.VMs, instance.VM{Ref: gce.Ref{Zone: zone, Name: name}})
		}
	}
	zones := zonesOf(map[string]slurm.Node{"own0": {}, "own1": {}}, found)
	on := func(id slurm.JobID, nodes ...string) slurm.Job {
		return slurm.Job{ID: id, State: slurm.Running, Nodes: nodes}
	}
	whole := func(first, second slurm.Job) []slurm.Job {
		a, b := first, second
		a.Parts, b.Parts = []slurm.Job{second}, []slurm.Job{first}
		return []slurm.Job{b, a}
	}
	for name, c := range map[string]struct {
		jobs []slurm.Job
		want acrossZones
	}{
		"one zone":                         {[]slurm.Job{on(1, "a0", "a1")}, nil},
		"two zones":                        {[]slurm.Job{on(1, "a0", "b0")}, acrossZones{"1"}},
		"a job in each":                    {[]slurm.Job{on(1, "a0"), on(2, "b0")}, nil},
		"the site's own nodes":             {[]slurm.Job{on(1, "own0", "own1")}, nil},
		"one of those and a VM":            {[]slurm.Job{on(1, "own0", "a0")}, acrossZones{"1"}},
		"a node that has no VM yet":        {[]slurm.Job{on(1, "a0", "unborn")}, nil},
		"a job that ends":                  {[]slurm.Job{{ID: 1, State: slurm.JobCompleting, Nodes: []string{"a0", "b0"}}}, nil},
		"parts in one zone":                {whole(on(1, "a0"), on(2, "a1")), nil},
		"parts in two zones":               {whole(on(1, "a0"), on(2, "b0")), acrossZones{"1"}},
		"a duplicate in the other's zone":  {[]slurm.Job{on(1, "twin", "b0")}, acrossZones{"1"}},
		"a duplicate elsewhere":            {[]slurm.Job{on(1, "twin", "a0")}, nil},
		"two VMs, of which either may run": {[]slurm.Job{on(1, "unsure", "b0")}, acrossZones{"1"}},
		"that node alone":                  {[]slurm.Job{on(1, "unsure")}, nil},
	} {
		if got := spanning(c.jobs, zones); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}
