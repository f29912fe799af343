package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// everyKind has VMs of nodes, a login VM, policies and reserved addresses.
const everyKind = inZoneA + fixedAddresses + `reserve_ips = true
machine_type = "c2-standard-4"
placement = { type = "compact" }

[instances.login]
hostname = "login"
instance_template = "base"
num_instances = 1
`

// staging starts another cluster, with the same config and nodes, on the same cloud.
// The caller closes it with closeCluster.
func (w *world) staging(copyState bool) *world {
	s := w.setup
	s.slurm.ClusterName = "staging"
	other := newWorld(w.t, s, w.dir+"/staging")
	other.cloud.Close()
	other.cloud = w.cloud
	if copyState {
		must(w.t, os.CopyFS(other.hosts[0].dir, os.DirFS(w.hosts[0].dir)))
	}
	other.hosts[0].start()
	time.Sleep(2 * time.Second)
	return other
}

func (w *world) closeCluster() {
	w.cloud = gcesim.New(gcesim.Options{}) // the real one is another world's
	w.close()
}

// stamp is what marks a VM as this cluster's.
func (w *world) stamp() string {
	return ownership.IdentityOf(cmp.Or(w.setup.slurm.ClusterName, "sim"), w.hosts[0].name).Stamp("")
}

// marksOfIdentity returns the part of a VM's labels that says whose it is.
func marksOfIdentity(vm gcesim.VM) string {
	if value := vm.Labels[instance.ManagedLabel]; strings.HasPrefix(value, "v2-") {
		return value[:len("v2-12345678")]
	}
	return ""
}

// forgetIdentity stops the daemon, and leaves its VMs and records as the first release would have.
func (w *world) forgetIdentity() {
	h := w.hosts[0]
	h.kill()
	h.running.Wait()
	for _, vm := range w.cloud.VMs() {
		vm.Labels[instance.ManagedLabel] = strings.TrimPrefix(vm.Labels[instance.ManagedLabel], marksOfIdentity(vm))
		must(w.t, w.cloud.SetLabels(vm.ID, vm.Labels))
	}
	old, err := store.Open(h.dir)
	must(w.t, err)
	state, err := old.Load()
	must(w.t, err)
	must(w.t, old.Close())
	must(w.t, os.Remove(h.dir+"/state.db"))
	fresh, err := store.Open(h.dir)
	must(w.t, err)
	must(w.t, fresh.Commit(store.State{Nodes: state.Nodes, Attempts: state.Attempts, Health: state.Health}, nil))
	must(w.t, fresh.Close())
}

// withholdSettings keeps Slurm from saying which cluster it is.
func (w *world) withholdSettings(on bool) {
	w.set(func(s *switches) {
		s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
			return ifElse(on && slices.Contains(c.Args, "config"), slurmsim.Refuse, slurmsim.NoFault)
		}
	})
}

// holdings describes all that is in the cloud.
func (w *world) holdings() string {
	var text strings.Builder
	for _, vm := range w.cloud.VMs() {
		fmt.Fprintln(&text, vm.Name, vm.ID, vm.Deleting, vm.Labels)
	}
	for _, p := range w.cloud.Policies() {
		fmt.Fprintln(&text, p.Name)
	}
	for _, a := range w.cloud.Addresses() {
		fmt.Fprintln(&text, a.Name)
	}
	for _, g := range w.cloud.MIGs() {
		fmt.Fprintln(&text, g.Name)
	}
	return text.String()
}

func (w *world) wantNoProblemBut(names ...string) {
	w.t.Helper()
	for _, p := range w.status().Problems {
		if !slices.Contains(names, p.Name) {
			w.t.Errorf("problem: %+v", p)
		}
	}
}

func TestStagingClusterChangesNothingOfProductions(t *testing.T) {
	for _, marked := range []bool{true, false} {
		for _, copyState := range []bool{false, true} {
			t.Run(fmt.Sprintf("marked %t, state copied %t", marked, copyState), func(t *testing.T) {
				simulate(t, oneNodeset(everyKind), func(w *world) {
					job := w.run("c-n-[0-1]")
					if !marked {
						w.forgetIdentity()
					}
					before := w.holdings()
					staging := w.staging(copyState)
					defer staging.closeCluster()
					time.Sleep(15 * time.Minute)
					equal(w, "the cloud, beside an idle staging cluster", w.holdings(), before)
					w.contains("nodes", staging.awaitProblem(time.Minute, ifElse(marked, "other_cluster", "unclaimed")).Nodes, "c-n-[0-1]")

					theirs := staging.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true})
					w.contains("AdminComment", staging.awaitRequeue(time.Minute, theirs), "name_taken")
					staging.admin("c-n-1", "power_down")
					edited := strings.NewReplacer("reserve_ips = true", "", "instance_template", "replace_trigger = 'x'\nlabels = { team = 'staging' }\ninstance_template")
					must(t, staging.reconfigure(edited.Replace(w.setup.nodesets)))
					time.Sleep(15 * time.Minute)
					equal(w, "the cloud, after a resume, a suspend and an edit there", w.holdings(), before)
					equal(w, "the job", fmt.Sprint(w.job(job).State, w.job(job).Restarts), fmt.Sprint(slurm.Running, 0))
				})
			})
		}
	}
}

