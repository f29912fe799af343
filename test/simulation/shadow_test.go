package simulation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// startShadow runs a daemon in shadow mode beside the first controller's. Any
// change that leaves its process fails the test.
func (w *world) startShadow() *host {
	h := &host{w: w, name: w.hosts[0].name, dir: w.dir + "/shadow", shadow: true}
	h.start()
	return h
}

func (h *host) stop() {
	h.kill()
	h.running.Wait()
}

func TestShadowSendsNoMutation(t *testing.T) {
	for seed := uint64(1); seed <= max(1, *seedCount/8); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			s := randomSetup(seed, random)
			simulate(t, s, func(w *world) {
				shadow := w.startShadow()
				defer shadow.stop()
				// Hooks that reach it all the same must not get anything out of it either.
				shadow.deliver(inbox.Request{Kind: inbox.Resume, At: time.Now(), Nodes: "c-any-[3-4],c-fixed-0,c-wide-[0-1]"})
				newChaos(w, random).run()
				if shadow.process.Load().counter("shadow_actions_total") == 0 {
					w.t.Error("it would have done nothing")
				}
			})
		})
	}
}

func TestShadowSaysOnceWhatItWouldHaveDone(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`provisioning = "spot"`), func(w *world) {
		shadow := w.startShadow()
		defer shadow.stop()
		time.Sleep(5 * time.Second)
		job, vm := w.run("c-n-0"), w.vm("c-n-0")
		w.hosts[0].kill()
		orphan := w.addVM("c-n-5", zoneA, gcesim.StatusRunning, muteLabel)
		must(w.t, w.cloud.Preempt(vm.ID))
		waiting := w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
		time.Sleep(150 * time.Second)

		p := shadow.process.Load()
		equal(w, "creates", p.counter("shadow_actions_total", "create", "resume"), 2)
		equal(w, "deletes", p.counter("shadow_actions_total", "delete", "orphan"), 1)
		equal(w, "failures", p.counter("shadow_actions_total", "update", "preempted"), 1)
		equal(w, "the orphan exists", w.exists(orphan), true)
		equal(w, "comment", w.job(job).AdminComment, "")
		equal(w, "the waiting job", w.job(waiting).State, slurm.Configuring)
	})
}

func TestShadowRefusesAHold(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		shadow := w.startShadow()
		defer shadow.stop()
		w.run("c-n-0")
		p := shadow.process.Load()
		err := errOf(p.Hold(w.t.Context(), control.Hold{Nodes: "c-n-0", Keep: true}))
		w.refuses(err, "shadow")
		equal(w, "label", w.vm("c-n-0").Labels[instance.HoldLabel], "")
	})
}

func TestShadowDoesNotSayThatJobsHaveLostANode(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`provisioning = "spot"`), func(w *world) {
		defer w.startShadow().stop()
		w.run("c-n-0")
		w.hosts[0].kill()
		must(t, w.cloud.Preempt(w.vm("c-n-0").ID))
		time.Sleep(2 * time.Minute)
		equal(w, "it has seen the loss", w.logged("took back the Spot VM"), true)
		equal(w, "it says so", w.logged("jobs lost their node"), false)
	})
}
