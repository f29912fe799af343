package contract

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const (
	slurmdTimeout = 10 * time.Second
	longTimeout   = 600 * time.Second // outlasts any scenario
	missingGPU    = "gres/gpu count reported lower than configured (0 < 1)"
)

// backend is what a scenario needs beyond the client.
type backend interface {
	submit(spec slurmsim.JobSpec) (slurm.JobID, error)
	history(id slurm.JobID) (restarts int, adminComment string, err error)
	noRequeue(id slurm.JobID) (bool, error)
	startSlurmd(node string, fresh bool) error
	killSlurmd(node string)
	admin(args ...string) error
	hooks() ([]slurmsim.Hook, error)
	stopController(host string) error
	startController(host string) error
}

func TestRealSlurm(t *testing.T) {
	for _, group := range clusters() {
		t.Run(group.name, func(t *testing.T) {
			slurmtest.Run(t, func(t *testing.T) {
				c := slurmtest.New(t, slurmtest.Options{Backup: group.backup, Brisk: true})
				c.Configure(realConf(c, group)...)
				c.Start()
				// Scenarios mostly wait, so all run at once, each on nodes of its own.
				var running sync.WaitGroup
				nodes := &nodeReader{client: c.Client, shared: true}
				for _, s := range group.scenarios {
					running.Go(func() {
						t.Run(s.name, func(t *testing.T) { s.run(newWorld(t, s, realSlurm{c}, nodes, c.Version)) })
					})
				}
				running.Wait()
			})
		})
	}
}

func TestSimulatedSlurm(t *testing.T) {
	for _, version := range []slurm.Version{{Major: 22, Minor: 5}, {Major: 24, Minor: 11}, {Major: 26, Minor: 5}} {
		for _, group := range clusters() {
			for _, s := range group.scenarios {
				t.Run(fmt.Sprint(version, "/", s.name), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						b := &simulatedSlurm{gpu: s.gpu}
						var err error
						if b.sim, err = slurmsim.New(simulatedConf(b, version, group, s)); err != nil {
							t.Fatal(err)
						}
						defer b.sim.Close()
						s.run(newWorld(t, s, b, &nodeReader{client: slurm.New(b.sim)}, version))
					})
				})
			}
		}
	}
}

func realConf(c *slurmtest.Cluster, group cluster) []string {
	record := func(kind slurmsim.HookKind) string {
		return c.WriteScript(string(kind), fmt.Sprintf(
			`{ printf '%s %%s %%s ' "$(hostname)" "$1"; [ -z "$SLURM_RESUME_FILE" ] || cat "$SLURM_RESUME_FILE"; } >%[2]s/$$.new
mv %[2]s/$$.new %[2]s/$$.hook`, kind, c.Dir))
	}
	parameters := "power_save_interval=1"
	if !c.Version.AtLeast(23, 11) {
		parameters += ",cloud_reg_addrs"
	}
	if group.idleOnSuspend {
		parameters += ",idle_on_node_suspend"
	}
	var nodes, partitions, spared []string
	for _, s := range group.scenarios {
		line := "NodeName=" + s.nodes() + " CPUs=2 State=CLOUD"
		if s.gpu {
			line += " Gres=gpu:1"
		}
		if s.spareSecond {
			spared = append(spared, s.name+"2")
		}
		p := s.partition()
		nodes = append(nodes, line)
		partitions = append(partitions, fmt.Sprintf("PartitionName=%s Nodes=%s ResumeTimeout=%.0f SuspendTime=%.0f SuspendTimeout=%.0f",
			p.Name, p.Nodes, p.ResumeTimeout.Seconds(), p.SuspendTime.Seconds(), p.SuspendTimeout.Seconds()))
		if p.Exclusive {
			partitions[len(partitions)-1] += " OverSubscribe=EXCLUSIVE"
		}
		if p.PowerDownOnIdle && c.Version.AtLeast(23, 2) {
			partitions[len(partitions)-1] += " PowerDownOnIdle=YES"
		}
	}
	if len(spared) > 0 {
		partitions = append(partitions, "SuspendExcNodes="+strings.Join(spared, ","))
	}
	return slices.Concat([]string{
		"ResumeProgram=" + record(slurmsim.Resume), "SuspendProgram=" + record(slurmsim.Suspend),
		"ResumeFailProgram=" + record(slurmsim.ResumeFail), "RebootProgram=/bin/true",
		"ResumeRate=0", "SuspendRate=0", "PrivateData=cloud", "GresTypes=gpu",
		"SlurmctldParameters=" + parameters, fmt.Sprint("SlurmdTimeout=", slurmdTimeout.Seconds()),
		"ResumeTimeout=14", slurmtest.LocalNodes(strings.Join(nodes, "\n")),
	}, partitions)
}

