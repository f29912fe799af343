package slurmconf

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// input has one nodeset of four nodes, whose table the extra text continues.
func input(t *testing.T, version, extra, sitePath string) Input {
	t.Helper()
	cfg, err := config.Parse(config.DefaultPath, []byte("cluster='c'\nproject='p'\nregion='r1'\n[nodeset.a]\ninstance_template='t'\nmax_nodes=4\n"+extra))
	must(t, err)
	site, err := Read(sitePath)
	must(t, err)
	gres := &Site{}
	if path := filepath.Join(filepath.Dir(sitePath), siteGresConf); exists(path) {
		gres, err = Read(path)
		must(t, err)
	}
	release, err := slurm.ParseVersion(version)
	must(t, err)
	return Input{
		Config: cfg, Site: site, Gres: gres, Version: release,
		Hardware: map[string]Hardware{"a": {CPUs: 8, Sockets: 2, CoresPerSocket: 2, ThreadsPerCore: 2, RealMemory: 8192, GPUs: 2}},
		Hooks:    Hooks{Binary: "/usr/bin/slurm-gcpd", Config: config.DefaultPath, Linked: true, OutDir: "/etc/slurm", InPlace: true},
	}
}

func render(t *testing.T, version, extra, sitePath string) Output {
	t.Helper()
	out, err := Render(input(t, version, extra, sitePath))
	must(t, err)
	return out
}

func TestRendersAWholeFile(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": "Include cloud.conf"})
	got := render(t, "22.05", "min_nodes=2\nfeatures=['x','y']\n[partition.p]\nnodesets='a'\ndefault=true\nexclusive=true", site)
	want := []File{{CloudConf, header + `
ResumeProgram=/usr/bin/slurm-gcpd-resume
SuspendProgram=/usr/bin/slurm-gcpd-suspend
ResumeFailProgram=/usr/bin/slurm-gcpd-resume-fail
PrologSlurmctld=/etc/slurm/slurm-gcpd-prolog
ResumeRate=0
SuspendRate=0
ResumeTimeout=300
SuspendTimeout=300
SuspendExcNodes=c-a-[0-1]
PrivateData=cloud
SlurmctldParameters=cloud_reg_addrs
GresTypes=gpu

NodeName=c-a-[0-3] State=CLOUD CPUs=8 Boards=1 SocketsPerBoard=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=8192 Weight=20016 Features=x,y Gres=gpu:2
NodeSet=a Nodes=c-a-[0-3]

PartitionName=p Nodes=c-a-[0-3] Default=YES DefMemPerCPU=1024 OverSubscribe=EXCLUSIVE SuspendTime=300
# This goes with cloud_gres.conf 313d3e6cb091x.
`, 0o644}, {GresConf, header + "NodeName=c-a-[0-3] AutoDetect=off Name=gpu File=/dev/nvidia[0-1]\n", 0o644}, {siteGresConf, "Include cloud_gres.conf\n", 0o644}, {
		prologName, "#!/bin/sh\n" + header + `# Keep it while cloud.conf names it. It works without slurm-gcpd.
case ,$SLURM_JOB_NODELIST, in
*,c-a-[0-9[,]* | ,,) ;;
*) exit 0 ;;
esac
SLURM_GCPD_PROLOG_SOCKET='/run/slurm-gcpd/control.sock' '/usr/bin/slurm-gcpd' --config '/etc/slurm-gcpd/config.toml' prolog
exit 0
`, 0o755,
	}}
	if diff := cmp.Diff(want, got.Files); diff != "" || len(got.Advice()) > 0 {
		t.Error(diff, got.Advice())
	}
}

