package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const oneSync = 16 * time.Second

func TestLostVMRequeuesItsJobWithinASync(t *testing.T) {
	repair := func(c *gcesim.Cloud, id uint64) error { return c.HostError(id, time.Hour) }
	for _, c := range []struct {
		reason, template, more string
		strike                 func(*gcesim.Cloud, uint64) error
		rerun                  time.Duration
	}{
		{"preempted", "base", `provisioning = "spot"`, (*gcesim.Cloud).Preempt, time.Minute},
		{"preempted", "spot-stop", "", (*gcesim.Cloud).Preempt, time.Minute},
		{"host_error", "base", "", repair, time.Minute},
		{"stopped", "base", "", (*gcesim.Cloud).Stop, 3 * time.Minute},
		{"vanished", "base", "", (*gcesim.Cloud).Remove, 3 * time.Minute},
	} {
		t.Run(c.reason, func(t *testing.T) {
			simulate(t, setup{nodesets: fmt.Sprintf("[nodeset.n]\ninstance_template = %q\nmax_nodes = 1\n%s", c.template, c.more)}, func(w *world) {
				job, vm := w.run("c-n-0"), w.vm("c-n-0")
				must(t, c.strike(w.cloud, vm.ID))
				w.contains("AdminComment", w.awaitRequeue(oneSync, job), "slurm-gcpd: "+c.reason)
				w.awaitJob(c.rerun, job, slurm.Running)
				equal(w, "the old VM exists", w.exists(vm), false)
			})
		})
	}
}

func TestMinNodesComeUpAndOutliveTheirSlurmd(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 2"), func(w *world) {
		time.Sleep(10 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 2)
		old := w.vm("c-n-1")
		w.killSlurmd("c-n-1")
		w.await(10*time.Minute, "a new VM is up", func() bool {
			return !w.exists(old) && w.node("c-n-1").State() == "IDLE+CLOUD"
		})
	})
}

func TestOrphansGoAfterTheGraceAndOthersNever(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		running, stopped := w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel), w.addVM("c-n-1", zoneC, gcesim.StatusTerminated)
		namesake := w.addVM("c-other-0", zoneB, gcesim.StatusRunning, strangerLabel)
		_, err := w.addStranger("c-n-2", zoneA, map[string]string{"slurm_cluster_name": "other"})
		must(t, err)
		time.Sleep(80 * time.Second)
		equal(w, "within the grace", w.exists(running) && w.exists(stopped), true)
		w.awaitNoVMs(time.Minute)
		time.Sleep(time.Hour)
		equal(w, "reported", w.awaitProblem(time.Second, "unclaimed").Nodes, namesake.Name)
	})
}

func TestDuplicateGoesAndTheRegisteredVMStays(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job, registered := w.run("c-n-0"), w.vm("c-n-0")
		w.hosts[0].loseState(false)
		extra, err := w.cloud.AddVM(gcesim.VM{Project: project, Zone: zoneB, Name: "c-n-0", Created: time.Now().Add(-time.Hour),
			Labels: map[string]string{"slurm_cluster_name": "c", "slurm_instance_role": "compute", "slurm_gcpd_labels": w.stamp(), muteLabel: "true"}})
		must(t, err)
		w.hosts[0].start()
		w.await(oneSync, "the duplicate goes", func() bool { return !w.exists(extra) })
		equal(w, "the registered VM stays", w.exists(registered), true)
		equal(w, "requeues", w.job(job).Restarts, 0)
	})
}

// With cloud_dns, Slurm 22.05 has no address that would tell the two apart.
func TestDuplicateOfAnIdleNodeIsNotGuessedAt(t *testing.T) {
	s := oneNodeset(inZoneA + "min_nodes = 1")
	s.slurm.Version, s.slurm.CloudDNS = slurm.Version{Major: 22, Minor: 5}, true
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		first := w.vm("c-n-0")
		w.hosts[0].loseState(false)
		second := w.addVM("c-n-0", zoneB, gcesim.StatusRunning, muteLabel)
		w.judge.plant(second)
		w.hosts[0].start()
		w.await(2*time.Minute, "one of them goes", func() bool { return !w.exists(first) || !w.exists(second) })
		equal(w, "Slurm had let the node go", w.node("c-n-0").Has(slurm.PoweringDown|slurm.PoweredDown), true)
		w.awaitJob(10*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestHeldAndProtectedVMsAreKeptAndReported(t *testing.T) {
	for reason, keep := range map[string]func(*world, bool) error{
		"held": func(w *world, on bool) error {
			return errOf(w.daemon().Hold(w.t.Context(), control.Hold{Nodes: "c-n-0", Keep: on}))
		},
		"protected": func(w *world, on bool) error { return w.cloud.SetDeletionProtection(w.vm("c-n-0").ID, on) },
	} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				w.slurm.Cancel(w.run("c-n-0"))
				must(t, keep(w, true))
				w.admin("c-n-0", "power_down_force")
				time.Sleep(5 * time.Second)
				w.hosts[0].loseState(false)
				w.hosts[0].start()
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
				time.Sleep(20 * time.Minute)
				equal(w, "reported", w.awaitProblem(time.Second, reason).Nodes, "c-n-0")
				equal(w, "jobs sent to the node", w.job(job).Restarts, 0)
				must(t, keep(w, false))
				w.awaitJob(5*time.Minute, job, slurm.Running)
			})
		})
	}
}

