package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const fixedAddresses = "subnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.19\"]\n"

func (w *world) squat(ip string) gcesim.VM {
	vm, err := w.cloud.AddVM(gcesim.VM{
		Project: project, Zone: zoneC, Name: "database", Labels: map[string]string{strangerLabel: "true"},
		NICs: []gcesim.NIC{{Subnet: "fixed", IP: ip}},
	})
	must(w.t, err)
	return vm
}

func TestNodesKeepTheirAddressesThroughQuickCycles(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.cloud = gcesim.Options{InsertDuration: 25 * time.Second, DeleteDuration: 15 * time.Second, AddressReleaseDelay: 10 * time.Second}
	simulate(t, s, func(w *world) {
		for range 3 {
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[2-4]", Duration: time.Second})
			w.awaitJob(2*time.Minute, job, slurmsim.Completed)
			equal(w, "requeues", w.job(job).Restarts, 0)
			for i := 2; i <= 4; i++ {
				vm := w.vm(fmt.Sprint("c-n-", i))
				equal(w, "address and zone", vm.IP+" "+vm.Zone, fmt.Sprint("127.77.1.1", i, " ", zoneA))
			}
			w.admin("c-n-[2-4]", "power_down")
			w.awaitNoVMs(time.Minute)
		}
		equal(w, "bulk calls", w.creates()-w.cloud.Counts()["instances.insert"], 0)
	})
}

func TestTakenAddressFailsItsJobAndLeavesNoVM(t *testing.T) {
	simulate(t, oneNodeset(fixedAddresses), func(w *world) {
		w.squat("127.77.1.11")
		job, other := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-2]"}), w.submit(slurmsim.JobSpec{NodeList: "c-n-5"})
		w.contains("AdminComment", w.awaitRequeue(time.Minute, job), "address_in_use: IP_IN_USE_BY_ANOTHER_RESOURCE: 127.77.1.11 is held by VM database")
		w.awaitPool(30*time.Second, "c-n-0")
		w.awaitPool(30*time.Second, "c-n-2")
		equal(w, "VMs", len(w.nodeVMs()), 1)
		equal(w, "the other job", w.job(other).State, slurm.Running)
	})
}

func TestJobThatJoinsASiblingOutlivesTheFailedOrder(t *testing.T) {
	simulate(t, oneNodeset(fixedAddresses), func(w *world) {
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			return ifElse(r.Write && r.Names[0] == "c-n-1", gcesim.Fault{Delay: 25 * time.Second, Status: 400}, gcesim.Fault{})
		})
		wide := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})
		time.Sleep(16 * time.Second) // after a sync, and with no hook
		small := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.awaitRequeue(time.Minute, wide)
		w.survives(small)
	})
}

func TestJobMovesWholeToAZoneWithStock(t *testing.T) {
	for name, more := range map[string]string{"bulk": "", "single inserts": fixedAddresses} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				s := oneNodeset(more)
				s.seed = seed
				simulate(t, s, func(w *world) {
					w.stockOut(2, zoneA, zoneB)
					job := w.submit(slurmsim.JobSpec{Nodes: 3, Interactive: true})
					w.awaitJob(2*time.Minute, job, slurm.Running)
					equal(w, "VMs", len(w.nodeVMs()), 3)
					for _, vm := range w.nodeVMs() {
						equal(w, "zone", vm.Zone, zoneC)
					}
				})
			}
		})
	}
}

func TestCrashAtEveryStepOfSingleInserts(t *testing.T) {
	atEveryStep(t, oneNodeset(fixedAddresses), func(w *world) {
		job := w.submit(slurmsim.JobSpec{Nodes: 3, Duration: time.Second})
		w.awaitJob(2*time.Minute, job, slurmsim.Completed)
		equal(w, "requeues", w.job(job).Restarts, 0)
	})
}

