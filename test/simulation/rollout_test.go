package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	allOn     = "min_nodes = 10\nreplace = { max_unavailable = \"25%\" }\n"
	triggered = "replace_trigger = \"2\"\n"
)

// warm brings all ten nodes up, and returns their VMs.
func (w *world) warm() []gcesim.VM {
	if w.config().Nodesets[0].MinNodes == 0 {
		w.admin("c-n-[0-9]", "power_up")
	}
	time.Sleep(time.Minute)
	equal(w, "VMs", len(w.nodeVMs()), 10)
	return w.nodeVMs()
}

func (w *world) remaining(vms []gcesim.VM) int {
	return len(slices.DeleteFunc(slices.Clone(vms), func(vm gcesim.VM) bool { return !w.exists(vm) }))
}

func (w *world) unavailable() int {
	return len(slices.DeleteFunc(w.slurm.Nodes(), func(n slurm.Node) bool {
		return !sidelined(n) && !n.Has(slurm.PoweredDown|slurm.PoweringDown|slurm.PoweringUp|slurm.PowerDownRequested)
	}))
}

func (w *world) edit(more string) { must(w.t, w.reconfigure(oneNodeset(more).nodesets)) }

func TestRolloutKeepsItsBudgetAndItsJobsAcrossRestarts(t *testing.T) {
	for name, interrupt := range map[string]func(*host){
		"undisturbed": func(*host) {},
		"killed":      (*host).kill,
		"state lost":  func(h *host) { h.loseState(false) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(allOn), func(w *world) {
				old := w.warm()
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-3]", Duration: 8 * time.Minute})
				time.Sleep(3 * time.Second)
				w.edit(allOn + triggered)
				w.await(time.Minute, "a first batch", func() bool { return w.remaining(old) == 7 })
				equal(w, "idle nodes go first", w.remaining(old[:4]), 4)
				equal(w, "progress", w.status().Nodesets[0].Rollout.Budget, 3)

				most, next := 0, time.Now()
				w.await(20*time.Minute, "all are replaced and back", func() bool {
					if most = max(most, w.unavailable()); time.Now().After(next) {
						interrupt(w.hosts[0])
						w.hosts[0].start()
						next = time.Now().Add(37 * time.Second)
					}
					return w.remaining(old) == 0 && w.unavailable() == 0
				})
				equal(w, "most unavailable at once", most, 3)
				equal(w, "job", w.job(job).State, slurmsim.Completed)
				equal(w, "requeues", w.job(job).Restarts, 0)
			})
		})
	}
}

