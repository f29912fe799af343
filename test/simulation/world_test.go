package simulation

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // a small heap with much garbage
	goleak.VerifyTestMain(m)
}

const (
	project = "proj"
	region  = "us-central1"
	zoneA   = "us-central1-a"
	zoneB   = "us-central1-b"
	zoneC   = "us-central1-c"

	resumeTimeout = 3 * time.Minute
	suspendTime   = time.Minute
	bootTime      = 10 * time.Second

	// A VM with this label runs no slurmd.
	muteLabel = "test-mute"
	// A VM with this label is none of ours, whatever else it carries.
	strangerLabel = "test-stranger"
	// This policy is empty, named like ours, and another cluster's.
	strangersPolicy = "c-n-1-0-0123456789"
)

// setup describes a world. Nodesets are TOML; each gets a partition of its name,
// and "all" has them all.
type setup struct {
	seed        uint64
	nodesets    string
	daemon      string // further [daemon] keys
	cost        string // the keys of [cost]
	cloud       gcesim.Options
	slurm       slurmsim.Config
	nodeCPUs    int                             // in Slurm; default 2
	zones       []string                        // besides the usual three
	seeded      bool                            // the cloud has all that the config names, and grants only what "check" asks about
	credentials bool                            // the cloud wants a token
	noDate      bool                            // something on the way drops the replies' Date header
	prolog      bool                            // each job's prolog tells the daemon of it
	disk        func(drift.Question) drift.Disk // stands for Slurm's files
	downOnIdle  bool                            // the nodesets' partitions are exclusive and have PowerDownOnIdle, except those of slices
}

// world is a cluster, a cloud, and a daemon on each controller.
type world struct {
	t           *testing.T
	setup       setup
	setupConfig *config.Config // before any edit
	dir         string
	began       time.Time
	cloud       *gcesim.Cloud
	slurm       *slurmsim.Sim
	hosts       []*host
	judge       *judge

	mu       sync.Mutex
	cfg      *config.Config
	closed   bool
	granted  []iam.Use
	trace    []string
	instants map[time.Duration]string // and the call that has taken each
	guests   map[uint64]*time.Timer   // running VMs
	slurmd   map[string]uint64        // the VM that a node's slurmd runs on
	switches switches
}

// switches are the faults that last a while.
type switches struct {
	loseHooks    bool
	loseJobData  bool
	mute         bool // new VMs start no slurmd
	invalid      bool // new VMs register invalidly
	badEpilog    bool // on new VMs, the Epilog fails
	unfit        bool // new VMs fail their health check
	diskFull     bool
	diskFreed    time.Time
	badConfig    bool          // the file no longer loads
	unreadable   string        // the node whose line Slurm garbles
	toolkitTimer bool          // slurmcmd.timer is active
	token        string        // what the token service hands out; empty is a refusal
	slurmLag     time.Duration // how old Slurm's answers can be when they arrive
	slurmFault   func(slurmsim.Command) slurmsim.Fault
}

// simulate runs a story in virtual time, with the judge watching.
func simulate(t *testing.T, s setup, story func(*world)) {
	t.Helper()
	dir := memoryDir(t)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, s, dir)
		defer w.close()
		for _, h := range w.hosts {
			w.dawdle(h.name)
			h.start()
		}
		time.Sleep(2 * time.Second)
		w.dawdle("story")
		story(w)
	})
}

// memoryDir makes fsync free where it can: the stores are real.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "slurm-gcpd-test-") //nolint:usetesting // t.TempDir cannot be placed
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// errOf drops what a command says that it has done.
func errOf[T any](_ T, err error) error { return err }