func TestStagingClusterLeavesAQueuedOrderAlone(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		job, _ := w.queue(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})
		before := w.holdings()
		staging := w.staging(true)
		defer staging.closeCluster()
		time.Sleep(15 * time.Minute)
		equal(w, "the cloud", w.holdings(), before)
		equal(w, "failures", len(w.job(job).Failures), 0)
	})
}

func TestTwoClustersMakePoliciesOfTheirOwn(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"machine_type = \"c2-standard-4\"\nplacement = { type = \"compact\" }"), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		staging := w.staging(false)
		defer staging.closeCluster()
		staging.submit(slurmsim.JobSpec{NodeList: "c-n-9"})
		time.Sleep(30 * time.Second)
		w.set(func(s *switches) { s.mute = false })
		w.run("c-n-0")
		if ours, theirs := w.vm("c-n-0").Policy, w.vm("c-n-9").Policy; ours == theirs || ours == "" || theirs == "" {
			t.Errorf("the policies are %q and %q", ours, theirs)
		}
	})
}

func TestIdentityOutlastsTheStateDirectoryAndATakeover(t *testing.T) {
	s := oneNodeset(everyKind)
	s.slurm.Controllers = []string{"primary", "backup"}
	simulate(t, s, func(w *world) {
		job := w.run("c-n-0")
		identity := marksOfIdentity(w.vm("c-n-0"))
		equal(w, "the VM has an identity", identity != "", true)
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(2 * time.Minute)
		w.wantNoProblemBut()

		must(t, w.slurm.StopController("primary"))
		time.Sleep(2 * time.Minute)
		second := w.run("c-n-1")
		equal(w, "the identity that the backup gives", marksOfIdentity(w.vm("c-n-1")), identity)
		w.wantNoProblemBut()
		w.slurm.Cancel(job)
		w.slurm.Cancel(second)
		w.awaitNoVMs(5 * time.Minute)
		w.await(5*time.Minute, "the policy goes", func() bool { return len(w.cloud.Policies()) == 1 })
	})
}

func TestVMsWithoutAnIdentityGainItInPlace(t *testing.T) {
	for _, keepRecords := range []bool{true, false} {
		simulate(t, oneNodeset(""), func(w *world) {
			job, vm := w.run("c-n-[0-1]"), w.vm("c-n-0")
			if w.forgetIdentity(); !keepRecords {
				w.hosts[0].loseState(false)
			}
			w.hosts[0].start()
			w.await(oneSync, "the VM has an identity", func() bool { return marksOfIdentity(w.vm("c-n-0")) != "" })
			equal(w, "it is the same VM, with the labels that it had", w.exists(vm) && maps.Equal(w.vm("c-n-0").Labels, vm.Labels), true)
			time.Sleep(5 * time.Minute)
			w.wantNoProblemBut()
			equal(w, "creates and requeues", fmt.Sprint(w.creates(), w.job(job).Restarts), "1 0")
			w.slurm.Cancel(job)
			w.awaitNoVMs(5 * time.Minute)
		})
	}
}

func TestSuspendDuringAnUpgradeDeletesTheVM(t *testing.T) {
	for _, loseHook := range []bool{false, true} {
		simulate(t, oneNodeset(""), func(w *world) {
			job := w.run("c-n-0")
			w.forgetIdentity()
			w.set(func(s *switches) { s.loseHooks = loseHook })
			w.slurm.Cancel(job)
			time.Sleep(10 * time.Minute)
			w.hosts[0].start()
			w.awaitNoVMs(5 * time.Minute)
			w.awaitPool(time.Minute, "c-n-0")
		})
	}
}

