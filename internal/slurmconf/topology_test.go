package slurmconf

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const (
	compact = "placement={type='compact'}\n[partition.p]\nnodesets='a'\n"
	// placed has slices of two nodes in a, policies of 22 in b, and none by index in j and u.
	placed = `placement={type='compact',gpu_topology='1x8'}
[nodeset.b]
instance_template='t'
max_nodes=30
placement={type='compact',max_distance=1}
[nodeset.j]
instance_template='t'
max_nodes=30
placement={type='compact',max_distance=1,scope='job'}
[nodeset.u]
instance_template='t'
max_nodes=1
[partition.slices]
nodesets='a'
[partition.mixed]
nodesets=['a','b']
`
)

// install renders into the site's directory, and returns the notes and all that is then there.
func install(t *testing.T, version, extra, sitePath string) (string, map[string]string) {
	t.Helper()
	dir, in := filepath.Dir(sitePath), input(t, version, extra, sitePath)
	var err error
	in.Topology, err = FindTopology(dir)
	must(t, err)
	out, err := Render(in)
	must(t, err)
	must(t, out.Write(dir))
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		files[entry.Name()], err = readFile(filepath.Join(dir, entry.Name()))
		must(t, err)
	}
	return strings.Join(out.Advice(), "\n"), files
}

func topologySettings(files map[string]string) string {
	return strings.Join(regexp.MustCompile(`Topology\w*=\S+`).FindAllString(files[CloudConf], -1), " ")
}

func TestRendersWholeTopologies(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": "NodeName=own[1-2]\nNodeName=far State=CLOUD\nNodeSet=s Nodes=far\nInclude cloud.conf"})
	for _, c := range []struct{ version, name, stale, settings string }{
		{"22.05", TopologyConf, TopologyYAML, "TopologyPlugin=topology/tree TopologyParam=TopoOptional"},
		{"25.05", TopologyYAML, TopologyConf, "Topology=slurm-gcpd Topology=slurm-gcpd-slices-of-2"},
		{"24.11", TopologyConf, TopologyYAML, "TopologyPlugin=topology/tree TopologyParam=TopoOptional"},
	} {
		_, files := install(t, c.version, placed, site)
		want, err := readFile(filepath.Join("testdata", c.name))
		must(t, err)
		if diff := cmp.Diff([]string{want, "", c.settings}, []string{files[c.name], files[c.stale], topologySettings(files)}); diff != "" {
			t.Errorf("%s: %s", c.version, diff)
		}
	}
}

func TestTopologyFitsTheSite(t *testing.T) {
	const theirs = "SwitchName=top Nodes=own\n"
	for _, c := range []struct{ version, conf, file, text, config, written, settings, note string }{
		{version: "24.11"},
		{version: "24.11", file: TopologyConf, text: theirs},
		{version: "24.11", conf: "TopologyPlugin=topology/tree", config: compact, written: TopologyConf},
		{version: "24.11", conf: "TopologyPlugin=topology/tree", written: TopologyConf},
		{version: "26.05", conf: "PartitionName=x Topology=slurm-gcpd", written: TopologyYAML},
		{version: "26.05", conf: "TopologyPlugin=topology/block", config: compact, note: "TopologyPlugin is kept"},
		{version: "24.11", conf: "MaxNodeCount=99", config: compact, note: "no job would run"},
		{version: "24.11", conf: "NodeName=x[2-", config: compact, note: "no job would run"},
		{version: "26.05", conf: "MaxNodeCount=99", config: compact, written: TopologyYAML, settings: "Topology=slurm-gcpd"},
		{version: "24.11", conf: "NodeName=own", config: compact, written: TopologyConf, settings: "TopologyPlugin=topology/tree TopologyParam=TopoOptional", note: "--switches"},
		{version: "24.11", conf: "NodeName=own\nTopologyPlugin=topology/tree", config: compact, written: TopologyConf},
		{version: "26.05", conf: "NodeName=own\nPartitionName=x Nodes=a", config: compact, written: TopologyYAML, settings: "Topology=slurm-gcpd", note: "Nodes=a Topology=slurm-gcpd"},
		{version: "26.05", config: strings.Replace(compact, "}", ",gpu_topology='1x12'}", 1), written: TopologyYAML, settings: "Topology=slurm-gcpd"},
		{version: "26.05", config: compact + "partition_conf={Topology='x'}", written: TopologyYAML, settings: "Topology=x"},
		{version: "26.05", file: TopologyConf, text: theirs, config: compact, written: partConf, note: `add "Include gcpd_topology.conf"`},
		{version: "24.11", file: TopologyConf, text: "Include gcpd_topology.conf", written: partConf},
		{version: "26.05", file: TopologyYAML, text: "- topology: slurm-gcpd-x\n", config: compact, written: partYAML, note: "copy the entries"},
		{
			version: "26.05", file: TopologyYAML, text: partHeader + "- topology: slurm-gcpd\n", config: compact,
			written: partYAML, settings: "Topology=slurm-gcpd", note: "older copy",
		},
	} {
		before := map[string]string{"slurm.conf": c.conf + "\nInclude cloud.conf"}
		if c.file != "" {
			before[c.file] = c.text
		}
		notes, files := install(t, c.version, c.config, writeSite(t, before))
		if files[c.file] != c.text || topologySettings(files) != c.settings || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%+v: notes %q, files %q", c, notes, files)
		}
		for _, name := range []string{TopologyConf, TopologyYAML, partConf, partYAML} {
			if _, there := files[name]; there != (name == c.file || name == c.written) {
				t.Errorf("%+v: %s exists: %t", c, name, there)
			}
		}
	}
}

