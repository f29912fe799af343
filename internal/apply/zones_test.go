package apply

import (
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const nodesets = `
cluster = "c"
project = "my-project"
region = "us-central1"
[nodeset.n]
instance_template = "t"
max_nodes = 9
[nodeset.other]
instance_template = "t"
max_nodes = 9
[nodeset.spread]
instance_template = "t"
max_nodes = 9
spread_over_zones = true
[nodeset.a]
instance_template = "t"
max_nodes = 9
zones = ["us-central1-a"]
[nodeset.bc]
instance_template = "t"
max_nodes = 9
zones = ["us-central1-b", "us-central1-c"]
[nodeset.west]
instance_template = "t"
max_nodes = 9
region = "us-west1"
`

func TestWhichJobsAreAcrossZones(t *testing.T) {
	cfg, err := config.Parse("c.toml", []byte(nodesets))
	if err != nil {
		t.Fatal(err)
	}
	const inA, alsoInA, inB, twinInB, either, unborn, alsoUnborn = "c-n-0", "c-n-1", "c-n-2", "c-n-3", "c-n-4", "c-n-5", "c-n-6"
	found := &inventory.Inventory{Working: map[gce.Ref]bool{{Zone: "us-central1-a", Name: twinInB}: true}}
	for name, zones := range map[string]string{inA: "a", alsoInA: "a", inB: "b", twinInB: "a b", either: "a b", "c-spread-0": "a", "c-bc-0": "a", "c-bc-1": "b", "c-other-1": "ai1a", "c-west-0": "a"} {
		for zone := range strings.FieldsSeq(zones) {
			found.VMs = append(found.VMs, instance.VM{Ref: gce.Ref{Zone: "us-central1-" + zone, Name: name}})
		}
	}
	zones := zonesOf(map[string]slurm.Node{"own0": {}, "own1": {}}, found)
	job := func(state slurm.JobState, nodes ...string) []slurm.Job {
		return []slurm.Job{{ID: 1, State: state, Nodes: nodes}}
	}
	runs := func(nodes ...string) []slurm.Job { return job(slurm.Running, nodes...) }
	boots := func(nodes ...string) []slurm.Job { return job(slurm.Configuring, nodes...) }
	whole := func(first, second []slurm.Job) []slurm.Job {
		second[0].ID = 2
		a, b := first[0], second[0]
		a.Parts, b.Parts = second, first
		return []slurm.Job{b, a}
	}
	for name, c := range map[string]struct {
		jobs []slurm.Job
		want []slurm.JobID
	}{
		"one zone":                          {runs(inA, alsoInA), nil},
		"two zones":                         {runs(inA, inB), []slurm.JobID{1}},
		"the site's own nodes":              {runs("own0", "own1"), nil},
		"one of those and a VM":             {runs("own0", inA), []slurm.JobID{1}},
		"a job that ends":                   {job(slurm.JobCompleting, inA, inB), nil},
		"parts in one zone":                 {whole(runs(inA), runs(alsoInA)), nil},
		"parts in two zones":                {whole(runs(inA), runs(inB)), []slurm.JobID{1}},
		"a duplicate in the other's zone":   {runs(twinInB, inB), []slurm.JobID{1}},
		"a duplicate elsewhere":             {runs(twinInB, inA), nil},
		"two VMs, of which either may run":  {runs(either, inB), []slurm.JobID{1}},
		"that node alone":                   {runs(either), nil},
		"a VM to come beside another":       {boots(inA, unborn), nil},
		"all to come in one nodeset":        {boots(unborn, alsoUnborn), nil},
		"one to come in another nodeset":    {boots(inA, "c-other-0"), []slurm.JobID{1}},
		"one to come in any zone":           {boots("c-spread-0", "c-spread-1"), []slurm.JobID{1}},
		"one to come beside the site's own": {boots("own0", unborn), []slurm.JobID{1}},
		"one ordered for any older zones":   {boots(inA, "c-a-0"), []slurm.JobID{1}},
		"one to come that cannot join":      {boots(inB, "c-a-0"), []slurm.JobID{1}},
		"one to come in an allowed zone":    {boots("c-bc-1", "c-bc-2"), nil},
		"the others' zone is not allowed":   {boots("c-bc-0", "c-bc-2"), []slurm.JobID{1}},
		"the others are in an AI zone":      {boots("c-other-1", "c-other-0"), []slurm.JobID{1}},
		"the others are in the old region":  {boots("c-west-0", "c-west-1"), []slurm.JobID{1}},
		"a part to come":                    {whole(runs(inA), boots(unborn)), []slurm.JobID{2}},
	} {
		var got []slurm.JobID
		for _, job := range spanning(cfg, c.jobs, zones) {
			got = append(got, job.ID)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestHowLongAJobAcrossZonesIsAwaited(t *testing.T) {
	for _, c := range []struct {
		before, now slurm.JobState
		held        []string
		remains     bool
	}{
		{slurm.Running, slurm.Running, []string{"n"}, true},
		{slurm.Running, slurm.Suspended, []string{"n"}, true},
		{slurm.Running, slurm.Pending, nil, false},
		{slurm.Configuring, slurm.Configuring, []string{"n"}, true},
		{slurm.Configuring, slurm.Running, []string{"n"}, false},
	} {
		now := []slurm.Needs{{ID: 7, State: c.now, Held: c.held}, {ID: 8, State: slurm.Running, Held: []string{"other"}}}
		if got := (acrossZones{{ID: 7, State: c.before}}).remain(now); got != c.remains {
			t.Errorf("from %s to %s it remains: %t", c.before, c.now, got)
		}
	}
}
