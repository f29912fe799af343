package rules_test

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const name = "c-n-0"

func decide(c tabletop.Cluster) rules.Action { return rules.Decide(c.World(), c.Fleet.Node(name)) }

func TestFailureAboutOneJobLapsesWithItsWait(t *testing.T) {
	waiting := slurm.Job{ID: 7, State: slurm.Configuring}
	for story, test := range map[string]struct {
		jobs []slurm.Job
		age  time.Duration
		want rules.Verb
	}{
		"it still waits":         {[]slurm.Job{waiting}, 0, rules.Update},
		"the answer is late":     {[]slurm.Job{waiting}, time.Minute, rules.AskSlurm},
		"it has started":         {[]slurm.Job{{ID: 7, State: slurm.Running}}, 0, rules.Spare},
		"it has gone":            {[]slurm.Job{{ID: 8, State: slurm.Configuring}}, 0, rules.Spare},
		"another runs beside it": {[]slurm.Job{waiting, {ID: 8, State: slurm.Running}}, 0, rules.Spare},
	} {
		c := tabletop.New(t, "max_nodes = 1")
		c.Start(name)
		c.Fleet.Node(name).Fail(fleet.Cause{Reason: fleet.Expiring, Keeps: 7})
		c.Fleet.Node(name).Told([]slurm.JobID{7}, fleet.LostJobs{})
		view := tabletop.View(slurm.Allocated, 0, test.jobs...)
		view.Age = test.age
		if c.Show(name, view); decide(c).Verb != test.want {
			t.Errorf("%s: verb %d, want %d", story, decide(c).Verb, test.want)
		}
	}
}

// One rule finds a lost VM and another checks it again. They must agree, or the node
// would be failed and spared without end.
func TestLostVMIsNotFailedOnASearchFromBeforeTheBoot(t *testing.T) {
	for booted, want := range map[time.Duration]rules.Verb{time.Hour: rules.Fail, time.Second: rules.Search} {
		c := tabletop.New(t, "max_nodes = 1")
		c.Start(name)
		n := c.Fleet.Node(name)
		vm := c.VM(n)
		vm.Ref, vm.Status = n.Boot().VM, gce.Terminated
		n.Begin(fleet.Search)
		n.EndSearch([]gce.Instance{vm}, true, nil)
		n.Approve(true)
		c.Advance(10 * time.Second)
		view := tabletop.View(slurm.Idle, 0)
		view.BootTime = c.Fleet.Now.Add(-booted)
		if c.Show(name, view); decide(c).Verb != want {
			t.Errorf("booted %s ago: verb %d, want %d", booted, decide(c).Verb, want)
		}
	}
}

func TestNodeThatIsToPowerDownHasRegisteredOnlyIfItRunsAJob(t *testing.T) {
	for base, want := range map[slurm.Base]bool{slurm.Allocated: true, slurm.Mixed: true, slurm.Idle: false, slurm.Down: false} {
		c := tabletop.New(t, "max_nodes = 1")
		c.Deliver(c.Order(name, 7))
		c.Show(name, tabletop.View(base, slurm.Cloud|slurm.PowerDownRequested))
		if got := decide(c).Verb == rules.Register; got != want {
			t.Errorf("%s: registered is %t, want %t", base, got, want)
		}
	}
}

// The next slice waits for the old one to go, and that for the work.
func TestHostWorkWaitsOnlyForJobsOnTheSliceItTakesDown(t *testing.T) {
	empty := tabletop.New(t, "max_nodes = 2")
	for story, test := range map[string]struct {
		other store.Node
		flags slurm.Flags
		want  rules.Verb
	}{
		"a job runs":                     {store.Node{Boot: &store.Boot{}}, 0, rules.Nothing},
		"beside work that goes on":       {store.Node{Boot: &store.Boot{}, Work: &store.Work{Stage: store.WorkDone}}, 0, rules.Nothing},
		"a job waits for this slice":     {store.Node{Boot: &store.Boot{}}, slurm.PoweringUp, rules.Nothing},
		"a job waits for the next slice": {store.Node{Request: &store.Request{Kind: inbox.Resume}}, slurm.PoweringUp, rules.SendWork},
	} {
		c := empty.With(store.State{Nodes: map[string]*store.Node{name: {Work: &store.Work{}}, "c-n-1": &test.other}})
		c.Show(name, tabletop.View(slurm.Idle, slurm.PoweredDown))
		c.Show("c-n-1", tabletop.View(slurm.Allocated, test.flags))
		actions := []rules.Action{{Verb: rules.SendWork}, {}}
		if rules.Couple(c.World(), c.Fleet.All(), actions); actions[0].Verb != test.want {
			t.Errorf("%s: verb %d, want %d", story, actions[0].Verb, test.want)
		}
	}
}

func TestNoVMIsBoughtThatNewFilesWouldReject(t *testing.T) {
	for cpus, want := range map[int]rules.Verb{1: rules.Create, 512: rules.Nothing} {
		c := tabletop.New(t, "max_nodes = 1")
		c.Fleet.Define(map[string]*slurm.Definition{name: {Size: slurm.Size{CPUs: cpus}}})
		if c.Hook(inbox.Resume, name, 7); decide(c).Verb != want {
			t.Errorf("with %d CPUs on disk: verb %d, want %d", cpus, decide(c).Verb, want)
		}
	}
}

func TestVMUnderRepairMayHaveComeUpSinceALateAnswer(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1")
	c.Start(name)
	n := c.Fleet.Node(name)
	vm, _ := n.Primary()
	vm.Status = gce.Repairing
	n.Remember(vm.VM)
	c.Hook(inbox.ResumeFail, name, 0)
	c.Advance(time.Minute)
	view := tabletop.View(slurm.Down, slurm.Cloud)
	view.Age = time.Minute
	if c.Show(name, view); decide(c).Verb != rules.Update {
		t.Errorf("got %+v, want the node to be powered down first", decide(c))
	}
}