func TestBootingVMWithoutAnIdentityOrARecordIsWaitedFor(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(15 * time.Second)
		vm := w.vm("c-n-0")
		w.forgetIdentity()
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(time.Minute)
		equal(w, "identity before it has registered", marksOfIdentity(w.vm("c-n-0")), "")
		w.set(func(s *switches) { s.mute = false })
		w.boot(vm)
		w.awaitJob(time.Minute, job, slurm.Running)
		w.await(2*oneSync, "the VM has an identity", func() bool { return marksOfIdentity(w.vm("c-n-0")) != "" })
		equal(w, "creates and requeues", fmt.Sprint(w.creates(), w.job(job).Restarts), "1 0")
	})
}

func TestNothingIsMadeBeforeSlurmHasSaidWhichClusterItIs(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.hosts[0].loseState(false)
		w.withholdSettings(true)
		must(t, w.reconfigure(oneNodeset(everyKind).nodesets))
		w.hosts[0].start()
		before, job := w.holdings(), w.submit(slurmsim.JobSpec{})
		time.Sleep(time.Minute)
		equal(w, "what the cloud holds", w.holdings(), before)
		w.awaitProblem(time.Second, "slurm_unreadable")
		w.withholdSettings(false)
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "logins and addresses", fmt.Sprint(len(w.logins()), len(w.cloud.Addresses())), "1 10")
	})
}

func TestWhatTheFirstReleaseMadeStaysOurs(t *testing.T) {
	const releasedName = "c-n-0-0-b940f3358b"
	simulate(t, oneNodeset(everyKind), func(w *world) {
		time.Sleep(time.Minute)
		first := w.run("c-n-0")
		w.forgetIdentity()
		w.cloud.Rewrite(strings.NewReplacer(":"+w.stamp(), "", w.vm("c-n-0").Policy, releasedName))
		w.hosts[0].start()
		second := w.run("c-n-1")
		equal(w, "the new VM's policy", w.vm("c-n-1").Policy, releasedName)
		equal(w, "the login VM's identity", marksOfIdentity(w.logins()[0]), marksOfIdentity(w.vm("c-n-1")))

		w.slurm.Cancel(first)
		w.slurm.Cancel(second)
		w.awaitNoVMs(5 * time.Minute)
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(time.Second)
		must(t, w.reconfigure(strings.Replace(oneNodeset(everyKind).nodesets, "reserve_ips = true", "", 1)))
		// The first release recorded no addresses, so only the two that VMs have had are known to be ours.
		w.await(10*time.Minute, "the policy and the addresses go", func() bool { return len(w.cloud.Policies()) == 1 && len(w.cloud.Addresses()) == 8 })
		w.contains("problem", w.awaitProblem(time.Minute, "unclaimed_resources").Detail, "8 addresses")
	})
}

func TestWhatHasNoIdentityAndNoProofIsReportedAndKept(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		_, err := w.addStranger("c-n-3", zoneA, map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: "compute", instance.SpecLabel: "v1-old"})
		must(t, err)
		must(t, w.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: "c-n-7-0-0123456789", Description: "slurm-gcpd:c:n"}))
		w.addToolkitPolicy("c-slurmgcp-managed-n-8-0")
		w.grant(iam.StaticIPs)
		_, err = w.cloud.AddAddress(gcesim.Address{Project: project, Region: region, Name: "old", Subnet: "fixed", IP: "127.77.1.10", Description: "slurm-gcpd:c:n"})
		must(t, err)
		before := w.holdings()
		time.Sleep(30 * time.Minute)
		equal(w, "the cloud", w.holdings(), before)
		equal(w, "nodes", w.awaitProblem(time.Second, "unclaimed").Nodes, "c-n-3")
		for _, part := range []string{"2 placement policies", "127.77.1.10"} {
			w.contains("problem", w.awaitProblem(time.Second, "unclaimed_resources").Detail, part)
		}
	})
}

func TestVMWithTheMostLabelsHasAnIdentityAndTakesAHold(t *testing.T) {
	var labels []string
	for i := range 57 {
		labels = append(labels, fmt.Sprintf("key%d = 'value'", i))
	}
	simulate(t, oneNodeset("labels = { "+strings.Join(labels, ", ")+" }"), func(w *world) {
		w.run("c-n-0")
		must(t, w.holdVM("c-n-0", true))
		w.forgetIdentity()
		w.hosts[0].start()
		w.await(oneSync, "the VM has an identity", func() bool { return marksOfIdentity(w.vm("c-n-0")) != "" })
		equal(w, "labels", len(w.vm("c-n-0").Labels), instance.MaxLabels)
		w.wantNoProblemBut("held")
	})
}