func newWorld(t *testing.T, s setup, dir string) *world {
	w := &world{t: t, setup: s, dir: dir, began: time.Now(), instants: map[time.Duration]string{}, guests: map[uint64]*time.Timer{}, slurmd: map[string]uint64{}}
	w.judge = newJudge(w)
	w.cfg = w.parse(s.nodesets)
	w.setupConfig = w.cfg

	cloud := s.cloud
	cloud.Seed, cloud.OnBoot, cloud.OnDeath, cloud.OnMutation = s.seed, w.boot, w.die, w.judge.mutation
	if cloud.InsertDuration == 0 {
		cloud.RequestLatency, cloud.InsertDuration, cloud.DeleteDuration = 50*time.Millisecond, 8*time.Second, 15*time.Second
	}
	if s.credentials {
		cloud.Token, w.switches.token = "first", "first"
		must(t, os.WriteFile(dir+"/key.json", []byte(`{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":"r"}`), 0o600))
	}
	w.cloud = gcesim.New(cloud)
	w.cloud.AddRegion(project, region)
	w.cloud.AddRegion(project, region, s.zones...)
	w.grant(seed.Uses(w.cfg)...)
	must(t, w.cloud.AddSubnet(gcesim.Subnet{Project: project, Region: region, Name: "fixed", CIDR: "127.77.0.0/20"}))
	must(t, w.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: strangersPolicy, Description: "slurm-gcpd:other:n"}))
	w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "base", Metadata: map[string]string{"startup-script": "join"}})
	w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "spot-stop", Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot, TerminationAction: "STOP", OnHostMaintenance: "TERMINATE"}})

	cluster := s.slurm
	cluster.ResumeTimeout, cluster.SuspendTimeout = cmp.Or(cluster.ResumeTimeout, resumeTimeout), 2*time.Minute
	if cluster.SuspendTime == 0 {
		cluster.SuspendTime = suspendTime
	}
	cluster.JobStartTick, cluster.SlurmctldTimeout, cluster.Latency = time.Second, 20*time.Second, 20*time.Millisecond
	cluster.OnHook, cluster.OnCommand, cluster.OnJob, cluster.Fault = w.hook, w.judge.command, w.jobEvent, w.slurmFault
	cluster.OnReboot, cluster.OnLookUp = w.reboot, w.judge.lookUp
	cluster.Partitions = []slurm.Partition{{Name: "all", Nodes: "ALL"}}
	var always []string
	for _, set := range w.cfg.Nodesets {
		list := hostlist.Compress(set.Nodes)
		cluster.Nodes = append(cluster.Nodes, slurmsim.NodeSpec{Names: list, CPUs: cmp.Or(w.setup.nodeCPUs, 2)})
		partition := slurm.Partition{Name: set.Name, Nodes: list}
		if s.downOnIdle && set.SliceSize <= 1 {
			partition.Exclusive, partition.PowerDownOnIdle = true, true
		}
		if set.UsesMIGs() {
			partition.ResumeTimeout = new(w.cfg.ResumeTimeoutOf([]string{set.Name}, resumeTimeout))
		}
		cluster.Partitions = append(cluster.Partitions, partition)
		always = append(always, set.Nodes[:ifElse(set.TimedByDaemon(), len(set.Nodes), set.MinNodes)]...)
	}
	cluster.SuspendExcNodes = strings.Trim(cluster.SuspendExcNodes+","+hostlist.Compress(always), ",")
	if len(cluster.Controllers) == 0 {
		cluster.Controllers = []string{"primary"}
	}
	for _, name := range cluster.Controllers {
		w.hosts = append(w.hosts, &host{w: w, name: name, dir: dir + "/" + name})
	}
	var err error
	w.slurm, err = slurmsim.New(cluster)
	must(t, err)
	if s.seeded {
		seed.Cloud(w.cloud, w.cfg, seed.DefaultMachineType)
		w.grantWhatCheckAsks()
	}
	return w
}

// grant adds to the daemon's role, as an administrator would with the manual.
func (w *world) grant(uses ...iam.Use) {
	var all []iam.Use
	locked(w, func() {
		w.granted = append(w.granted, uses...)
		all = slices.Clone(w.granted)
	})
	seed.Grant(w.cloud, all...)
}

