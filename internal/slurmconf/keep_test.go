package slurmconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const twoNodesets = "[nodeset.b]\ninstance_template='t'\nmax_nodes=2\n[partition.b]\nnodesets='b'\n"

// running returns a site with a rendering in place, and a slurmctld that runs on it.
func running(t *testing.T, own, extra string) (sitePath string, live *Live) {
	sitePath = writeSite(t, map[string]string{"slurm.conf": own + "\nInclude cloud.conf"})
	out := render(t, "24.11", extra, sitePath)
	must(t, out.Write(filepath.Dir(sitePath)))
	site, err := Read(sitePath)
	must(t, err)
	live = &Live{Nodes: map[string]slurm.Node{}, Partitions: map[string]slurm.PartitionState{"b": slurm.PartitionUp}}
	for name, d := range site.Defined() {
		live.Nodes[name] = slurm.Node{Name: name, Flags: slurm.Cloud, CPUs: d.Size.CPUs, Cores: int32(d.Size.Cores), RealMemory: d.Size.Memory, Gres: d.Size.Gres + "(S:0,1)"}
	}
	return sitePath, live
}

func renderLive(t *testing.T, sitePath, extra string, live *Live) (out Output, text string) {
	t.Helper()
	in := input(t, "24.11", extra, sitePath)
	in.Live = live
	out, err := Render(in)
	must(t, err)
	must(t, out.Write(filepath.Dir(sitePath)))
	for _, file := range out.Files {
		text += file.Content
	}
	return out, text
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if unwanted, absent := strings.CutPrefix(part, "!"); strings.Contains(text, unwanted) == absent {
			t.Errorf("wrong about %q:\n%s", part, text)
		}
	}
}

func TestBusyNodeKeepsItsSize(t *testing.T) {
	const addresses, larger = "node_conf.NodeAddr='10.0.0.[1-4]'\n", "node_conf.CoresPerSocket=4\ngres_conf.Count=4\n"
	site, live := running(t, "", addresses+"gres_conf.Type='old'")
	live.Jobs = []slurm.Needs{{Job: "7", State: slurm.Suspended, Held: []string{"c-a-1"}}}
	out, text := renderLive(t, site, addresses+larger, live)
	wantParts(t, text, "NodeName=c-a-[0,2-3] State=CLOUD CPUs=16", "NodeAddr=10.0.0.[1,3-4]", "NodeName=c-a-1 State=CLOUD CPUs=8", "Gres=gpu:old:2 NodeAddr=10.0.0.2\n",
		"NodeName=c-a-1 AutoDetect=off Name=gpu Type=old File=/dev/nvidia[0-1]", "NodeSet=a Nodes=c-a-[0-3]")
	if diff := cmp.Diff(Waits{Nodes: "c-a-1", Jobs: []slurm.JobRef{"7"}}, out.Waits); diff != "" || len(out.Changing) != 4 {
		t.Errorf("%s changing: %v", diff, out.Changing)
	}
	for name, live := range map[string]*Live{"again": live, "without slurmctld": nil} {
		if _, again := renderLive(t, site, addresses+larger, live); again != text {
			t.Errorf("%s: %s", name, cmp.Diff(text, again))
		}
	}

	// The file is now ahead of slurmctld, which has given a job a node that it has changed.
	live.Jobs = []slurm.Needs{{Job: "8", State: slurm.Configuring, Held: []string{"c-a-3"}}}
	_, text = renderLive(t, site, addresses+larger, live)
	wantParts(t, text, "NodeName=c-a-[0-2] State=CLOUD CPUs=16", "NodeName=c-a-3 State=CLOUD CPUs=8 Boards=1 SocketsPerBoard=1 CoresPerSocket=4", "NodeAddr=10.0.0.4 ", "Gres=gpu:old:2")

	_, text = renderLive(t, site, addresses+"gres_conf.Type='old'", live)
	wantParts(t, text, "NodeName=c-a-[0-3] State=CLOUD CPUs=8", "!"+KeptSet)
}

func TestBusyHostKeepsItsSlice(t *testing.T) {
	const sliced = "placement.tpu_topology='2x4'\n"
	site, live := running(t, "", sliced)
	live.Jobs = []slurm.Needs{{Job: "7", Held: []string{"c-a-3"}}}
	if out, _ := renderLive(t, site, sliced+"node_conf.RealMemory=9000", live); out.Waits.Nodes != "c-a-[2-3]" {
		t.Errorf("it keeps %+v", out.Waits)
	}
}

