package instance

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const site = `cluster = "hpc"
project = "p"
region = "us-central1"
compute.endpoint = "http://127.0.0.1:1"
[instances.login]
instance_template = "t"
[nodeset.a]
instance_template = "t"
max_nodes = 2
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load returns a config and its template, as read from a simulated cloud.
func load(t *testing.T, text string, change func(*gcesim.Template)) (*config.Config, *gce.Template) {
	t.Helper()
	cfg, err := config.Parse("c.toml", []byte(text))
	must(t, err)
	cloud := gcesim.New(gcesim.Options{})
	defer cloud.Close()
	cloud.AddRegion("p", "us-central1")
	must(t, cloud.AddSubnet(gcesim.Subnet{Project: "p", Region: "us-central1", Name: "hpc", CIDR: "10.0.0.0/24"}))
	template := gcesim.Template{
		Project: "p", Name: cfg.Nodesets[0].Template.Name, NICs: []gcesim.NIC{{Subnet: "hpc"}}, Tags: []string{"a", "b"},
		Labels: map[string]string{"os": "rocky"}, Metadata: map[string]string{"startup-script": "boot"},
	}
	if change != nil {
		change(&template)
	}
	cloud.AddTemplate(template)
	client, err := gce.New(t.Context(), cfg.Compute, gce.Options{Transport: cloud.Transport()})
	must(t, err)
	read, err := client.Template(t.Context(), cfg.Nodesets[0].Template)
	must(t, err)
	return cfg, read
}

func specOf(t *testing.T, text string, change func(*gcesim.Template)) (*config.Config, *Spec) {
	t.Helper()
	cfg, template := load(t, text, change)
	return cfg, ForNodeset(cfg, cfg.Nodesets[0], template)
}

// Running VMs carry these values. If one changes, an upgrade replaces whole clusters.
func TestFingerprintsArePinned(t *testing.T) {
	const base Fingerprint = "v1-e3b0c44298-437d374b8412debc-983f5058ae"
	for name, c := range map[string]struct {
		config   string
		template func(*gcesim.Template)
		want     Fingerprint
		cause    Cause
	}{
		"base":     {site, nil, base, ""},
		"labels":   {site + "labels.team = 'ml'", func(t *gcesim.Template) { t.Labels = nil }, base, ""},
		"count":    {strings.Replace(site, "= 2", "= 100\nmin_nodes = 3", 1), nil, base, ""},
		"zones":    {site + "zones = 'us-central1-b'", nil, base, ""},
		"replace":  {site + "replace = { when = 'changed', max_unavailable = 2 }", nil, base, ""},
		"slurm":    {site + "features = 'x'\nweight = 3\nnode_conf.CoreSpecCount = 1", nil, base, ""},
		"link":     {strings.ReplaceAll(site, `"t"`, `"https://www.googleapis.com/compute/v1/projects/p/global/instanceTemplates/t"`), nil, base, ""},
		"defaults": {site + "machine_type = 'n2-standard-2'\nprovisioning = 'standard'\nreplace_trigger = ''\nadditional_networks = []", nil, base, ""},
		"order":    {site, func(t *gcesim.Template) { t.Tags = []string{"b", "a"} }, base, ""},
		"repeats":  {site + "subnetwork = 'hpc'\naccess_config = []\nmetadata.startup-script = 'boot'", nil, "v1-e3b0c44298-437d374b8412debc-19125cc63d", ""},
		"renamed":  {strings.ReplaceAll(site, `"t"`, `"same-contents"`), nil, "v1-e3b0c44298-437d374b8412debc-399f09c5fd", ""},

		"trigger":        {site + "replace_trigger = '2026-12'", nil, "v1-d2c83ca06a-437d374b8412debc-983f5058ae", CauseTrigger},
		"machine":        {site + "machine_type = 'n2-highmem-4'", nil, "v1-e3b0c44298-ba2fbae5b4377244-e4018355d4", CauseEdit},
		"z3":             {site + "machine_type = 'z3-highmem-88'", nil, "v1-e3b0c44298-831b3c85dd9e9397-fac5f06511", CauseEdit},
		"g2":             {site + "machine_type = 'g2-standard-4'", nil, "v1-e3b0c44298-493a164a2544c080-063304ae3d", CauseEdit},
		"spot":           {site + "provisioning = 'spot'", nil, "v1-e3b0c44298-65f1c21f41432fc8-43aa6cf221", CauseEdit},
		"metadata":       {site + "metadata = { a = '1', b = '2' }", nil, "v1-e3b0c44298-9518416ce93e8f2e-210fe0cd14", CauseEdit},
		"reordered":      {site + "metadata = { b = '2', a = '1' }", nil, "v1-e3b0c44298-9518416ce93e8f2e-210fe0cd14", CauseEdit},
		"subnetwork":     {site + "subnetwork = 'other'", nil, "v1-e3b0c44298-443ecab8196a92f8-691487ae09", CauseEdit},
		"external":       {site + "access_config = {}", nil, "v1-e3b0c44298-d1cf9b9acda19b5c-91abe7899d", CauseEdit},
		"interface":      {site + "additional_networks = { subnetwork = 'other' }", nil, "v1-e3b0c44298-7a3ddb72f5ace06c-b6c26c420d", CauseEdit},
		"address":        {site + "static_ips = '10.0.0.5-6'", nil, "v1-e3b0c44298-4e40e9239c4d59b3-bbd7423330", CauseEdit},
		"more-addresses": {site + "static_ips = '10.0.0.5, 10.0.0.7-9'\nreserve_ips = true", nil, "v1-e3b0c44298-4e40e9239c4d59b3-bbd7423330", CauseEdit},
		"moved":          {site + "static_ips = '10.0.0.6-7'", nil, "v1-e3b0c44298-38e1c894580ca135-140d57e764", CauseEdit},
		"image":          {site, func(t *gcesim.Template) { t.Disks = []gcesim.Disk{{Image: "projects/p/global/images/new"}} }, "v1-e3b0c44298-247f577d55bbc363-983f5058ae", CauseTemplate},
		"script":         {site, func(t *gcesim.Template) { t.Metadata["startup-script"] = "new" }, "v1-e3b0c44298-04450b170d956e01-983f5058ae", CauseTemplate},
	} {
		_, spec := specOf(t, c.config, c.template)
		got := spec.FingerprintOf(0)
		if got != c.want || spec.LabelsOf(0)[SpecLabel] != string(got) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		for when, counts := range map[config.ReplaceWhen]bool{config.WhenChanged: c.cause != "", config.WhenTrigger: c.cause == CauseTrigger, config.WhenNever: false} {
			if cause, stale := base.Stale(got, when); stale != counts || (stale && cause != c.cause) {
				t.Errorf("%s, when %s: got %q, %v", name, when, cause, stale)
			}
		}
	}
}

func TestAFingerprintThatSaysNothingIsNeverStale(t *testing.T) {
	const want = "v1-0000000000-0000000000000000-0000000000"
	for _, have := range []Fingerprint{"", "junk", "v1-a-b-c", "v2-1111111111-1111111111111111-1111111111", "v1-111111111x-1111111111111111-1111111111"} {
		if _, stale := have.Stale(want, config.WhenChanged); stale {
			t.Errorf("%q is stale", have)
		}
	}
}

func read(cfg *config.Config, name string, labels map[string]string) VM {
	return Read(cfg, gce.Instance{Ref: gce.Ref{Name: name}, Labels: labels}).Claimed()
}

func TestMarksSayWhatAVMIs(t *testing.T) {
	cfg, template := load(t, site, func(t *gcesim.Template) {
		t.Labels = map[string]string{NodesetLabel: "x", GroupLabel: "y", HoldLabel: "true"}
	})
	node, login := ForNodeset(cfg, cfg.Nodesets[0], template).LabelsOf(0), ForGroup(cfg, cfg.Groups[0], template).LabelsOf(0)
	for _, c := range []struct {
		name    string
		labels  map[string]string
		without string
		ours    bool
		group   string
	}{
		{"hpc-a-0", node, "", true, ""},
		{"hpc-a-0", node, SpecLabel, true, ""},
		{"dropped", node, "", true, ""},
		{"dynamic", node, SpecLabel, false, ""},
		{"hpc-login-001", login, "", false, "login"},
		{"hpc-login-001", login, SpecLabel, false, "login"},
		{"hpc-login-001", login, RoleLabel, false, "login"},
		{"dropped-001", login, "", false, "login"},
		{"theirs-001", login, SpecLabel, false, ""},
	} {
		labels := maps.Clone(c.labels)
		delete(labels, c.without)
		if vm := read(cfg, c.name, labels); vm.Ours != c.ours || vm.Group != c.group || vm.Held || (vm.Group != "" && vm.Nodeset != "") {
			t.Errorf("%s without %q: got %+v", c.name, c.without, vm)
		}
	}
}

func manyLabels(n int) (keys string) {
	for i := range n {
		keys += fmt.Sprintf("labels.l%d = 1\n", i)
	}
	return keys
}

func TestRelabel(t *testing.T) {
	const team = "labels.team = 'ml'\n"
	for name, c := range map[string]struct {
		before, after string
		meddle        map[string]string // an empty value removes
		want          map[string]string // without our receipt
		byHand        bool
	}{
		"nothing":            {team, team, nil, nil, false},
		"a stranger's label": {team, team, map[string]string{"theirs": "x", HoldLabel: "true"}, nil, false},
		"a new shape":        {team, team + "machine_type = 'n2-highmem-4'", nil, nil, false},
		"edited":             {team, "labels = { team = 'ai', blank = '' }", nil, map[string]string{"team": "ai", "blank": gce.BlankLabel}, false},
		"dropped":            {team, "", map[string]string{"theirs": "x"}, map[string]string{"team": ""}, false},
		"changed by hand":    {team, team, map[string]string{"team": "x"}, map[string]string{"team": "ml"}, true},
		"removed by hand":    {team, team, map[string]string{"os": ""}, map[string]string{"os": "rocky"}, true},
		"both":               {team, "", map[string]string{"os": "x"}, map[string]string{"os": "rocky", "team": ""}, true},
		"adopted":            {team, "", map[string]string{SpecLabel: "", ManagedLabel: ""}, map[string]string{SpecLabel: "v1-e3b0c44298-437d374b8412debc-983f5058ae"}, false},
		"a foreign version":  {"", "", map[string]string{SpecLabel: "v9"}, nil, false},
		"a damaged receipt":  {team, "", map[string]string{ManagedLabel: "aaaaaaaaa"}, map[string]string{}, false},
		"one of many":        {manyLabels(20), manyLabels(19), map[string]string{"theirs": "x"}, map[string]string{"l19": ""}, false},
		"one of the most":    {manyLabels(56), manyLabels(55), nil, map[string]string{"l55": ""}, false},
		"too many to tell":   {manyLabels(55), manyLabels(54), map[string]string{"theirs": "x"}, map[string]string{}, true},
	} {
		_, before := specOf(t, site+c.before, nil)
		cfg, after := specOf(t, site+c.after, nil)
		labels := before.LabelsOf(0)
		apply := func(changes map[string]string) {
			for key, value := range changes {
				if labels[key] = strings.TrimPrefix(value, gce.BlankLabel); value == "" {
					delete(labels, key)
				}
			}
		}
		apply(c.meddle)
		changes, byHand := after.Relabel(read(cfg, "hpc-a-0", labels), 0)
		apply(changes)
		if again, _ := after.Relabel(read(cfg, "hpc-a-0", labels), 0); again != nil || len(labels[ManagedLabel]) > 63 {
			t.Errorf("%s: %v still needs %v", name, labels, again)
		}
		delete(changes, ManagedLabel)
		if diff := cmp.Diff(c.want, changes); diff != "" || byHand != c.byHand {
			t.Errorf("%s: by hand is %v; %s", name, byHand, diff)
		}
	}
}

func TestOnlyOurVMsAreRelabelled(t *testing.T) {
	cfg, spec := specOf(t, site, nil)
	for _, vm := range []VM{Read(cfg, gce.Instance{Ref: gce.Ref{Name: "hpc-a-0"}, Labels: map[string]string{"theirs": "x"}}), {Ours: true}} {
		if changes, _ := spec.Relabel(vm, 0); changes != nil {
			t.Errorf("%+v gets %v", vm, changes)
		}
	}
}

func TestAlikeVMsShareTheirLabels(t *testing.T) {
	cfg, spec := specOf(t, site+"static_ips = '10.0.0.5-6'", nil)
	other := spec.LabelsOf(1)
	other[gce.RequestLabel] = "another"
	if a, b := read(cfg, "hpc-a-0", spec.LabelsOf(0)), read(cfg, "hpc-a-1", other); a.Labels != b.Labels || a.Fingerprint == b.Fingerprint {
		t.Errorf("got %v and %v", a.Labels.Map(), b.Labels.Map())
	}
}
