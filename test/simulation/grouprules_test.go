package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const v6e = "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E"

func TestSliceFromASpotTemplate(t *testing.T) {
	for _, provisioning := range []string{"spot", "standard", "flex-start"} {
		t.Run(provisioning, func(t *testing.T) {
			simulate(t, twoSlices("provisioning = '"+provisioning+"'"), func(w *world) {
				w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "base", Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot, TerminationAction: "DELETE"}})
				time.Sleep(oneSync)
				w.awaitJob(2*time.Minute, w.submit(hourOn(firstSlice)), slurm.Running)
			})
		})
	}
}

func flexOf(machineType, more string, nodes int) setup {
	return setup{nodesets: fmt.Sprintf("[nodeset.n]\ninstance_template = 'base'\nmax_nodes = %d\nprovisioning = 'flex-start'\nmachine_type = '%s'\n%s%s", nodes, machineType, inZoneA, more)}
}

func TestFlexStartGetsOnlyTheWorkloadPolicyThatItCanHave(t *testing.T) {
	for _, c := range []struct {
		machineType string
		distance    int
		want        string
	}{
		{"a3-highgpu-8g", 2, "none"}, {"a3-megagpu-8g", 2, "none"}, {"a3-edgegpu-8g", 1, "none"},
		{"a3-ultragpu-8g", 2, "BLOCK"}, {"a3-ultragpu-8g", 3, ""}, {"a4-highgpu-8g", 3, "CLUSTER"}, {"h4d-standard-192", 1, "SUBBLOCK"},
	} {
		simulate(t, flexOf(c.machineType, fmt.Sprintf("placement = { type = 'compact', max_distance = %d }", c.distance), 2), func(w *world) {
			w.awaitJob(2*time.Minute, w.submit(hourOn("c-n-[0-1]")), slurm.Running)
			got := "none"
			for _, p := range w.cloud.Policies() {
				got = ifElse(p.Workload, p.TopologyDistance, got)
			}
			equal(w, fmt.Sprint(c), got, c.want)
		})
	}
}

func TestJobLargerThanAGroupIsSplit(t *testing.T) {
	for more, nodes := range map[string]int{"placement = { type = 'compact', max_distance = 1 }": 23, "": 1001} {
		simulate(t, flexOf("h4d-standard-192", more, nodes), func(w *world) {
			w.flexRoom(0)
			job := w.submit(hourOn(hostlist.Compress(w.config().Nodesets[0].Nodes)))
			w.awaitComment(job, "queued")
			groups := fmt.Sprint(w.cloud.MIGs()[0].Name, w.cloud.MIGs()[len(w.cloud.MIGs())-1].Name)
			w.hosts[0].kill()
			w.hosts[0].start()
			time.Sleep(time.Minute)
			w.flexRoom(gcesim.Unlimited)
			w.awaitJob(2*time.Minute, job, slurm.Running)
			equal(w, "groups", len(w.cloud.MIGs()), 2)
			equal(w, "they have kept their places", fmt.Sprint(w.cloud.MIGs()[0].Name, w.cloud.MIGs()[1].Name), groups)
		})
	}
}

func TestRestartKeepsAQueuedSliceInItsQueue(t *testing.T) {
	simulate(t, twoSlices(`provisioning = "flex-start"`), func(w *world) {
		job, group := w.queue(hourOn(firstSlice))
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(time.Hour)
		w.flexRoom(gcesim.Unlimited)
		w.keepsRunning(job)
		equal(w, "the group", w.vm("c-n-0").MIG, group.Name)
	})
}

func TestZoneWithoutAQueueIsPassedOver(t *testing.T) {
	for _, code := range []string{"QUEUING_INFEASIBLE_NO_CAPACITY", "AGGREGATE_RESERVATION_NOT_EXIST"} {
		for name, fail := range map[string]func(*gcesim.Cloud, string, string){"failed": (*gcesim.Cloud).FailQueue, "accepted": (*gcesim.Cloud).Obstruct} {
			t.Run(code+"/"+name, func(t *testing.T) {
				simulate(t, oneNodeset(strings.Replace(flexStart, `"]`, `", "us-central1-b"]`, 1)), func(w *world) {
					fail(w.cloud, zoneA, code)
					w.keepsRunning(w.submit(hourOn("c-n-0")))
					equal(w, "the zone", w.vm("c-n-0").Zone, zoneB)
					equal(w, "stockouts", w.counter("stockouts_total", zoneA), 1)
				})
			})
		}
	}
}

func TestSliceWaitsOutAFaultOfItsLinks(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		w.cloud.Obstruct(zoneA, "ACCELERATOR_INTERCONNECT_CONFIG_FAILED")
		job := w.submit(hourOn(firstSlice))
		time.Sleep(3 * time.Minute)
		w.cloud.Obstruct(zoneA, "")
		w.keepsRunning(job)
	})
}

func TestFailedSliceIsMadeAnew(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run(firstSlice)
		old := w.vm("c-n-2")
		must(t, w.cloud.FailSlice(old.ID))
		for _, vm := range w.nodeVMs() {
			w.die(vm) // to the judge, it no longer works
		}
		w.contains("the comment", w.awaitRequeue(3*time.Minute, job), "The links between the hosts are down")
		w.awaitJob(10*time.Minute, job, slurm.Running)
		equal(w, "the old VM exists", w.exists(old), false)
	})
}

