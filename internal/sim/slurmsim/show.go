package slurmsim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const null = "(null)"

// show prints as "scontrol -o show" does, less most keys that say nothing here.
func (s *Sim) show(words []string, r *reply) {
	if len(words) == 2 && words[0] == "job" {
		s.showParts(words[1], r)
		return
	}
	switch entity := strings.Join(words, " "); entity {
	case "topoconf":
		s.showTopologies(r)
	case "nodes":
		s.showNodes(r)
	case "config":
		s.showConfig(r)
	case "partition":
		s.showPartitions(r)
	case "reservation":
		if len(s.reservations) == 0 {
			r.printf("No reservations in the system\n")
		}
		for _, v := range s.reservations {
			r.printf("ReservationName=%s StartTime=Unknown EndTime=%d Nodes=%s NodeCnt=%d Users=root State=ACTIVE\n",
				v.Name, v.End.Unix(), hostlist.Sorted(v.Nodes), len(v.Nodes))
		}
	default:
		r.complain("invalid entity:%s for keyword:show", entity)
	}
}

func (s *Sim) showTopologies(r *reply) {
	if !s.cfg.Version.HasLiveTopology() {
		r.complain("invalid entity:topoconf for keyword:show")
		return
	}
	for _, name := range s.cfg.Topologies {
		r.printf("- topology: %s\n  tree:\n    switches:\n    - switch: root\n", name)
	}
}

func (s *Sim) showNodes(r *reply) {
	out := slices.Grow(r.stdout, 200*len(s.nodes))
	add := func(texts ...string) {
		for _, text := range texts {
			out = append(out, text...)
		}
	}
	for _, n := range s.nodes {
		if s.habits.oldest && s.cfg.OmitPrivateData && n.Has(slurm.Cloud) && n.Has(slurm.PoweredDown) {
			continue
		}
		boot := "None"
		if !n.BootTime.IsZero() {
			boot = strconv.FormatInt(n.BootTime.Unix(), 10)
		}
		add("NodeName=", n.Name, " CoresPerSocket=", strconv.Itoa(max(1, n.CPUs/2)), " CPUTot=", strconv.Itoa(n.CPUs), " Gres=", cmp.Or(n.Gres, null), " NodeAddr=", n.Addr,
			"  RealMemory=", strconv.Itoa(n.RealMemory), " Sockets=1 State=", n.snapshot().State())
		if len(n.Partitions) > 0 {
			add(" Partitions=", strings.Join(n.Partitions, ","), " ")
		}
		add(" BootTime=", boot, " SlurmdStartTime=", strconv.Itoa(int(n.Joined)), " LastBusyTime=", strconv.FormatInt(n.idleSince.Unix(), 10))
		for i, line := range strings.FieldsFunc(n.Reason, func(c rune) bool { return c == '\n' }) {
			if i == 0 {
				add(" Reason=", line, " [slurm@", strconv.FormatInt(n.reasonAt.Unix(), 10), "]")
			} else {
				add("        ", line)
			}
		}
		if n.comment != "" {
			add(" Comment=", n.comment)
		}
		if n.InstanceType != "" {
			add(" InstanceType=", n.InstanceType)
		}
		if n.Topology != "" {
			add(" Topology=", n.Topology)
		}
		add("\n")
	}
	r.stdout = out
}

func seconds(d time.Duration, unit string) string {
	if d >= slurm.Infinite {
		return "INFINITE"
	}
	return strconv.Itoa(int(d/time.Second)) + unit
}

func (s *Sim) showConfig(r *reply) {
	cfg := s.cfg
	private, parameters := "cloud", "cloud_reg_addrs"
	if cfg.OmitPrivateData {
		private = "none"
	}
	if !s.habits.oldest {
		parameters = ""
	}
	if cfg.CloudDNS {
		parameters = "cloud_dns"
	}
	if cfg.IdleOnNodeSuspend {
		parameters = strings.TrimPrefix(parameters+",idle_on_node_suspend", ",")
	}
	program := cfg.ProgramDir + "/slurm-gcpd-"
	for _, setting := range [][2]string{
		{"ClusterName", cfg.ClusterName},
		{"MinJobAge", seconds(minJobAge, " sec")},
		{"PrivateData", private},
		{"ResumeFailProgram", program + string(ResumeFail)},
		{"ResumeProgram", program + string(Resume)},
		{"ResumeRate", strconv.Itoa(cfg.ResumeRate) + " nodes/min"},
		{"ResumeTimeout", seconds(cfg.ResumeTimeout, " sec")},
		{"ReturnToService", strconv.Itoa(cfg.ReturnToService)},
		{"SelectTypeParameters", "CR_CORE"},
		{"SlurmUser", "slurm(64030)"},
		{"SlurmctldHost[0]", cfg.Controllers[0]},
		{"SlurmctldParameters", parameters},
		{"SlurmctldTimeout", seconds(cfg.SlurmctldTimeout, " sec")},
		{"SlurmdTimeout", seconds(cfg.SlurmdTimeout, " sec")},
		{"SLURM_VERSION", cfg.Version.String()},
		{"SuspendExcNodes", s.sparedList},
		{"SuspendProgram", program + string(Suspend)},
		{"SuspendRate", strconv.Itoa(cfg.SuspendRate) + " nodes/min"},
		{"SuspendTime", seconds(cfg.SuspendTime, " sec")},
		{"SuspendTimeout", seconds(cfg.SuspendTimeout, " sec")},
	} {
		r.printf("%-23s = %s\n", setting[0], cmp.Or(setting[1], null))
	}
}

func (s *Sim) showPartitions(r *reply) {
	override := func(d *time.Duration) string {
		if d == nil {
			return "GLOBAL"
		}
		return seconds(*d, "")
	}
	yes := map[bool]string{true: "YES", false: "NO"}
	for _, p := range s.partitions {
		sharing := "OverSubscribe=NO"
		switch {
		case p.Exclusive && s.habits.newest:
			sharing = "Exclusive=NODE OverSubscribe=NO"
		case p.Exclusive:
			sharing = "OverSubscribe=EXCLUSIVE"
		case p.Oversubscribes:
			sharing = "OverSubscribe=FORCE:4"
		}
		r.printf("PartitionName=%s Default=%s Nodes=%s %s ResumeTimeout=%s SuspendTimeout=%s SuspendTime=%s PowerDownOnIdle=%s\n",
			p.Name, yes[p.Default], cmp.Or(listOf(p.nodes), null), sharing,
			override(p.ResumeTimeout), override(p.SuspendTimeout), override(p.SuspendTime), yes[p.PowerDownOnIdle])
	}
}

func (s *Sim) ping(r *reply) {
	for i, c := range s.controllers {
		role, state := "backup", "UP"
		if i == 0 {
			role = "primary"
		}
		if !c.up {
			state = "DOWN"
		}
		r.printf("Slurmctld(%s) at %s is %s\n", role, c.host, state)
	}
	r.failed = r.failed || s.firstUp() < 0
}

// showParts prints what "-d" adds to a job.
func (s *Sim) showParts(ref string, r *reply) {
	named := s.jobsNamed(ref)
	if len(named) == 0 {
		r.complain("slurm_load_jobs error: Invalid job id specified")
	}
	for _, j := range named {
		r.printf("JobId=%d\n   JOB_GRES=(null)\n", j.ID)
		for _, n := range j.held {
			r.printf("     Nodes=%s CPU_IDs=0-%d Mem=0 GRES=\n", n.Name, j.cpusOn(n)-1)
		}
	}
}