func TestHoldDoesNotPassToTheNextVM(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job := w.run("c-n-0")
		must(t, errOf(w.daemon().Hold(w.t.Context(), control.Hold{Nodes: "c-n-0", Keep: true})))
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.awaitRequeue(oneSync, job)
		w.awaitJob(3*time.Minute, job, slurm.Running)
		w.slurm.Cancel(job)
		w.awaitNoVMs(2 * time.Minute)
	})
}

func TestHoldThatGotNoAnswerKeepsTheVM(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job, vm := w.run("c-n-0"), w.vm("c-n-0")
		w.failing("setLabels", 1, gcesim.Fault{Hang: true})
		w.contains("error", fmt.Sprint(w.holdVM("c-n-0", true)), "run hold again")
		w.slurm.Cancel(job)
		time.Sleep(5 * time.Minute)
		equal(w, "the VM exists", w.exists(vm), true)
		equal(w, "reported", w.awaitProblem(oneSync, "held").Nodes, "c-n-0")
		must(t, w.holdVM("c-n-0", false))
		w.awaitNoVMs(5 * time.Minute)
	})
}

func TestHoldPromisesNoVMWhoseDeleteHasBegun(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.run("c-n-0")
		own, duplicate := w.vm("c-n-0"), w.addVM("c-n-0", zoneB, gcesim.StatusRunning, muteLabel)
		calls := w.failing("instances.delete", 1000, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
		w.await(10*time.Minute, "the duplicate's delete", func() bool { return len(calls()) > 0 })
		must(t, w.holdVM("c-n-0", true))
		w.cloud.SetFaults(nil)
		w.await(5*time.Minute, "the duplicate has gone", func() bool { return !w.exists(duplicate) })
		equal(w, "the node's own is held", w.vm("c-n-0").ID == own.ID && isHeld(w.vm("c-n-0")), true)
		equal(w, "VMs that were labelled", w.cloud.Counts()["instances.setLabels"], 1)
	})
}

func TestHoldOfAVMThatIsBeingDeletedIsRefused(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.run("c-n-0")
		calls := w.failing("instances.delete", 1000, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
		w.slurm.Cancel(job)
		w.await(5*time.Minute, "the delete", func() bool { return len(calls()) > 0 })
		w.contains("hold", fmt.Sprint(w.holdVM("c-n-0", true)), "too late")
	})
}

func TestShrunkNodesetKeepsItsJobs(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		kept, removed := w.run("c-n-8"), w.run("c-n-9")
		must(t, w.reconfigure("[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 2"))
		time.Sleep(10 * time.Minute)
		equal(w, "reported", w.awaitProblem(time.Second, "not_in_config").Nodes, "c-n-[8-9]")
		equal(w, "requeues", w.job(kept).Restarts+w.job(removed).Restarts, 0)
		w.slurm.Cancel(kept)
		must(t, w.slurm.RemoveNodes("c-n-9"))
		w.awaitNoVMs(3 * time.Minute)
	})
}

func TestSyncIsCappedAndHaltsWhenTheWorldLooksWrong(t *testing.T) {
	for name, goOn := range map[string]func(*world){
		"until reset": func(w *world) { must(w.t, errOf(w.daemon().Reset(w.t.Context(), control.Reset{Sync: true}))) },
		"until it lasts": func(w *world) {
			w.await(6*time.Minute, "a delete", func() bool { return w.cloud.Counts()["instances.delete"] > 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 50", daemon: "max_repairs_per_sync = 7"}, func(w *world) {
				for i := range 50 {
					w.addVM(fmt.Sprint("c-n-", i), zoneA, gcesim.StatusRunning, muteLabel)
				}
				w.awaitProblem(3*time.Minute, "sync_halted")
				time.Sleep(5 * time.Minute)
				equal(w, "deletes while halted", w.cloud.Counts()["instances.delete"], 0)
				goOn(w)
				time.Sleep(5 * time.Second)
				equal(w, "deletes in one sync", w.cloud.Counts()["instances.delete"], 7)
				w.awaitNoVMs(5 * time.Minute)
			})
		})
	}
}