func TestWhatIsDroppedStaysWhileSomethingNamesIt(t *testing.T) {
	for name, c := range map[string]struct {
		own      string
		job      slurm.Needs
		reserved []string
		parts    []string
	}{
		"nothing does":               {parts: []string{"!c-b-", `PartitionName=b Nodes="" State=INACTIVE Hidden=YES`, "!NodeSet=b"}},
		"a running job":              {job: slurm.Needs{Held: []string{"c-b-1"}, Partitions: []string{"b"}}, parts: []string{"NodeName=c-b-1 State=CLOUD", "!c-b-0", "PartitionName=b Nodes=c-b-1 ", "State=DRAIN"}},
		"a pending job":              {job: slurm.Needs{Required: []string{"c-b-0"}, Partitions: []string{"b"}}, parts: []string{"NodeName=c-b-0 State=FUTURE", `PartitionName=b Nodes="" `, "State=DRAIN"}},
		"one with a choice":          {job: slurm.Needs{Partitions: []string{"x", "b"}}, parts: []string{`PartitionName=b Nodes="" `, "!State=DRAIN"}},
		"a reservation":              {reserved: []string{"c-b-0"}, parts: []string{"NodeName=c-b-0 State=FUTURE", KeptSet}},
		"one with a node that stays": {reserved: []string{"c-a-0", "c-b-0"}, parts: []string{"!c-b-"}},
		"the site's NodeSet":         {own: "PartitionName=x Nodes=b", parts: []string{`NodeSet=b Nodes=""`, "!c-b-", "!" + KeptSet}},
		"the site's nodes":           {own: "PartitionName=x Nodes=c-b-[0-1]", parts: []string{"NodeName=c-b-[0-1] State=FUTURE", "!" + KeptSet}},
	} {
		t.Run(name, func(t *testing.T) {
			site, live := running(t, c.own, twoNodesets)
			live.Jobs, live.Reservations = []slurm.Needs{c.job}, []slurm.Reservation{{Name: "r", Nodes: c.reserved}}
			_, text := renderLive(t, site, "", live)
			wantParts(t, text, c.parts...)
			if _, again := renderLive(t, site, "", nil); again != text {
				t.Error(cmp.Diff(text, again))
			}
		})
	}
}

func TestDroppedPartitionGoesOnceSlurmHasLostIt(t *testing.T) {
	site, live := running(t, "", twoNodesets)
	renderLive(t, site, "", live)
	clear(live.Partitions)
	_, text := renderLive(t, site, "", live)
	wantParts(t, text, "!PartitionName=b")
}

func TestDefaultPartitionStaysWhatItWas(t *testing.T) {
	const ours, theirs = "[partition.p]\nnodesets='a'\ndefault=true\n", "NodeName=own\nPartitionName=own Nodes=own Default=YES"
	site, live := running(t, theirs, ours)
	out, text := renderLive(t, site, ours, live)
	wantParts(t, text, "!Default=YES")
	wantParts(t, strings.Join(out.Advice(), "\n"), "partition own is the default, and stays so")

	site, live = running(t, "", ours)
	must(t, os.WriteFile(site, []byte(theirs+"\nInclude cloud.conf"), 0o644))
	_, text = renderLive(t, site, ours, live)
	wantParts(t, text, "Default=YES")
}

func TestGresLineForEveryNodeNeedsAnEdit(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": "NodeName=own[1-2]", siteGresConf: "Name=gpu File=/dev/nvidia[0-7]"})
	out := render(t, "24.11", "", site)
	wantParts(t, strings.Join(out.Advice(), "\n"), "make it read: NodeName=own[1-2] Name=gpu File=/dev/nvidia[0-7]", `add "Include cloud_gres.conf" to`)
}

func TestDefaultTimeKeepsToTheSitesLimits(t *testing.T) {
	const flex = "provisioning='flex-start'\n[partition.p]\nnodesets='a'\n"
	for own, want := range map[string]string{
		"": " DefaultTime=5040 ", "MaxTime=INFINITE": " DefaultTime=5040 ", "MaxTime=30-0": " DefaultTime=5040 ",
		"MaxTime=3-11:59:00": "!DefaultTime", "MaxTime=48:00:00": "!DefaultTime", "MaxTime=90": "!DefaultTime", "DefaultTime=10": "!DefaultTime",
	} {
		wantParts(t, render(t, "24.11", flex, writeSite(t, map[string]string{"slurm.conf": "PartitionName=DEFAULT State=UP " + own})).Files[0].Content, want)
	}
}