func simulatedConf(b *simulatedSlurm, version slurm.Version, group cluster, s scenario) slurmsim.Config {
	cfg := slurmsim.Config{
		Version: version, ClusterName: "test", Controllers: []string{slurmtest.Primary},
		Nodes: []slurmsim.NodeSpec{{Names: s.nodes(), CPUs: 2}}, Partitions: []slurm.Partition{s.partition()},
		ResumeTimeout: 14 * time.Second, SuspendTime: slurm.Infinite, SlurmdTimeout: slurmdTimeout,
		SlurmctldTimeout: 10 * time.Second, IdleOnNodeSuspend: group.idleOnSuspend,
		OnHook: func(hook slurmsim.Hook) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.called = append(b.called, hook)
		},
	}
	if group.backup {
		cfg.Controllers = append(cfg.Controllers, slurmtest.Backup)
	}
	if s.spareSecond {
		cfg.SuspendExcNodes = s.name + "2"
	}
	return cfg
}

type realSlurm struct{ c *slurmtest.Cluster }

func (b realSlurm) submit(spec slurmsim.JobSpec) (slurm.JobID, error) {
	args := []string{"--parsable", "--partition=" + spec.Partition, "--nodelist=" + spec.NodeList, "--wrap=sleep 600"}
	if spec.Duration > 0 {
		args[3] = fmt.Sprint("--wrap=sleep ", spec.Duration.Seconds())
	}
	if spec.Exclusive {
		args = append(args, "--exclusive")
	}
	if spec.Account != "" {
		args = append(args, "--account="+spec.Account)
	}
	if spec.Tasks > 0 {
		args[2] = fmt.Sprint("--array=1-", spec.Tasks) // on any of the nodes
	}
	if spec.NoRequeue {
		args = append(args, "--no-requeue")
	}
	output, err := b.c.Try("sbatch", append(args, fmt.Sprint("--nodes=", spec.Nodes))...)
	id, parseErr := strconv.ParseUint(output, 10, 32)
	return slurm.JobID(id), errors.Join(err, parseErr)
}

func (b realSlurm) history(id slurm.JobID) (int, string, error) {
	output, err := b.c.Try("squeue", "--noheader", "--states=all", "--jobs="+id.String(), "--Format=RestartCnt:0|,Admin_Comment:0")
	count, comment, _ := strings.Cut(output, "|")
	restarts, parseErr := strconv.Atoi(count)
	return restarts, comment, errors.Join(err, parseErr)
}

func (b realSlurm) noRequeue(id slurm.JobID) (bool, error) {
	output, err := b.c.Try("squeue", "--noheader", "--jobs="+id.String(), "--Format=Requeue:0")
	return output == "0", err
}

func (b realSlurm) startSlurmd(node string, fresh bool) error {
	if fresh {
		b.c.StartSlurmd(node)
	} else {
		b.c.StartStaleSlurmd(node)
	}
	return nil
}

func (b realSlurm) killSlurmd(node string) { b.c.KillSlurmd(node) }

func (b realSlurm) admin(args ...string) error {
	_, err := b.c.Try("scontrol", args...)
	return err
}

func (b realSlurm) hooks() ([]slurmsim.Hook, error) {
	paths, err := filepath.Glob(b.c.Path("*.hook"))
	var hooks []slurmsim.Hook
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		w := strings.SplitN(string(text), " ", 4)
		hooks = append(hooks, slurmsim.Hook{Kind: slurmsim.HookKind(w[0]), Controller: w[1], Nodes: w[2], ResumeFile: []byte(w[3])})
	}
	return hooks, err
}

func (b realSlurm) stopController(host string) error {
	b.c.StopController(host)
	return nil
}

func (b realSlurm) startController(host string) error {
	b.c.StartController(host)
	return nil
}

type simulatedSlurm struct {
	sim    *slurmsim.Sim
	gpu    bool
	mu     sync.Mutex
	called []slurmsim.Hook
}

func (b *simulatedSlurm) submit(spec slurmsim.JobSpec) (slurm.JobID, error) {
	return b.sim.Submit(spec)
}
func (b *simulatedSlurm) killSlurmd(node string)            { b.sim.StopSlurmd(node) }
func (b *simulatedSlurm) admin(args ...string) error        { return b.sim.Admin(args...) }
func (b *simulatedSlurm) stopController(host string) error  { return b.sim.StopController(host) }
func (b *simulatedSlurm) startController(host string) error { return b.sim.StartController(host) }

func (b *simulatedSlurm) history(id slurm.JobID) (int, string, error) {
	job, _ := b.sim.Job(id)
	return job.Restarts, cmp.Or(job.AdminComment, "(null)"), nil
}

func (b *simulatedSlurm) noRequeue(id slurm.JobID) (bool, error) {
	job, _ := b.sim.Job(id)
	return job.Spec.NoRequeue, nil
}

func (b *simulatedSlurm) startSlurmd(node string, fresh bool) error {
	time.Sleep(time.Second)
	slurmd := slurmsim.Slurmd{Addr: "127.0.0.1"}
	if !fresh {
		slurmd.BootTime = time.Now().Add(-time.Hour)
	}
	if b.gpu {
		slurmd.Invalid = missingGPU
	}
	return b.sim.StartSlurmd(node, slurmd)
}

func (b *simulatedSlurm) hooks() ([]slurmsim.Hook, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.called), nil
}