func TestFitsTheSiteAndTheConfig(t *testing.T) {
	const partition = "[partition.p]\nnodesets='a'\nexclusive=true\n"
	for _, c := range []struct{ version, site, config, want, unwanted string }{
		{"23.02", "", partition, "PowerDownOnIdle=YES", "PrivateData"},
		{"23.11", "SlurmctldParameters=enable_configless", "", "", "SlurmctldParameters"},
		{"22.05", "SlurmctldParameters=cloud_dns", "", "", "cloud_reg_addrs"},
		{"22.05", "SlurmctldParameters=old\nSlurmctldParameters=a=1,b", "", "SlurmctldParameters=a=1,b,cloud_reg_addrs\n", "old"},
		{"22.05", "PrivateData=jobs\nGresTypes=GPU", "", "PrivateData=jobs,cloud\n", "GresTypes"},
		{"22.05", "Include cloud.conf\nPrivateData=jobs", "", "move the Include below it", ""},
		{"24.11", "SuspendExcNodes=x[1-9]:2", "min_nodes=1", "SuspendExcNodes=x[1-9]:2,c-a-0\n", ""},
		{"24.11", "NodeName=own[1-2]", "", "PartitionName=slurm-gcpd Nodes=c-a-[0-3] State=INACTIVE", "own"},
		{"24.11", "SuspendTime=9\nNodeName=own[1-2]\nNodeName=DEFAULT State=CLOUD\nNodeName=far1", "", "SuspendExcNodes=own[1-2]\n", "INFINITE"},
		{"24.11", "SuspendTime=9", "", "\nSuspendTime=INFINITE\n", "SuspendTime=300"},
		{"24.11", "SuspendTime=9\nSuspendProgram=/theirs", partition, " SuspendTime=9", "INFINITE"},
		{"24.11", "SuspendTime=-1", partition, " SuspendTime=300", "slurm-gcpd Nodes"},
		{"24.11", "PartitionName=x Nodes=a SuspendTime=60", partition, "", "SuspendTime="},
		{"24.11", "PartitionName=x Nodes=c-a-[0-1] SuspendTime=60", partition, "PartitionName=slurm-gcpd Nodes=c-a-[2-3] ", ""},
		{"24.11", "PartitionName=x Nodes=a SuspendTime=INFINITE DefMemPerCPU=1", "", "make the line read: PartitionName=x Nodes=a DefMemPerCPU=1\n", ""},
		{"24.11", "SuspendExcParts=x,p", partition, "SuspendExcParts=x\n", ""},
		{"24.11", "NodeName=c[01-02,05]\nPartitionName=x Nodes=c01 SuspendTime=5\nSuspendExcNodes=c01:1", "", "SuspendExcNodes=c01:1,c[01-02],c[05]\n", ""},
		{"22.05", "NodeName=own[1-60]", "", "TreeWidth=64\n", ""},
		{"22.05", "NodeName=own[1-60]\nTreeWidth=16", "", "raise it to 64", "\nTreeWidth"},
		{"23.11", "NodeName=own[1-60]", "", "", "TreeWidth"},
		{"24.11", "SuspendTime=9", "[slurm]\nsuspend_time='5m'", "SuspendTime=300", ""},
		{"24.11", "ResumeProgram=/theirs", "", "this ResumeProgram is kept", "ResumeProgram="},
		{"24.11", "ResumeProgram=/theirs", "[slurm]\nhook_dir='/h'", "ResumeProgram=/h/slurm-gcpd-resume\n", "is kept"},
		{"24.11", "NodeName=c-a-[0-1]\nNodeSet=a Nodes=c-a-0", "", "NodeName=c-a-[2-3] State", "NodeSet="},
		{"24.11", "PartitionName=p Nodes=ALL", partition, "is left out", "\nPartitionName=p"},
		{"24.11", "NodeSet=every Nodes=ALL\nPartitionName=DEFAULT Nodes=every\nPartitionName=x", "", "partition x has all nodes", ""},
		{"24.11", "PartitionName=x Nodes=ALL", "[slurm]\nshared_partitions=['x','y']", "names y, and", "has all nodes"},
		{"24.11", "DefMemPerNode=100", partition, "", "DefMemPer"},
		{"24.11", "DefMemPerCPU=5000\nMaxMemPerNode=4000", partition, " DefMemPerCPU=500 ", ""},
		{"24.11", "DefMemPerGPU=50000", partition, " DefMemPerGPU=4096 ", ""},
		{"24.11", "PartitionName=x Nodes=a", "", "\nDefMemPerCPU=1024\n", ""},
		{"24.11", "NodeName=own\nPartitionName=x Nodes=a,own", "", "another default would change", "\nDefMemPerCPU"},
		{"24.11", "NodeName=own\nPartitionName=x Nodes=own\nPartitionName=y Nodes=a\nSelectTypeParameters=CR_CPU", "", "", "DefMemPerCPU"},
		{"24.11", "NodeSet=f Feature=f\nPartitionName=x Nodes=f DefMemPerNode=9000", "features='f'", "read: PartitionName=x Nodes=f DefMemPerCPU=1024", ""},
		{"24.11", "NodeName=DEFAULT Sockets=4 Features=old", "", `Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=8192 Weight=20016 Gres=gpu:2 Features=""`, ""},
		{"24.11", "", partition + "partition_conf={Oversubscribe='NO'}", "OverSubscribe=NO", "EXCLUSIVE"},
		{"24.11", "", "node_conf={Port='[17001-17004]',Reason='a State=DOWN'}", `Port=[17001-17004] Reason="a State=DOWN"`, ""},
		{"24.11", "", "node_conf={cpus=1}", "CPUs=1 Boards=1 SocketsPerBoard=1 CoresPerSocket=1 ThreadsPerCore=1", ""},
		{"24.11", "", "node_conf={CPUs=4}", "CPUs=4 Boards=1 SocketsPerBoard=2 CoresPerSocket=2 ThreadsPerCore=2", ""},
		{"24.11", "", "node_conf={Sockets=1}", "CPUs=8 Boards=1 SocketsPerBoard=1 CoresPerSocket=4", "Sockets="},
		{"24.11", "", "node_conf={CoresPerSocket=1}", "CPUs=4 ", ""},
		{"24.11", "", "node_conf={Gres='gpu:l4:1,nic:2'}", "Name=gpu Type=l4 File=/dev/nvidia0\n", "gpu:2"},
		{"24.11", "", "gres_conf={Type='l4',File='/x/gpu[0-3]'}", "Gres=gpu:l4:4\n", "nvidia"},
	} {
		out := render(t, c.version, c.config, writeSite(t, map[string]string{"slurm.conf": c.site}))
		text := strings.Join(out.Advice(), "\n")
		for _, file := range out.Files {
			text += file.Content
		}
		if !strings.Contains(text, c.want) || c.unwanted != "" && strings.Contains(text, c.unwanted) {
			t.Errorf("%+v:\n%s", c, text)
		}
	}
}