func TestReservationsFollowTheConfigAndSpareOthers(t *testing.T) {
	simulate(t, oneNodeset(fixedAddresses), func(w *world) {
		_, err := w.cloud.AddAddress(gcesim.Address{Project: project, Region: region, Name: "theirs", Subnet: "fixed", IP: "127.77.1.10"})
		must(t, err)
		must(t, w.reconfigure(oneNodeset(fixedAddresses+"reserve_ips = true").nodesets))
		w.await(time.Minute, "ten reservations", func() bool { return len(w.cloud.Addresses()) == 10 })
		w.slurm.Cancel(w.run("c-n-[0-1]"))

		must(t, w.reconfigure(oneNodeset(fixedAddresses).nodesets))
		w.await(10*time.Minute, "ours are released", func() bool { return len(w.cloud.Addresses()) == 1 })
		equal(w, "what remains", w.cloud.Addresses()[0].Name, "theirs")
	})
}

func TestReloadRefusesToGiveAwayARunningNodesAddress(t *testing.T) {
	simulate(t, oneNodeset(fixedAddresses), func(w *world) {
		w.run("c-n-1")
		err := w.reconfigure(oneNodeset("subnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.11-127.77.1.20\"]").nodesets)
		w.contains("refusal", fmt.Sprint(err), "gives 127.77.1.11 to c-n-0, but the VM of c-n-1 has it")
		w.awaitProblem(time.Second, "reload_failed")
		w.run("c-n-0")
		equal(w, "address under the old config", w.vm("c-n-0").IP, "127.77.1.10")
	})
}

// cycle runs a job on a node and powers it down, which starts its address's release.
func (w *world) cycle(node string) {
	job := w.submit(slurmsim.JobSpec{NodeList: node, Duration: time.Second})
	w.awaitJob(time.Minute, job, slurmsim.Completed)
	w.admin(node, "power_down")
	w.awaitPool(time.Minute, node)
}

func TestStockoutBesideAnAddressBeingReleased(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.cloud.AddressReleaseDelay = 15 * time.Second
	simulate(t, s, func(w *world) {
		w.cycle("c-n-2")
		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[2-3]"})
		time.Sleep(100 * time.Second)
		for _, f := range w.job(job).Failures {
			t.Errorf("job lost its nodes: %s", f.AdminComment)
		}
	})
}

func TestListsWhileAddressesAreReleased(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.109\"]\n"}
	s.cloud.AddressReleaseDelay = 15 * time.Second
	simulate(t, s, func(w *world) {
		first := w.submit(slurmsim.JobSpec{Nodes: 100, Duration: time.Second})
		w.awaitJob(2*time.Minute, first, slurmsim.Completed)
		w.admin("c-n-[0-99]", "power_down")
		w.awaitPool(2*time.Minute, "c-n-99")
		job := w.submit(slurmsim.JobSpec{Nodes: 100})
		before := w.cloud.Counts()["instances.list"]
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "fewer lists than nodes", w.cloud.Counts()["instances.list"]-before < 100, true)
	})
}

func TestRefusedReservationsBackOff(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.edit("subnetwork = \"fixed\"\nstatic_ips = [\"127.78.1.10-127.78.1.19\"]\nreserve_ips = true\n")
		time.Sleep(10 * time.Minute)
		if n := w.cloud.Counts()["addresses.insert"]; n > 60 {
			t.Errorf("%d addresses.insert for 10 addresses in 10 minutes", n)
		}
	})
}

func TestInternalErrorBesideAnAddressBeingReleased(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.cloud.AddressReleaseDelay = 15 * time.Second
	simulate(t, s, func(w *world) {
		w.cycle("c-n-2")
		w.failing("instances.insert", 2, gcesim.Fault{OperationCode: "INTERNAL_ERROR", OnlyVMs: []string{"c-n-3"}})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[2-3]"})
		time.Sleep(100 * time.Second)
		for _, f := range w.job(job).Failures {
			t.Errorf("job lost its nodes: %s", f.AdminComment)
		}
	})
}

func TestNodeIsToldOnlyOfTheCallThatItWasIn(t *testing.T) {
	simulate(t, oneNodeset(fixedAddresses), func(w *world) {
		w.run("c-n-[0-2]")
		calls := 0
		for _, event := range w.explain("c-n-0").Events {
			calls += strings.Count(event.Message, "took the call")
		}
		equal(w, "calls in the node's history", calls, 1)
	})
}