func TestBadAnswersFromSlurmChangeNothing(t *testing.T) {
	for _, fault := range []slurmsim.Fault{slurmsim.Refuse, slurmsim.Cut, slurmsim.Empty, slurmsim.Hang} {
		simulate(t, oneNodeset(""), func(w *world) {
			w.run("c-n-[0-2]")
			w.set(func(s *switches) { s.slurmFault = func(slurmsim.Command) slurmsim.Fault { return fault } })
			w.awaitProblem(3*time.Minute, "slurm_unreadable")
			time.Sleep(20 * time.Minute)
			equal(w, "deletes", w.cloud.Counts()["instances.delete"], 0)
		})
	}
}

func TestAdministratorsStateOutlastsOurActions(t *testing.T) {
	for name, story := range map[string]func(*world){
		"drain, then preemption under the job": func(w *world) {
			job := w.run("c-n-0")
			w.judge.hold("c-n-0", slurm.SetDrain)
			must(w.t, w.cloud.Preempt(w.vm("c-n-0").ID))
			w.awaitRequeue(oneSync, job)
			w.slurm.Cancel(job)
		},
		"drain, then a stockout": func(w *world) {
			w.stockOut(0, zoneA)
			w.admin("c-n-0", "power_up")
			time.Sleep(2 * time.Second)
			w.judge.hold("c-n-0", slurm.SetDrain)
		},
		"drain, then an invalid registration": func(w *world) {
			w.set(func(s *switches) { s.invalid = true })
			w.admin("c-n-0", "power_up")
			time.Sleep(2 * time.Second)
			w.hosts[0].kill()
			w.judge.hold("c-n-0", slurm.SetDrain)
			time.Sleep(30 * time.Second)
			w.hosts[0].start()
		},
		"down, then SuspendTime": func(w *world) {
			w.slurm.Cancel(w.run("c-n-0"))
			w.judge.hold("c-n-0", slurm.SetDown)
		},
		"drain, then ResumeTimeout": func(w *world) {
			w.set(func(s *switches) { s.mute = true })
			w.admin("c-n-0", "power_up")
			time.Sleep(20 * time.Second)
			w.judge.hold("c-n-0", slurm.SetDrain)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				story(w)
				time.Sleep(10 * time.Minute)
				w.judge.verdict()
				w.contains("reason", w.node("c-n-0").Reason, `it's "bad": do not use c-n-0`)
				equal(w, "VMs", len(w.nodeVMs()), 0)

				w.admin("c-n-0", ifElse(w.node("c-n-0").Has(slurm.Drain), "undrain", "resume"))
				w.awaitPool(time.Minute, "c-n-0")
			})
		})
	}
}

func TestAdminReasonThatBeginsLikeSlurms(t *testing.T) {
	for _, c := range [][2]string{{"down", "Not responding to ssh, ticket 4711, keep"}, {"drain", "Low RealMemory suspected, ticket 4711"}} {
		t.Run(c[0], func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				must(t, w.slurm.Admin("update", "nodename=c-n-0", "state="+c[0], "reason="+c[1]))
				time.Sleep(time.Minute)
				equal(w, "still out of use", sidelined(w.node("c-n-0")), true)
			})
		})
	}
}

func TestAdminDrainOfAnInvalidNode(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.invalid = true })
		w.admin("c-n-0", "power_up")
		w.await(time.Minute, "invalid", func() bool { return w.node("c-n-0").Has(slurm.InvalidReg) })
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=do not use"))
		time.Sleep(5 * time.Minute)
		equal(w, "drained", w.node("c-n-0").Has(slurm.Drain), true)
	})
}

func TestLiftedAdminStateDoesNotKeepAnInvalidVM(t *testing.T) {
	for _, state := range []string{"down", "fail"} {
		t.Run(state, func(t *testing.T) {
			simulate(t, oneNodeset("min_nodes = 1\n"), func(w *world) {
				w.slurm.Cancel(w.run("c-n-0"))
				invalid := w.vm("c-n-0").ID
				must(t, w.slurm.Admin("update", "nodename=c-n-0", "state="+state, "reason=do not use"))
				time.Sleep(time.Minute)
				w.admin("c-n-0", "resume")
				must(t, w.slurm.StartSlurmd("c-n-0", slurmsim.Slurmd{BootTime: w.node("c-n-0").BootTime, Invalid: "Low RealMemory"}))
				w.awaitJob(15*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
				equal(w, "the VM was replaced", w.vm("c-n-0").ID != invalid, true)
			})
		})
	}
}

func TestAdminDrainGetsItsReasonBackFromAnInvalidRegistration(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1"), func(w *world) {
		w.await(time.Minute, "up", func() bool { return w.node("c-n-0").BootTime != time.Time{} && !w.node("c-n-0").Has(slurm.PoweringUp) })
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=do not use"))
		time.Sleep(time.Minute)
		// Between two syncs Slurm drops the drain, as at the end of a reboot, and sets one of its own.
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=undrain"))
		must(t, w.slurm.StartSlurmd("c-n-0", slurmsim.Slurmd{BootTime: w.node("c-n-0").BootTime, Invalid: "Low RealMemory"}))
		w.await(time.Minute, "the reason is back", func() bool { return w.node("c-n-0").Has(slurm.InvalidReg) && w.node("c-n-0").Reason == "do not use" })
	})
}