func TestRenderingAgainKeepsNothingStale(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": "SuspendExcNodes=own\nInclude cloud.conf", "cloud.conf": "NodeName=c-a-0"})
	dir := filepath.Dir(site)
	fresh := render(t, "24.11", "min_nodes=1", site)
	old := render(t, "22.05", "min_nodes=3\n[slurm]\nsuspend_time='1h'", site)
	must(t, old.Write(dir))
	if diff := cmp.Diff(fresh.Files[:2], render(t, "24.11", "min_nodes=1", site).Files[:2]); diff != "" {
		t.Error(diff)
	}
	withoutGPUs := render(t, "24.11", "node_conf={Gres='gpu:0'}", site)
	must(t, withoutGPUs.Write(dir))
	for name, want := range map[string]string{"cloud.conf.orig": "NodeName=c-a-0", "gres.conf": "Include cloud_gres.conf\n", GresConf: header} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestWrappersPassTheirArgumentsAsText(t *testing.T) {
	site := writeSite(t, map[string]string{"slurm.conf": ""})
	in := input(t, "24.11", "", site)
	const odd = "/it's $(a) config"
	var err error
	in.Hooks, err = FindHooks("/bin/echo", odd, filepath.Dir(site))
	must(t, err)
	out, err := Render(in)
	must(t, err)
	must(t, out.Write(in.Hooks.OutDir))
	wrapper := filepath.Join(in.Hooks.OutDir, "slurm-gcpd-resume-fail")
	got, err := exec.CommandContext(t.Context(), wrapper, "n[1-2]").Output()
	if string(got) != "--config "+odd+" resume-fail -- n[1-2]\n" || !strings.Contains(out.Files[0].Content, "ResumeFailProgram="+wrapper) {
		t.Errorf("the wrapper printed %q (%v), and cloud.conf is\n%s", got, err, out.Files[0].Content)
	}

	in.Hooks.OutDir = ""
	if out, err = Render(in); err != nil || !strings.Contains(strings.Join(out.Advice(), ""), "use --out DIR") {
		t.Errorf("without a directory: %q, %v", out.Notes, err)
	}
	in.Hooks.OutDir = "/a\nSlurmUser=root"
	if _, err = Render(in); err == nil {
		t.Error("a line break in the directory was accepted")
	}
}
