package simulation

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// keptVM has two VMs fail to register, and returns the one that stays.
func (w *world) keptVM() gcesim.VM {
	w.t.Helper()
	w.set(func(s *switches) { s.mute = true })
	job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})
	w.contains("comment", w.awaitRequeue(resumeTimeout+time.Minute, job), "unregistered")
	w.slurm.Cancel(job)
	w.set(func(s *switches) { s.mute = false })
	time.Sleep(3 * time.Minute)
	if vms := w.nodeVMs(); len(vms) != 1 {
		w.t.Fatalf("%d VMs are kept", len(vms))
	}
	return w.nodeVMs()[0]
}

func TestKeepFailedKeepsOneVMForItsTime(t *testing.T) {
	for name, upset := range map[string]func(*host){
		"undisturbed": func(*host) {},
		"restart":     func(h *host) { h.kill(); h.start() },
		"state lost":  func(h *host) { h.loseState(false); h.start() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(`keep_failed = "1h"`), func(w *world) {
				vm := w.keptVM()
				w.contains("label", vm.Labels[instance.HoldLabel], "v1-until-9466")
				upset(w.hosts[0])
				time.Sleep(time.Minute)
				w.contains("problem", w.awaitProblem(0, "held").Detail, "keep_failed")
				e := w.explain(vm.Name, "keep_failed lets its VM go", "gcloud compute ssh "+vm.Name)
				job := w.submit(slurmsim.JobSpec{NodeList: vm.Name})
				time.Sleep(time.Until(e.Next[0].At) - time.Second)
				equal(w, "it is there just before", w.exists(vm), true)
				w.await(5*time.Minute, "the delete", func() bool { return !w.exists(vm) })
				w.awaitJob(10*time.Minute, job, slurm.Running)
				equal(w, "failures of a job that wanted the node", len(w.job(job).Failures), 0)
			})
		})
	}
}

func TestKeptVMCanGoEarly(t *testing.T) {
	for name, end := range map[string]func(*world, gcesim.VM){
		"release":        func(w *world, vm gcesim.VM) { must(w.t, w.holdVM(vm.Name, false)) },
		"the key is cut": func(w *world, _ gcesim.VM) { w.edit("") },
		"pause": func(w *world, _ gcesim.VM) {
			must(w.t, errOf(w.daemon().Pause(w.t.Context(), control.Pause{Paused: true})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(`keep_failed = "1h"`), func(w *world) {
				vm := w.keptVM()
				w.judge.note(func() { w.judge.letGo = vm.ID })
				end(w, vm)
				w.awaitNoVMs(5 * time.Minute)
			})
		})
	}
}

func TestHoldOutlastsKeepFailed(t *testing.T) {
	simulate(t, oneNodeset(`keep_failed = "1h"`), func(w *world) {
		vm := w.keptVM()
		must(t, w.holdVM(vm.Name, true))
		time.Sleep(2 * time.Hour)
		equal(w, "it is there", w.exists(vm), true)
	})
}

func TestHoldAndReleaseAreNotOvertakenByTheLabelOfKeepFailed(t *testing.T) {
	for name, keep := range map[string]bool{"hold": true, "release": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(`keep_failed = "1h"`), func(w *world) {
				w.keepSlowly("c-n-0", 5*time.Second)
				vm := w.vm("c-n-0")
				must(t, errOf(w.daemon().Hold(w.t.Context(), control.Hold{Nodes: vm.Name, Keep: keep})))
				time.Sleep(10 * time.Second)
				w.hosts[0].kill()
				w.hosts[0].start()
				time.Sleep(ifElse(keep, 2*time.Hour, 5*time.Minute))
				equal(w, "the VM exists", w.exists(vm), keep)
			})
		})
	}
}

// slowOnce delays the first request of a method, and returns whether that has left.
func (w *world) slowOnce(method string, delay time.Duration) (left func() bool) {
	var sent atomic.Bool
	w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
		return gcesim.Fault{Delay: ifElse(r.Method == method && sent.CompareAndSwap(false, true), delay, 0)}
	})
	return sent.Load
}

// keepSlowly has a node fail to register, and returns while the label of keep_failed is on its way.
func (w *world) keepSlowly(node string, delay time.Duration) {
	left := w.slowOnce("instances.setLabels", delay)
	w.set(func(s *switches) { s.mute = true })
	w.admin(node, "power_up")
	w.await(resumeTimeout+time.Minute, "the label of keep_failed leaves", left)
}

// holdWithin is a hold that the person interrupts after a time.
func (w *world) holdWithin(patience time.Duration, nodes string) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	return errOf(w.daemon().Hold(ctx, control.Hold{Nodes: nodes, Keep: true}))
}

func TestHoldDoesNotWaitForJobLabels(t *testing.T) {
	simulate(t, oneNodeset("job_labels = true"), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		time.Sleep(5 * time.Second)
		left := w.slowOnce("disks.setLabels", 50*time.Second)
		w.run("c-n-0")
		w.await(time.Minute, "the job's labels leave", left)
		must(t, w.holdWithin(10*time.Second, "c-n-0"))
		time.Sleep(time.Minute)
		equal(w, "the hold's label", w.vm("c-n-0").Labels[instance.HoldLabel], "true")
	})
}

func TestHoldThatIsInterruptedBehindKeepFailedKeepsTheVMAndSaysSo(t *testing.T) {
	simulate(t, oneNodeset(`keep_failed = "1h"`), func(w *world) {
		w.keepSlowly("c-n-0", 30*time.Second)
		vm := w.vm("c-n-0")
		if err := w.holdWithin(time.Second, vm.Name); err == nil || !strings.Contains(err.Error(), "run hold again") {
			t.Errorf("hold: %v", err)
		}
		time.Sleep(2 * time.Hour)
		equal(w, "the VM exists", w.exists(vm), true)
	})
}
