package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// What the scripts in node/ say. test/cluster runs the scripts themselves.
const (
	noticeReason = "slurm-gcpd: preempted: Compute Engine has given notice"
	sickReason   = "slurm-gcpd: unhealthy: GPU 3 has 2 uncorrected ECC errors"
)

func (w *world) serves(vm gcesim.VM) (serving bool) {
	locked(w, func() { serving = w.slurmd[vm.Name] == vm.ID })
	return serving
}

// report has a node that is up drain itself, unless somebody else has set it aside.
func (w *world) report(name, reason string) bool {
	n := w.node(name)
	if sidelined(n) || n.Has(slurm.PoweringUp|slurm.PoweringDown|slurm.PoweredDown|slurm.RebootRequested|slurm.RebootIssued) {
		return false
	}
	w.log(fmt.Sprintf("node: %s drains itself: %s", name, reason))
	return w.slurm.Admin("update", "nodename="+name, "state=drain", "reason="+reason) == nil
}

// recover is a health check that passes again.
func (w *world) recover(vm gcesim.VM) {
	if n := w.node(vm.Name); w.serves(vm) && n.Reason == sickReason && n.Has(slurm.Drain) && n.Base != slurm.Down && !n.Has(slurm.PoweringDown|slurm.PoweredDown) {
		w.log("node: " + vm.Name + " undrains itself")
		_ = w.slurm.Admin("update", "nodename="+vm.Name, "state=undrain") // no controller may run
	}
}

func (w *world) findUnfit(vm gcesim.VM) {
	if n, isNode := w.slurm.Node(vm.Name); isNode && n.Has(slurm.PoweringUp) {
		w.log("node: " + vm.Name + " is unfit")
		_ = w.slurm.Admin("update", "nodename="+vm.Name, fmt.Sprintf("comment=slurm-gcpd: unfit: VM %d: /home is not mounted [/slurm-gcpd]", vm.ID)) // likewise
	}
}

func (w *world) history(subject string) []store.Event {
	explanation, err := w.daemon().Explain(w.t.Context(), subject)
	must(w.t, err)
	return explanation.Events
}

func (w *world) keptConsole(node, text string) bool {
	return slices.ContainsFunc(w.history(node), func(e store.Event) bool { return strings.Contains(e.Console, text) })
}

func TestUnhealthyVMIsReplacedOnceItsJobHasEnded(t *testing.T) {
	for name, c := range map[string]struct {
		more, reason string
		downOnIdle   bool
	}{
		"our check":        {reason: sickReason},
		"one of min_nodes": {more: "min_nodes = 1", reason: sickReason},
		"the site's check": {more: "min_nodes = 1\nreplace.on_drain = ['NHC:*']", reason: "NHC: uncorrected ECC errors"},
		"PowerDownOnIdle":  {more: "replace.on_drain = ['NHC:*']", reason: "NHC: uncorrected ECC errors", downOnIdle: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA + c.more)
			s.downOnIdle = c.downOnIdle
			eachRelease(t, s, func(w *world) {
				job := w.run("c-n-0")
				old := w.vm("c-n-0")
				must(w.t, w.cloud.SetConsole(old.ID, "NVRM: Xid 48"))
				equal(w, "it drains itself", w.report("c-n-0", c.reason), true)
				w.contains("problem", w.awaitProblem(time.Minute, "unhealthy").Detail, "uncorrected ECC errors")
				time.Sleep(10 * time.Minute)
				equal(w, "the job", w.job(job).State, slurm.Running)

				w.slurm.Cancel(job)
				w.await(time.Minute, "the VM goes", func() bool { return !w.exists(old) })
				w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
				equal(w, "losses", w.counter("node_losses_total", "unhealthy"), 1)
				equal(w, "the console is kept", w.keptConsole("c-n-0", "Xid 48"), true)
			})
		})
	}
}

func TestSitesDrainThatNoPatternNamesIsAnAdministrators(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1\nreplace.on_drain = ['NHC:*']"), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		old := w.vm("c-n-0")
		w.report("c-n-0", "do not use, see NHC: later")
		time.Sleep(time.Hour)
		equal(w, "the VM stays", w.exists(old), true)
		equal(w, "so does the drain", w.node("c-n-0").Has(slurm.Drain), true)
	})
}

func TestWrongHealthCheckNeitherEmptiesTheClusterNorBuysWithoutEnd(t *testing.T) {
	const nodes = 40
	for name, atBoot := range map[string]bool{"it fails new VMs too": true, "it fails only VMs that are up": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = 'base'\nmax_nodes = 40\nmin_nodes = 40\n" + inZoneA}, func(w *world) {
				count := func(match func(gcesim.VM) bool) int {
					return len(slices.DeleteFunc(w.nodeVMs(), func(vm gcesim.VM) bool { return !match(vm) }))
				}
				inService := func(vm gcesim.VM) bool { return w.serves(vm) && !sidelined(w.node(vm.Name)) }
				w.await(5*time.Minute, "all are up", func() bool { return count(inService) == nodes })
				time.Sleep(time.Minute)
				w.set(func(s *switches) { s.unfit = atBoot })
				fewest := nodes
				for range 3 * 60 {
					for _, vm := range w.nodeVMs() {
						_ = w.serves(vm) && w.report(vm.Name, sickReason)
					}
					time.Sleep(time.Minute)
					fewest = min(fewest, len(w.nodeVMs()))
				}
				bought := w.counter("resumes_total", "ok") - nodes
				if limit := ifElse(atBoot, 20, 70); fewest < nodes-4 || bought > limit {
					t.Errorf("in three hours %d VMs were bought, and at one time only %d were left", bought, fewest)
				}

				w.set(func(s *switches) { s.unfit = false })
				for _, vm := range w.nodeVMs() {
					w.recover(vm)
				}
				w.await(time.Hour, "all are in service again", func() bool { return count(inService) == nodes })
			})
		})
	}
}