func TestSlowSlurmStillRepairs(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				if strings.Contains(c.String(), "show node") {
					time.Sleep(11 * time.Second)
				}
				return slurmsim.NoFault
			}
		})
		w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		w.awaitNoVMs(10 * time.Minute)
		w.set(func(s *switches) { s.slurmFault = nil })
		time.Sleep(30 * time.Second)
	})
}

func TestNodeThatSlurmLacksKeepsItsVM(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.run("c-n-9")
		must(t, w.slurm.RemoveNodes("c-n-9"))
		time.Sleep(20 * time.Minute)
		equal(w, "reported", w.awaitProblem(time.Second, "not_in_slurm").Nodes, "c-n-9")
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestDrainDuringAJobOutlastsPowerDownOnIdle(t *testing.T) {
	for name, c := range map[string]struct {
		then    func(*world)
		drained bool
	}{
		"the job ends":       {func(*world) {}, true},
		"the VM is lost":     {func(w *world) { must(w.t, w.cloud.Remove(w.vm("c-n-0").ID)) }, true},
		"the daemon is away": {func(w *world) { w.hosts[0].kill() }, true},
		"it is lifted":       {func(w *world) { w.admin("c-n-0", "undrain") }, false},
		"it is lifted unseen": {func(w *world) {
			w.hosts[0].kill()
			w.admin("c-n-0", "resume")
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA)
			s.downOnIdle, s.slurm.Version = true, slurm.Version{Major: 26, Minor: 5}
			simulate(t, s, func(w *world) {
				job := w.submit(slurmsim.JobSpec{Partition: "n", NodeList: "c-n-0"})
				w.awaitJob(time.Minute, job, slurm.Running)
				must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=bad GPU"))
				time.Sleep(oneSync)
				c.then(w)
				time.Sleep(oneSync)
				w.slurm.Cancel(job)
				time.Sleep(time.Minute)
				w.hosts[0].start()
				w.awaitNoVMs(5 * time.Minute)
				time.Sleep(5 * time.Minute)
				n := w.node("c-n-0")
				equal(w, "drained", n.Has(slurm.Drain) && n.Reason == "bad GPU", c.drained)
			})
		})
	}
}

func TestUnreadableNodeStopsNoSync(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		kept, lost := w.run("c-n-0"), w.run("c-n-1")
		w.set(func(s *switches) { s.unreadable = "c-n-0" })
		must(t, w.cloud.Remove(w.vm("c-n-1").ID))
		w.contains("comment", w.awaitRequeue(oneSync, lost), "vanished")
		w.contains("problem", w.awaitProblem(oneSync, "nodes_unreadable").Detail, "c-n-0")
		w.keepsRunning(kept)
	})
}

func TestNodeThatRegistersValidlyAfterAllDoesNotStayDrained(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1"), func(w *world) {
		w.set(func(s *switches) { s.invalid = true })
		w.await(time.Minute, "invalid", func() bool { return w.node("c-n-0").Has(slurm.InvalidReg) })
		w.set(func(s *switches) { s.invalid = false })
		w.startSlurmd(w.node("c-n-0").BootTime)
		w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
	})
}

func TestApplyIsAnsweredForTheNewReleaseOfSlurm(t *testing.T) {
	s, upgraded, files := oneNodeset(inZoneA), slurm.Version{Major: 26, Minor: 5}, &drift.Files{}
	s.disk = func(q drift.Question) drift.Disk {
		return drift.Disk{Files: ifElse(q.Version == upgraded, files, &drift.Files{Outdated: []string{"cloud.conf"}})}
	}
	simulate(t, s, func(w *world) {
		w.awaitProblem(time.Minute, "change_pending")
		w.slurm.Upgrade(upgraded)
		standing, err := w.daemon().Review(w.t.Context(), control.Review{Sync: true})
		must(w.t, err)
		equal(w, "files are out of date", standing.Pending.Files, false)
	})
}