func TestRemovingPlacementRemovesTheTopology(t *testing.T) {
	for version, note := range map[string]string{"24.11": "removed", "26.05": "now flat"} {
		site := writeSite(t, map[string]string{"slurm.conf": "Include cloud.conf"})
		_, plain, _ := strings.Cut(compact, "\n")
		_, want := install(t, version, plain, site)
		if version == "26.05" {
			want[TopologyYAML] = header + "- topology: slurm-gcpd\n  cluster_default: true\n  flat: true\n"
		}
		install(t, version, compact, site)
		notes, got := install(t, version, plain, site)
		got[CloudConf], _, _ = strings.Cut(got[CloudConf], "# This goes with "+TopologyYAML)
		if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(notes, note) {
			t.Errorf("%s: %s%s", version, notes, diff)
		}
	}
}

func TestWriteSparesATopologyThatRenderDidNotSee(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": "", TopologyConf: "SwitchName=top Nodes=own"})
	out := render(t, "26.05", compact, site)
	if err := out.Write(filepath.Dir(site)); err == nil || exists(filepath.Join(filepath.Dir(site), TopologyYAML)) {
		t.Errorf("the site's topology was overridden: %v", err)
	}
}

func TestSwitchNamesAreValidAndDistinct(t *testing.T) {
	valid, long := regexp.MustCompile(`^[a-z0-9_-]{1,64}$`), strings.Repeat("9", 200)
	names := []string{unitName(&config.Nodeset{Name: long}, "p65535"), unitName(&config.Nodeset{Name: long + "9"}, "p65535")}
	for _, ids := range [][2]string{{"a", "b"}, {"b", "b"}, {"a:b,[1-2] é\n", ""}, {long, long}} {
		path, ok := strings.CutPrefix(LiveTopology(&config.Nodeset{}, ids[0], ids[1]), "slurm-gcpd:gcpd_root:")
		block, subBlock, _ := strings.Cut(path, ":")
		if names = append(names, block, subBlock); !ok {
			t.Errorf("%q gives %q", ids, path)
		}
	}
	seen := map[string]bool{}
	for _, name := range names {
		if !valid.MatchString(name) || seen[name] {
			t.Errorf("%q is invalid or repeated", name)
		}
		seen[name] = true
	}
}

func TestLiveTopologyIsNotForEveryNode(t *testing.T) {
	slices, spread := &config.Placement{Type: config.Compact, GPUTopology: "1x72"}, &config.Placement{Type: config.Spread}
	got := LiveTopology(&config.Nodeset{}, "", "s") +
		LiveTopology(&config.Nodeset{Placement: slices}, "b", "s") + LiveTopology(&config.Nodeset{Placement: spread}, "b", "s")
	if got != "" {
		t.Errorf("got %q", got)
	}
}

func TestOldSlurmdsKeepTheirTopologyFile(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": "Include cloud.conf"})
	install(t, "22.05", compact, site)
	if _, files := install(t, "22.05", "", site); files[TopologyConf] == "" || topologySettings(files) != "" {
		t.Errorf("the files are %q", files)
	}
}