func TestRolloutHaltsAfterTheFirstBatchAndRestoringUndoesIt(t *testing.T) {
	const onDemand = "replace = { max_unavailable = 3 }\n"
	for name, c := range map[string]struct {
		before, broken string
		mute           bool
	}{
		"min_nodes that cannot be created":   {allOn, `machine_type = "n2-nosuch-4"`, false},
		"min_nodes that do not register":     {allOn, triggered, true},
		"other nodes that cannot be created": {onDemand, `machine_type = "n2-nosuch-4"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(c.before)
			s.slurm.SuspendTime = slurm.Infinite
			simulate(t, s, func(w *world) {
				old := w.warm()
				w.set(func(s *switches) { s.mute = c.mute })
				w.edit(c.before + c.broken)
				w.awaitProblem(5*time.Minute, "rollout_halted")
				time.Sleep(time.Hour)
				equal(w, "old VMs", w.remaining(old), 7)

				w.set(func(s *switches) { s.mute = false })
				w.edit(c.before)
				time.Sleep(10 * time.Minute)
				equal(w, "old VMs", w.remaining(old), 7)
				equal(w, "unavailable", w.unavailable(), ifElse(c.before == allOn, 0, 3))
				equal(w, "problems", len(w.status().Problems), 0)
			})
		})
	}
}

func TestOtherNodesAreReplacedAfterOneCanary(t *testing.T) {
	s := oneNodeset("")
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.edit(triggered)
		w.await(15*time.Minute, "all are gone", func() bool { return w.remaining(old) == 0 })
		time.Sleep(time.Minute)
		equal(w, "new VMs", len(w.nodeVMs()), 1)
		equal(w, "rollout", w.status().Nodesets[0].Rollout.Active, false)
	})
}

func TestRestoringTheConfigLiftsTheDrain(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job, vm := w.run("c-n-0"), w.vm("c-n-0")
		w.edit(triggered)
		w.await(oneSync, "the drain", func() bool { return w.node("c-n-0").Has(slurm.Drain) })
		w.contains("reason", w.node("c-n-0").Reason, "slurm-gcpd: stale: replace_trigger")
		w.edit("")
		w.await(oneSync, "no drain", func() bool { return !w.node("c-n-0").Has(slurm.Drain) })
		w.slurm.Cancel(job)
		time.Sleep(30 * time.Second)
		equal(w, "VM stays", w.exists(vm), true)
	})
}

func TestRolloutPassesOverOthersDrainsAndHeldVMs(t *testing.T) {
	simulate(t, oneNodeset(allOn), func(w *world) {
		old := w.warm()
		w.judge.hold("c-n-0", slurm.SetDrain)
		must(t, errOf(w.daemon().Hold(w.t.Context(), control.Hold{Nodes: "c-n-1", Keep: true})))
		w.edit(allOn + triggered)
		time.Sleep(15 * time.Minute)
		equal(w, "passed over", w.remaining(old[:2]), 2)
		equal(w, "others", w.remaining(old[2:]), 0)
		w.contains("reason", w.node("c-n-0").Reason, "do not use")
	})
}

func TestReplaceOnDemand(t *testing.T) {
	simulate(t, oneNodeset(allOn), func(w *world) {
		old := w.warm()
		w.replace("c-n-[2-3]")
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(10 * time.Minute)
		equal(w, "named VMs", w.remaining(old[2:4]), 0)
		equal(w, "others", w.remaining(old), 8)
		equal(w, "unavailable", w.unavailable(), 0)
	})
}

func TestLabelsChangeInPlaceAndReplaceNothing(t *testing.T) {
	simulate(t, oneNodeset(allOn+`labels = { team = "a", old = "x" }`), func(w *world) {
		old := w.warm()
		w.edit(inZoneA + "min_nodes = 10\nmachine_type = \"n2-standard-2\"\nprovisioning = \"standard\"\nlabels = { team = \"b\" }")
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(10 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 10)
		equal(w, "labels", w.vm("c-n-9").Labels["team"]+w.vm("c-n-9").Labels["old"], "b")
		equal(w, "writes", w.cloud.Counts()["instances.setLabels"], 10)
	})
}

func TestAdoptedVMIsStampedSoThatLaterChangesReachIt(t *testing.T) {
	simulate(t, oneNodeset(allOn), func(w *world) {
		vm := w.warm()[0]
		must(t, w.cloud.SetLabels(vm.ID, map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: "compute"}))
		time.Sleep(5 * time.Minute)
		equal(w, "VM stays", w.exists(vm), true)
		equal(w, "stamp", w.vm("c-n-0").Labels[instance.SpecLabel], w.vm("c-n-1").Labels[instance.SpecLabel])
		w.edit(allOn + triggered)
		w.await(time.Minute, "it is replaced", func() bool { return !w.exists(vm) })
	})
}

func TestBadAddressEditHalts(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.edit("subnetwork = \"fixed\"\nstatic_ips = [\"127.78.1.10-127.78.1.19\"]\n")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
	})
}

func TestReplaceCommandHaltsOnBrokenShape(t *testing.T) {
	const when = "replace = { when = \"trigger\" }\n"
	s := oneNodeset(when)
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.edit(when + `machine_type = "n2-nosuch-4"`)
		w.replace("c-n-[0-9]")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
	})
}

func TestMuteCanaryHalts(t *testing.T) {
	s := oneNodeset("")
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.set(func(s *switches) { s.mute = true })
		w.edit(triggered)
		w.awaitProblem(10*time.Minute, "rollout_halted")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
	})
}

func TestDrainingTheNodeThatFailedDoesNotLetAHaltedRolloutGoOn(t *testing.T) {
	const first = "replace_trigger = 'first'"
	for name, c := range map[string]struct {
		setup                setup
		drained              string
		left                 int
		byCommand, whileDown bool
	}{
		"a node":                          {setup: oneNodeset("min_nodes = 10\n" + first), drained: "c-n-0", left: 9},
		"a slice":                         {setup: twoSlices("min_nodes = 8\n" + first), drained: "c-n-2", left: 4},
		"after the replace command":       {setup: oneNodeset("min_nodes = 10\n" + first), drained: "c-n-0", left: 9, byCommand: true},
		"mended while the daemon is down": {setup: oneNodeset("min_nodes = 10\n" + first), drained: "c-n-0", left: 9, whileDown: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, c.setup, func(w *world) {
				time.Sleep(5 * time.Minute)
				old := w.nodeVMs()
				if w.set(func(s *switches) { s.mute = true }); c.byCommand {
					w.replace("c-n-[0-9]")
				} else {
					must(t, w.reconfigure(strings.Replace(c.setup.nodesets, "'first'", "'broken'", 1)))
				}
				w.awaitProblem(20*time.Minute, "rollout_halted")
				must(t, w.slurm.Admin("update", "nodename="+c.drained, "state=drain", "reason=looking"))
				time.Sleep(30 * time.Minute)
				equal(w, "old VMs", w.remaining(old), c.left)

				w.hosts[0].kill()
				w.hosts[0].start()
				time.Sleep(30 * time.Minute)
				equal(w, "old VMs after a restart", w.remaining(old), c.left)
				equal(w, "set aside", w.status().Nodesets[0].Rollout.SetAside, c.drained)
				w.awaitProblem(oneSync, "rollout_halted")

				if w.set(func(s *switches) { s.mute = false }); c.whileDown {
					w.hosts[0].kill()
				}
				if must(t, w.reconfigure(strings.Replace(c.setup.nodesets, "'first'", "'mended'", 1))); c.whileDown {
					w.hosts[0].start()
				}
				w.await(time.Hour, "the others are replaced", func() bool { return w.remaining(old) == 0 })
			})
		})
	}
}

func TestAnotherNodeIsTriedWhenTheOneThatFailedIsDrained(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 3"), func(w *world) {
		time.Sleep(5 * time.Minute)
		old := w.nodeVMs()
		w.set(func(s *switches) { s.mute = true })
		w.edit("min_nodes = 3\n" + triggered)
		w.awaitProblem(20*time.Minute, "rollout_halted")
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=looking"))
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 2)
		w.set(func(s *switches) { s.mute = false })
		w.await(2*time.Hour, "the others are replaced", func() bool { return w.remaining(old) == 0 })
	})
}

func TestRolloutPassesOverASliceWithADrainedHost(t *testing.T) {
	s := twoSlices("min_nodes = 8\nreplace_trigger = 'first'")
	simulate(t, s, func(w *world) {
		w.await(5*time.Minute, "all are up", func() bool { return w.status().Nodesets[0].Nodes[control.Up] == 8 })
		first, second := w.vm("c-n-0"), w.vm("c-n-4")
		must(t, w.slurm.Admin("update", "nodename=c-n-2", "state=drain", "reason=do not use"))
		time.Sleep(time.Minute)
		must(t, w.reconfigure(strings.Replace(s.nodesets, "'first'", "'second'", 1)))
		time.Sleep(30 * time.Minute)
		equal(w, "the slice with the drained host stays", w.exists(first), true)
		equal(w, "the other stays", w.exists(second), false)
		equal(w, "set aside", w.status().Nodesets[0].Rollout.SetAside, "c-n-2")
		w.contains("a host's answer", w.explain("c-n-1").Answer, "all hosts of its slice")
		equal(w, "the budget, which is a whole slice", w.status().Nodesets[0].Rollout.Budget, 4)

		must(t, w.slurm.Admin("update", "nodename=c-n-2", "state=resume"))
		w.await(20*time.Minute, "its turn comes", func() bool { return !w.exists(first) })
	})
}

func TestReplacedSliceThatAnAdministratorKeepsOffLetsTheRolloutGoOn(t *testing.T) {
	s := twoSlices("min_nodes = 8\nreplace_trigger = 'first'")
	simulate(t, s, func(w *world) {
		w.await(5*time.Minute, "all are up", func() bool { return w.status().Nodesets[0].Nodes[control.Up] == 8 })
		first, second, job := w.vm("c-n-0"), w.vm("c-n-4"), w.run("c-n-0")
		w.run("c-n-4")
		must(t, w.reconfigure(strings.Replace(s.nodesets, "'first'", "'second'", 1)))
		w.await(oneSync, "the drain", func() bool { return w.node("c-n-0").Has(slurm.Drain) })
		must(t, w.slurm.Admin("update", "nodename=c-n-2", "state=drain", "reason=do not use"))
		w.slurm.Cancel(job)
		w.await(10*time.Minute, "the first slice goes", func() bool { return !w.exists(first) })
		w.await(10*time.Minute, "the second is drained", func() bool { return w.node("c-n-4").Has(slurm.Drain) })
		equal(w, "its VM, which runs a job", w.exists(second), true)
		equal(w, "unavailable", w.status().Nodesets[0].Rollout.Unavailable, 1)
		equal(w, "the administrator's reason", w.node("c-n-2").Reason, "do not use")
	})
}

func TestFailureOfAVMOfAnEarlierConfigDoesNotHaltForGood(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 10"), func(w *world) {
		old := w.warm()
		w.set(func(s *switches) { s.mute = true })
		w.edit("min_nodes = 10\nreplace_trigger = 'broken'")
		w.await(5*time.Minute, "a new VM boots", func() bool { return w.status().Nodesets[0].Nodes[control.Booting] == 1 })
		time.Sleep(time.Minute)
		w.set(func(s *switches) { s.mute = false })
		w.edit("min_nodes = 10\nreplace_trigger = 'mended'")
		w.awaitProblem(20*time.Minute, "rollout_halted")
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=looking"))
		w.await(time.Hour, "the others are replaced", func() bool { return w.remaining(old) == 0 })
	})
}