func (w *world) parse(nodesets string) *config.Config {
	compute := `endpoint = "http://127.0.0.1:1"`
	if w.setup.credentials {
		compute = fmt.Sprintf("endpoint = \"https://compute.invalid\"\ncredentials_file = %q", w.dir+"/key.json")
	}
	text := fmt.Sprintf("cluster = \"c\"\nproject = %q\nregion = %q\n[daemon]\n%s\n[cost]\n%s\n[compute]\n%s\n%s", project, region, w.setup.daemon, w.setup.cost, compute, nodesets)
	cfg, err := config.Parse("/config.toml", []byte(text))
	must(w.t, err)
	return cfg
}

// limit edits the [cost] table.
func (w *world) limit(keys string) {
	w.log("the [cost] table is now: " + keys)
	w.setup.cost = keys
	must(w.t, w.reconfigure(w.setup.nodesets))
}

func (w *world) close() {
	locked(w, func() {
		w.closed = true
		for _, timer := range w.guests {
			timer.Stop()
		}
	})
	for _, h := range w.hosts {
		h.kill()
		h.running.Wait()
	}
	w.slurm.Close()
	w.cloud.Close()
	if w.t.Failed() || *showTrace {
		// Not t.Log, which a long soak would show only at its end.
		fmt.Printf("the story of %s:\n%s\n", w.t.Name(), strings.Join(w.trace, "\n"))
	}
}

func locked(w *world, f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) config() (cfg *config.Config) {
	locked(w, func() { cfg = w.cfg })
	return cfg
}

func (w *world) current() (s switches) {
	locked(w, func() { s = w.switches })
	return s
}

func (w *world) set(edit func(*switches)) { locked(w, func() { edit(&w.switches) }) }

func (w *world) log(text string) {
	line := fmt.Sprintf("%14.9f %s", time.Since(w.began).Seconds(), strings.ReplaceAll(text, w.dir, ""))
	locked(w, func() { w.trace = append(w.trace, line) })
}

// chance returns a number in [0, 1) that depends only on the seed, the time and
// the key, and so not on which goroutine asks first.
func (w *world) chance(key string) float64 {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, key, w.setup.seed, time.Since(w.began).Nanoseconds()) // a hash never fails
	mixed := h.Sum64() * 0x9e3779b97f4a7c15
	return float64((mixed^mixed>>29)*0xbf58476d1ce4e5b9>>11) / (1 << 53)
}

// dawdle gives a call an instant of its own, so that no two race. It is an even nanosecond,
// which leaves the odd one after it for the daemon's turn.
func (w *world) dawdle(key string) {
	now := time.Since(w.began)
	end := (now+time.Duration(w.chance(key)*float64(100*time.Microsecond)))&^1 + 2
	locked(w, func() {
		// Calls that are alike and begin together must end together, or a race would say which comes first.
		call := fmt.Sprint(now, key)
		for w.instants[end] != "" && w.instants[end] != call {
			end += 2
		}
		w.instants[end] = call
	})
	time.Sleep(end - now)
}

func (w *world) slurmFault(c slurmsim.Command) slurmsim.Fault {
	fault := slurmsim.NoFault
	if choose := w.current().slurmFault; choose != nil {
		fault = choose(c)
	}
	if fault != slurmsim.NoFault {
		w.judge.hindered()
	}
	return fault
}

func (w *world) hook(call slurmsim.Hook) {
	w.dawdle(call.Nodes)
	s := w.current()
	w.log(fmt.Sprintf("hook %s %s on %s (lost: %t)", call.Kind, call.Nodes, call.Controller, s.loseHooks))
	w.judge.hook(call)
	if s.loseHooks {
		return
	}
	request := inbox.Request{Kind: inbox.Kind(call.Kind), At: time.Now(), Nodes: call.Nodes, ResumeFile: call.ResumeFile}
	if s.loseJobData {
		request.ResumeFile = []byte("{broken")
	}
	w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.name == call.Controller })].deliver(request)
}

