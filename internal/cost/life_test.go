package cost

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
)

func stamp(second millis) gce.Stamp { return gce.Stamp(second * ledger.Second) }

// running returns a life that has started at second 100, and was last seen at 200.
func running() *life {
	l := &life{Life: ledger.Life{Kind: &ledger.Kind{}, Level: ledger.Stopped, Charged: 100 * ledger.Second}}
	l.see(gce.Running, gce.Usage{Started: stamp(100)}, 200*ledger.Second, 200*ledger.Second)
	return l
}

// atMost returns how long the bound allows for at a level, minimums included.
func atMost(l *life, level ledger.Level) (length time.Duration) {
	from := l.Charged
	for _, s := range l.Spans {
		if s.High == level {
			length += (s.Until - from).Duration()
		}
		if from = s.Until; level == ledger.Running {
			length += s.Extra[2].Duration()
		}
	}
	return length
}

func TestRepairDuringADeleteMayBeginAnotherRun(t *testing.T) {
	l := running()
	l.deleting = true
	l.see(gce.Repairing, gce.Usage{Started: stamp(100)}, 210*ledger.Second, 210*ledger.Second)
	l.deleted(gce.Teardown{Began: stamp(220), Ended: stamp(230)}, 230*ledger.Second)
	if got := atMost(l, ledger.Running); got != 3*time.Minute+clockError.Duration() {
		t.Errorf("it may have been billed for two minutes and a minimum, and the bound is %s", got)
	}
}

func TestLongGapBeforeADeleteMayHideARestart(t *testing.T) {
	for began, want := range map[millis]time.Duration{215: 115 * time.Second, 230: 130*time.Second + time.Minute} {
		l := running()
		l.deleted(gce.Teardown{Began: stamp(began), Ended: stamp(240)}, 240*ledger.Second)
		if got := atMost(l, ledger.Running) - clockError.Duration(); got != want {
			t.Errorf("deleted at %d: the bound is %s, want %s", began, got, want)
		}
	}
}

func TestFirstMinuteMayEndInASuspension(t *testing.T) {
	l := &life{Life: ledger.Life{Kind: &ledger.Kind{}, Level: ledger.Stopped, Charged: 100 * ledger.Second}}
	l.see(gce.Running, gce.Usage{Started: stamp(100)}, 110*ledger.Second, 110*ledger.Second)
	l.deleted(gce.Teardown{Began: stamp(125), Ended: stamp(130)}, 130*ledger.Second)
	if got := atMost(l, ledger.Running) - clockError.Duration(); got != 75*time.Second {
		t.Errorf("it may have been billed a minimum and 15 s of memory, and the bound is %s", got)
	}
}

func TestStoppedVMMayHaveBeenStartedBeforeItWent(t *testing.T) {
	for name, end := range map[string]func(*life){
		"deleted":  func(l *life) { l.deleted(gce.Teardown{Began: stamp(240), Ended: stamp(250)}, 250*ledger.Second) },
		"vanished": func(l *life) { l.vanish(240 * ledger.Second) },
	} {
		l := running()
		l.see("TERMINATED", gce.Usage{Started: stamp(100), Stopped: stamp(200)}, 210*ledger.Second, 210*ledger.Second)
		if end(l); atMost(l, ledger.Running) != 130*time.Second+time.Minute {
			t.Errorf("%s: the bound is %s", name, atMost(l, ledger.Running))
		}
	}
}

func TestSlowReadDoesNotEndASuspensionEarly(t *testing.T) {
	for _, deleting := range []bool{true, false} {
		l, usage := running(), gce.Usage{Started: stamp(100), Stopped: stamp(200)}
		l.see(gce.Suspended, usage, 210*ledger.Second, 210*ledger.Second)
		l.deleting = deleting
		l.see("TERMINATED", usage, 250*ledger.Second, 260*ledger.Second)
		l.deleted(gce.Teardown{Began: stamp(260), Ended: stamp(270)}, 270*ledger.Second)
		if got := atMost(l, ledger.Suspended); got != time.Minute {
			t.Errorf("deleting %t: it may have been suspended for a minute, and the bound is %s", deleting, got)
		}
	}
}