func TestJobOutlivesAVMThatItsQueueTakesBack(t *testing.T) {
	s := oneNodeset(flexStart)
	s.cloud.EagerResizes = true
	simulate(t, s, func(w *world) {
		w.flexRoom(1)
		spec := hourOn("c-n-[0-1]")
		spec.NoRequeue = true
		job := w.submit(spec)
		w.contains("the comment", w.awaitRequeue(10*time.Minute, job), "took it back")
		w.flexRoom(gcesim.Unlimited)
		w.awaitJob(20*time.Minute, job, slurm.Running)
	})
}

func TestReservationGetsTheModelThatItWants(t *testing.T) {
	for _, unreadable := range []bool{false, true} {
		simulate(t, twoSlices(""), func(w *world) {
			must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 32, TPUFamily: v6e, Binds: true, Unreadable: unreadable}))
			must(t, w.reconfigure(twoSlices(`reservation = "r"`).nodesets))
			w.keepsRunning(w.submit(hourOn(firstSlice)))
			w.keepsRunning(w.submit(hourOn("c-n-[4-7]")))
			equal(w, "groups made", w.cloud.Counts()["instanceGroupManagers.insert"], 3)
		})
	}
}

func TestReservationThatRefusesBothModelsIsAskedTwice(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 2, MachineType: "n2-standard-2"}))
		w.edit(inZoneA + `reservation = "r"`)
		w.refuseCreates(gcesim.Fault{Status: 400, Message: "Invalid value for field 'scheduling.provisioningModel'."}, "")
		w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"}))
		equal(w, "calls", w.creates(), 2)
	})
}

func TestMinNodesWithPlacementQueueTogether(t *testing.T) {
	simulate(t, flexOf("a3-ultragpu-8g", "min_nodes = 4\nplacement.type = 'compact'\nflex_start.run_duration = '30m'", 8), func(w *world) {
		for range 3 { // they expire together, too
			w.await(10*time.Minute, "the VMs", func() bool { return len(w.nodeVMs()) == 4 && len(w.leftoverMIGs()) == 0 })
			equal(w, "groups", len(w.cloud.MIGs()), 1)
			first := w.vm("c-n-0")
			w.await(time.Hour, "they go", func() bool { return !w.exists(first) })
			w.await(time.Minute, "the rest go", func() bool { return len(w.cloud.MIGs()) == 0 || w.cloud.MIGs()[0].Name != first.MIG })
		}
	})
}

func TestJobOfSeveralSlicesPaysForSomeOnlyForAWhile(t *testing.T) {
	for name, restart := range map[string]bool{"as it is": false, "over a restart": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, twoSlices(`provisioning = "flex-start"`), func(w *world) {
				w.flexRoom(4)
				job := w.submit(hourOn("c-n-[0-7]"))
				time.Sleep(20 * time.Minute)
				first := w.nodeVMs()[0]
				if restart {
					w.hosts[0].kill()
					w.hosts[0].start()
				}
				w.contains("the comment", w.awaitRequeue(12*time.Minute, job), "first VMs have run for 30m")
				w.await(3*time.Minute, "they go", func() bool { return !w.exists(first) })
			})
		})
	}
}

func TestJobOfSeveralSlicesTakesTheRestFromItsFallback(t *testing.T) {
	simulate(t, twoSlices("provisioning = 'flex-start'\nfallback = [{ provisioning = 'standard' }]"), func(w *world) {
		w.flexRoom(4)
		job := w.submit(hourOn("c-n-[0-7]"))
		w.awaitJob(35*time.Minute, job, slurm.Running)
		time.Sleep(55 * time.Minute)
		equal(w, "the job's failures", len(w.job(job).Failures), 0)
	})
}

func TestJobDoesNotHoldAWarmSliceWhileItWaitsForAnother(t *testing.T) {
	simulate(t, twoSlices("provisioning = 'flex-start'\nflex_start.run_duration = '48h'"), func(w *world) {
		w.flexRoom(4)
		w.slurm.Cancel(w.run(firstSlice))
		job := w.submit(hourOn("c-n-[0-7]"))
		w.contains("the comment", w.awaitRequeue(35*time.Minute, job), "no flex-start capacity has come")
		w.slurm.Cancel(job)
	})
}

func TestMinNodesKeepTheirPlaceInTheQueueUnderAJobAndARestart(t *testing.T) {
	simulate(t, flexOf("a3-ultragpu-8g", "placement.type = 'compact'", 8), func(w *world) {
		w.flexRoom(0)
		must(t, w.reconfigure(flexOf("a3-ultragpu-8g", "min_nodes = 4\nplacement.type = 'compact'", 8).nodesets))
		time.Sleep(10 * time.Minute)
		before, job := fmt.Sprint(w.cloud.MIGs()), w.submit(hourOn("c-n-[0-1]"))
		time.Sleep(5 * time.Minute)
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(5 * time.Minute)
		equal(w, "the group", fmt.Sprint(w.cloud.MIGs()), before)
		w.flexRoom(gcesim.Unlimited)
		w.awaitJob(5*time.Minute, job, slurm.Running)
	})
}