func (w *world) boot(vm gcesim.VM) {
	s, booted := w.current(), time.Now()
	w.log(fmt.Sprintf("vm %s boots in %s, id %d", vm.Name, vm.Zone, vm.ID))
	w.judge.note(func() { w.judge.lastBoot = booted })
	if s.mute || vm.Labels[muteLabel] != "" || vm.Labels[strangerLabel] != "" {
		return
	}
	slurmd := slurmsim.Slurmd{Addr: vm.IP, BootTime: booted, EpilogFails: s.badEpilog}
	if s.invalid {
		slurmd.Invalid = "Low RealMemory"
	}
	locked(w, func() {
		if w.closed {
			return
		}
		w.guests[vm.ID] = time.AfterFunc(bootTime+time.Duration(vm.ID%uint64(time.Second)), func() {
			if s.unfit {
				w.findUnfit(vm)
				return
			}
			locked(w, func() { w.slurmd[vm.Name] = vm.ID })
			_ = w.slurm.StartSlurmd(vm.Name, slurmd) // a login VM is no node
			w.judge.registered(vm.Name)
		})
	})
}

func (w *world) die(vm gcesim.VM) {
	w.log(fmt.Sprintf("vm %s dies in %s, id %d", vm.Name, vm.Zone, vm.ID))
	w.judge.note(func() { w.judge.diedAt[vm.Name] = time.Now() })
	serving := false
	locked(w, func() {
		if timer := w.guests[vm.ID]; timer != nil {
			timer.Stop()
		}
		delete(w.guests, vm.ID)
		if serving = w.slurmd[vm.Name] == vm.ID; serving {
			delete(w.slurmd, vm.Name)
		}
	})
	if serving {
		w.slurm.StopSlurmd(vm.Name)
	}
}

// reboot is RebootProgram, which only a slurmd can run.
func (w *world) reboot(name string) {
	for _, vm := range w.cloud.VMs() {
		serving := false
		if locked(w, func() { serving = w.slurmd[name] == vm.ID }); serving {
			w.killSlurmd(name)
			w.boot(vm)
		}
	}
}

func (w *world) killSlurmd(name string) {
	locked(w, func() { delete(w.slurmd, name) })
	w.slurm.StopSlurmd(name)
}

// addVM plants a VM that has our marks, and any further labels.
func (w *world) addVM(name, zone string, status gcesim.Status, more ...string) gcesim.VM {
	vm, err := w.tryAddVM(name, zone, status, more...)
	must(w.t, err)
	return vm
}

func (w *world) tryAddVM(name, zone string, status gcesim.Status, more ...string) (gcesim.VM, error) {
	labels := map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: "compute", instance.SpecLabel: "v0-old", instance.ManagedLabel: w.stamp()}
	for _, key := range more {
		labels[key] = "true"
	}
	return w.cloud.AddVM(gcesim.VM{Project: project, Zone: zone, Name: name, Status: status, Labels: labels})
}

// addStranger plants a VM that is not ours.
func (w *world) addStranger(name, zone string, labels map[string]string) (gcesim.VM, error) {
	labels[strangerLabel] = "true"
	return w.cloud.AddVM(gcesim.VM{Project: project, Zone: zone, Name: name, Labels: labels})
}

// nodeVMs returns the VMs of nodes that are ours.
func (w *world) nodeVMs() []gcesim.VM {
	return slices.DeleteFunc(w.cloud.VMs(), func(vm gcesim.VM) bool {
		return vm.Labels[strangerLabel] != "" || vm.Labels[instance.RoleLabel] != "compute"
	})
}

func (w *world) submit(spec slurmsim.JobSpec) slurm.JobID {
	id, err := w.slurm.Submit(spec)
	must(w.t, err)
	return id
}

func (w *world) node(name string) slurm.Node {
	n, _ := w.slurm.Node(name)
	return n
}

func (w *world) job(id slurm.JobID) slurmsim.Job {
	job, _ := w.slurm.Job(id)
	return job
}

// within reports whether the condition comes to hold in that much virtual time.
func within(limit time.Duration, condition func() bool) bool {
	step := max(100*time.Millisecond, limit/500)
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(step) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (w *world) await(limit time.Duration, what string, condition func() bool) {
	w.t.Helper()
	if !within(limit, condition) {
		w.t.Fatalf("not within %s: %s", limit, what)
	}
}