// Reads overlap, so the one that began later may show the earlier state.
func TestOldReadDoesNotBeginAnEndedRunAgain(t *testing.T) {
	l := running()
	started := gce.Usage{Started: gce.Stamp(l.Started)}
	stopped := gce.Usage{Started: started.Started, Stopped: gce.Stamp(l.known() + ledger.Second)}
	at := l.known() + 10*ledger.Second
	l.see(gce.Terminated, stopped, at, at+20*ledger.Second)
	if l.see(gce.Running, started, at+ledger.Second, at+21*ledger.Second) || l.Level != ledger.Stopped {
		t.Errorf("it is taken to run again: %+v", l.Spans)
	}
}

func TestSlowListsThatShowABootingVMDoNotEndItsLife(t *testing.T) {
	m, l := New(&fleet.Fleet{}, nil), running()
	m.fleet.Now = time.Unix(230, 0)
	m.Load(ledger.State{})
	vm := instance.VM{Ref: gce.Ref{Zone: "z", ID: 1}, Status: "STAGING", EverListed: true}
	l.VM, l.seenAt, m.lives[vm.ID] = vm.Ref, 50*ledger.Second, l // the create, which began then, has shown it running
	for _, began := range []time.Time{time.Unix(60, 0), time.Unix(90, 0)} {
		m.Saw(&vm, began)
		m.Listed(map[gce.Zone]time.Time{vm.Location(): began}, true)
	}
	if l.Level != ledger.Running {
		t.Errorf("it is taken to have gone: %+v", l.Spans)
	}
}

func TestOrderIsKeptUntilListsWouldShowItsVMs(t *testing.T) {
	m := New(&fleet.Fleet{}, nil)
	m.fleet.Now = time.Unix(1000, 0)
	m.Load(ledger.State{})
	kept := func() bool {
		m.forgetOrders()
		defer m.Written()
		return m.Batch().Orders["id"] != nil
	}
	m.Ordered("id", "n", []string{"c-n-0"}, &ledger.Kind{}, m.fleet.Now)
	m.OrderEnded("id", func(string) bool { return false })
	if !kept() {
		t.Error("a restart would not know what the VM is")
	}
	m.fleet.Now = m.fleet.Now.Add(fleet.ListCatchesUp + time.Second)
	if m.Listed(nil, true); kept() {
		t.Error("the order has outlasted the lag of lists")
	}
}

func TestRunBeginsWhenTheCloudSaysEvenIfItIsFirstSeenStopping(t *testing.T) {
	l := &life{Life: ledger.Life{Kind: running().Kind, Level: ledger.Stopped}}
	l.see("STAGING", gce.Usage{}, 11*ledger.Second, 11*ledger.Second) // by our clock, which is ahead
	l.see("STOPPING", gce.Usage{Started: stamp(10), Stopped: stamp(40)}, 41*ledger.Second, 41*ledger.Second)
	if got := l.Spans[0]; got.Until != 10*ledger.Second || got.Level != ledger.Stopped {
		t.Errorf("its spans are %+v", l.Spans)
	}
}

func TestVMThatTheCloudOnlyTriedToMakeCostsNothingForCertain(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(*life, millis)
		charged ledger.Level
	}{
		"its create fails":    {(*life).unmade, ledger.Gone},
		"it leaves the lists": {(*life).vanish, ledger.Stopped},
		"it is deleted by us": {func(l *life, now millis) { l.deleted(gce.Teardown{Began: stamp(35)}, now) }, ledger.Stopped},
	} {
		l := &life{Life: ledger.Life{Kind: &ledger.Kind{}, Level: ledger.Stopped, Charged: 10 * ledger.Second}}
		l.see("PROVISIONING", gce.Usage{}, 30*ledger.Second, 30*ledger.Second)
		c.end(l, 40*ledger.Second)
		if first := l.Spans[0]; first.Low != ledger.Gone || first.Level != c.charged || first.High != ledger.Stopped {
			t.Errorf("%s: %+v", name, l.Spans)
		}
	}
}
