package cluster

import (
	"maps"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const (
	project = "my-project"
	region  = "us-central1"

	brokenConsole = "slurmd: fatal: cannot read munge.key"

	// For ten seconds, slurmctld keeps trying to end a lost node's job at its old address. No real VM
	// is replaced that soon, but a slurmd that starts at once would end the job's next run.
	bootAfterLoss = 12 * time.Second
)

// cloud is a simulated Compute Engine whose VMs run slurmd. It has one template, "compute".
// A node with two VMs fails the test.
type cloud struct {
	*gcesim.Cloud
	url string
	// brokenImage makes VMs boot to brokenConsole, and not start slurmd.
	brokenImage atomic.Bool

	t     *testing.T
	slurm *slurmtest.Cluster

	mu      sync.Mutex
	creates map[string]int
	written map[string]int // by method
	deleted map[uint64]bool
	lost    map[string]bool // the nodes whose last VM died without a delete
	granted []iam.Use
	closed  bool
}

func newCloud(t *testing.T, slurm *slurmtest.Cluster, opts gcesim.Options) *cloud {
	c := &cloud{t: t, slurm: slurm, creates: map[string]int{}, written: map[string]int{}, deleted: map[uint64]bool{}, lost: map[string]bool{}}
	opts.OnBoot, opts.OnDeath, opts.OnMutation = c.boot, c.died, c.mutated
	opts.OnRequest = func(r gcesim.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if r.Write {
			c.written[r.Method]++
		}
	}
	c.Cloud = gcesim.New(opts)
	c.AddRegion(project, region)
	c.AddTemplate(gcesim.Template{Project: project, Name: "compute"})
	server := httptest.NewServer(c.Cloud)
	c.url = server.URL
	t.Cleanup(func() {
		c.Close()
		server.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.closed = true
	})
	return c
}

// grant adds to the daemon's role, as an administrator would with the manual.
func (c *cloud) grant(uses ...iam.Use) {
	c.granted = append(c.granted, uses...)
	seed.Grant(c.Cloud, c.granted...)
}

func (c *cloud) boot(vm gcesim.VM) {
	if c.brokenImage.Load() {
		_ = c.SetConsole(vm.ID, "Booting the kernel.\n"+brokenConsole+"\n") // it may have gone already
		return
	}
	if vm.Name == dynamicNode {
		c.slurm.StartDynamicSlurmd(vm.Name, "Feature=dyn")
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost[vm.Name] {
		c.slurm.StartSlurmdAfter(vm.Name, bootAfterLoss)
	} else {
		c.slurm.StartSlurmd(vm.Name)
	}
}

func (c *cloud) died(vm gcesim.VM) {
	c.slurm.KillSlurmd(vm.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost[vm.Name] = !c.deleted[vm.ID]
}

func (c *cloud) mutated(m gcesim.Mutation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.Kind == gcesim.MutationDelete {
		c.deleted[m.VM.ID] = true
	}
	if m.Kind != gcesim.MutationCreate || c.closed {
		return
	}
	c.creates[m.VM.Name]++
	for _, vm := range c.VMs() {
		if vm.Name == m.VM.Name && vm.ID != m.VM.ID && !vm.Doomed && !vm.Created.After(m.Time) {
			c.t.Errorf("%s has two VMs, in %s and %s", vm.Name, vm.Zone, m.VM.Zone)
		}
	}
}

// writes counts the calls so far that would change something, by method.
func (c *cloud) writes() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.written)
}

// created returns how many VMs have been made for a node so far.
func (c *cloud) created(node string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.creates[node]
}

// wantCreated checks how many VMs have been made for each of the nodes.
func (c *cloud) wantCreated(want int, nodes ...string) {
	c.t.Helper()
	for _, node := range nodes {
		if got := c.created(node); got != want {
			c.t.Errorf("%d VMs were made for %s, want %d", got, node, want)
		}
	}
}

// waitVM waits until a node has a running VM.
func (c *cloud) waitVM(node string) (vm gcesim.VM) {
	c.t.Helper()
	c.slurm.WaitFor("a running VM for "+node, func() bool {
		vm, _ = c.FindVM(node)
		return vm.Status == gcesim.StatusRunning && !vm.Deleting
	})
	return vm
}

// wantRunning checks that this very VM still runs.
func (c *cloud) wantRunning(vm gcesim.VM) {
	c.t.Helper()
	if now, _ := c.FindVM(vm.Name); now.ID != vm.ID || now.Status != gcesim.StatusRunning || now.Deleting {
		c.t.Errorf("VM %d of %s no longer runs; the cloud has %+v", vm.ID, vm.Name, now)
	}
}

// setStock sets how many VMs of a machine type, or of any if that is empty, each zone holds.
func (c *cloud) setStock(machineType string, vms int) {
	for _, zone := range []string{"-a", "-b", "-c"} {
		c.SetCapacity(gcesim.Pool{Zone: region + zone, MachineType: machineType}, vms)
	}
}

// gate holds some requests back, before they take effect.
type gate struct {
	reached atomic.Bool
	open    func()
}

// holdBack keeps the writes that name a node waiting until the gate is opened. It replaces any other faults.
func (c *cloud) holdBack(node string) *gate {
	opened := make(chan struct{})
	g := &gate{open: sync.OnceFunc(func() { close(opened) })}
	c.t.Cleanup(g.open)
	c.SetFaults(func(r gcesim.Request) gcesim.Fault {
		if r.Write && slices.Contains(r.Names, node) {
			g.reached.Store(true)
			<-opened
		}
		return gcesim.Fault{}
	})
	return g
}