func TestUnfitVMCostsNoJob(t *testing.T) {
	eachRelease(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.unfit = true })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
		w.contains("the job's comment", w.awaitRequeue(time.Minute, job), "unfit: /home is not mounted")
		w.set(func(s *switches) { s.unfit = false })
		w.awaitJob(10*time.Minute, job, slurm.Running)
		equal(w, "losses", w.counter("node_losses_total", "unfit"), 1)
	})
}

func TestUnfitVMsOpenTheBreaker(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1"), func(w *world) {
		w.set(func(s *switches) { s.unfit = true })
		w.contains("problem", w.awaitProblem(10*time.Minute, "breaker_open").Detail, "/home is not mounted")
		equal(w, "VMs bought by then", w.creates(), 3)
	})
}

func TestEarlierVMsFindingFailsNoLaterOne(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		must(w.t, w.slurm.Admin("update", "nodename=c-n-0", "comment=slurm-gcpd: unfit: VM 1: /home is not mounted [/slurm-gcpd]"))
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-n-0", "power_up")
		time.Sleep(2 * time.Minute)
		equal(w, "it still boots", w.node("c-n-0").Has(slurm.PoweringUp), true)
		equal(w, "losses", w.counter("node_losses_total", "unfit"), 0)
	})
}

func TestNoticeTellsTheJobAndFreesTheNodeAsSoonAsItIsIdle(t *testing.T) {
	eachRelease(t, oneNodeset(inZoneA+"min_nodes = 1\nprovisioning = 'spot'"), func(w *world) {
		job := w.run("c-n-0")
		old := w.vm("c-n-0")
		equal(w, "the notice that was ordered", old.Scheduling.Notice, 2*time.Minute)
		w.report("c-n-0", noticeReason)
		w.await(20*time.Second, "the job is told", func() bool { return strings.Contains(w.job(job).AdminComment, "has given notice") })
		equal(w, "its history has that", slices.ContainsFunc(w.history(job.String()), func(e store.Event) bool { return e.Reason == "preempted" }), true)
		time.Sleep(30 * time.Second)
		equal(w, "the job", w.job(job).State, slurm.Running)

		w.slurm.Cancel(job)
		time.Sleep(8 * time.Second)
		equal(w, "the node has had time to requeue it", w.exists(old) && !w.vm("c-n-0").Deleting, true)
		w.await(30*time.Second, "the VM goes", func() bool { return !w.exists(old) })
		w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
		equal(w, "preemptions", w.counter("preemptions_total"), 1)
	})
}

func TestNoticedVMThatGoesUnderItsJobCountsOnce(t *testing.T) {
	eachRelease(t, oneNodeset(inZoneA+"provisioning = 'spot'"), func(w *world) {
		job := w.run("c-n-0")
		w.report("c-n-0", noticeReason)
		time.Sleep(2 * time.Minute)
		must(w.t, w.cloud.Preempt(w.vm("c-n-0").ID))
		w.contains("the job's comment", w.awaitRequeue(time.Minute, job), "took back the Spot VM")
		w.awaitJob(5*time.Minute, job, slurm.Running)
		equal(w, "preemptions", w.counter("preemptions_total"), 1)
	})
}

// Slurm 24.11 gives the Epilog's drain the reason that the check has left behind.
func TestRecoveredNodeWhoseEpilogFailsIsReplaced(t *testing.T) {
	eachRelease(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.badEpilog = true })
		job := w.run("c-n-0")
		old := w.vm("c-n-0")
		w.report("c-n-0", sickReason)
		time.Sleep(time.Minute)
		w.recover(old)
		time.Sleep(time.Minute)
		w.slurm.Cancel(job)
		w.await(time.Minute, "the VM goes", func() bool { return !w.exists(old) })
		w.awaitPool(5*time.Minute, "c-n-0")
	})
}

func TestHeldSliceThatIsOffDoesNotKeepAnUnhealthyOneFromBeingReplaced(t *testing.T) {
	simulate(t, twoSlices("min_nodes = 4"), func(w *world) {
		job := w.run("c-n-4")
		must(t, w.holdVM("c-n-4", true))
		w.slurm.Cancel(job)
		w.await(10*time.Minute, "the held node is down", func() bool { return w.node("c-n-4").Base == slurm.Down })
		sick := w.vm("c-n-0")
		equal(w, "drained", w.report("c-n-0", sickReason), true)
		w.await(10*time.Minute, "the unhealthy VM goes", func() bool { return !w.exists(sick) })
	})
}

func TestHostThatAnAdministratorHasDownedDoesNotKeepAnUnhealthySliceFromBeingReplaced(t *testing.T) {
	for _, name := range []string{"c-n-3", "c-n-4"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, twoSlices("min_nodes = 8"), func(w *world) {
				w.await(5*time.Minute, "all are up", func() bool { return w.status().Nodesets[0].Nodes[control.Up] == 8 })
				must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=down", "reason=do not use"))
				w.hosts[0].loseState(false) // a DOWN node's VM is not taken over, so it never counts as up
				w.hosts[0].start()
				time.Sleep(5 * time.Minute)
				sick := w.vm(name)
				equal(w, "drained", w.report(name, sickReason), true)
				w.await(10*time.Minute, "the unhealthy VM goes", func() bool { return !w.exists(sick) })
				equal(w, "the administrator's reason", w.node("c-n-0").Reason, "do not use")
				w.judge.verdict()
			})
		})
	}
}
