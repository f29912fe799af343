package simulation

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const plainNodeset = "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 10\n"

// restartAs restarts the daemon with another cluster name, project or region.
func (w *world) restartAs(cluster, project, region, tables string) {
	w.hosts[0].kill()
	w.cloud.AddRegion(project, region)
	w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "plain"})
	text := fmt.Sprintf("cluster = %q\nproject = %q\nregion = %q\ncompute.endpoint = 'http://127.0.0.1:1'\n%s", cluster, project, region, strings.ReplaceAll(tables, `"base"`, `"plain"`))
	cfg, err := config.Parse("/config.toml", []byte(text))
	must(w.t, err)
	locked(w, func() { w.cfg = cfg })
	w.hosts[0].start()
}

func (w *world) logged(text string) (found bool) {
	locked(w, func() { found = strings.Contains(strings.Join(w.trace, "\n"), text) })
	return found
}

func TestNoEditMakesTheDaemonForgetWhatItMade(t *testing.T) {
	for edit, to := range map[string][3]string{
		"cluster":   {"renamed", project, region},
		"project":   {"c", "elsewhere", region},
		"region":    {"c", project, "europe-west4"},
		"all three": {"renamed", "elsewhere", "europe-west4"},
	} {
		t.Run(edit, func(t *testing.T) {
			simulate(t, oneNodeset(everyKind), func(w *world) {
				job := w.run("c-n-[0-1]")
				before := w.holdings()
				for range 2 {
					w.restartAs(to[0], to[1], to[2], plainNodeset+`replace = { when = "never" }`)
					time.Sleep(30 * time.Minute)
					equal(w, "VMs reported", w.awaitProblem(time.Second, "leftover_vms").Nodes, "c-n-[0-1],login-001")
					w.contains("addresses reported", w.awaitProblem(time.Second, "leftover_addresses").Detail, "10 addresses")
					equal(w, "the cloud", w.holdings(), before)
				}
				equal(w, "the log names them", w.logged("c-n-[0-1],login-001"), true)
				equal(w, "the job", fmt.Sprint(w.job(job).State, w.job(job).Restarts), fmt.Sprint(slurm.Running, 0))

				w.slurm.Cancel(job)
				w.awaitNoVMs(5 * time.Minute)
				w.await(5*time.Minute, "the policy goes", func() bool { return len(w.cloud.Policies()) == 1 })
				must(t, w.cloud.Remove(w.logins()[0].ID))
				time.Sleep(30 * time.Minute)
				w.wantNoProblemBut("leftover_addresses", "not_in_slurm")
			})
		})
	}
}

func TestRenamedClusterIsFoundWithoutRecordsOrWithoutIdentities(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"the state directory is edited too": func(w *world) {
			w.hosts[0].kill()
			w.hosts[0].running.Wait()
			must(w.t, os.RemoveAll(w.hosts[0].dir))
		},
		"the edit comes with an upgrade": (*world).forgetIdentity,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(everyKind), func(w *world) {
				w.run("c-n-0")
				lose(w)
				w.restartAs("renamed", project, region, plainNodeset)
				time.Sleep(30 * time.Minute)
				equal(w, "VMs reported", w.awaitProblem(time.Second, "leftover_vms").Nodes, "c-n-0,login-001")
			})
		})
	}
}

func TestVMOfAnEarlierNameIsNotDeletedUnasked(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job, vm := w.run("c-n-0"), w.vm("c-n-0")
		w.set(func(s *switches) { s.loseHooks = true })
		w.restartAs("renamed", project, region, plainNodeset)
		w.slurm.Cancel(job)
		time.Sleep(30 * time.Minute)
		equal(w, "the VM exists", w.exists(vm), true)
		equal(w, "VMs reported", w.awaitProblem(time.Second, "leftover_vms").Nodes, "c-n-0")
	})
}

func TestNodeThatKeepsItsNameFollowsARenamedCluster(t *testing.T) {
	const named = "[nodeset.n]\ninstance_template = \"base\"\nnodes = \"n[1-3]\"\nreplace = { when = \"never\" }\n"
	simulate(t, setup{nodesets: named}, func(w *world) {
		job, vm := w.run("n1"), w.vm("n1")
		w.restartAs("renamed", project, region, named)
		time.Sleep(2 * time.Minute)
		equal(w, "the VM and its label", fmt.Sprint(w.exists(vm), " ", w.vm("n1").Labels[instance.ClusterLabel]), "true renamed")
		w.wantNoProblemBut()
		w.slurm.Cancel(job)
		w.awaitNoVMs(5 * time.Minute)
	})
}

func TestRemovedTablesInstanceGroupIsReportedAfterARestart(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		w.queue(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(time.Second) // it has yet to take the order up again
		w.restartAs("c", project, region, strings.Replace(plainNodeset, "nodeset.n", "nodeset.other", 1))
		w.contains("problem", w.awaitProblem(5*time.Minute, "leftover_instance_groups").Detail, w.cloud.MIGs()[0].Name)
	})
}

func TestPlaceThatIsEmptyIsLetGoAndOneThatIsClosedIsReported(t *testing.T) {
	for _, holds := range []bool{false, true} {
		simulate(t, oneNodeset(""), func(w *world) {
			if time.Sleep(time.Minute); holds {
				w.run("c-n-0")
			}
			w.restartAs("c", "elsewhere", region, plainNodeset)
			calls := 0
			w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
				if r.Project != project {
					return gcesim.Fault{}
				}
				locked(w, func() { calls++ })
				return gcesim.Fault{Status: 403, Reason: "forbidden"}
			})
			time.Sleep(20 * time.Minute)
			locked(w, func() { calls = 0 })
			time.Sleep(20 * time.Minute)
			locked(w, func() { equal(w, "the old project is still asked", calls > 0, holds) })
			p, reported := w.problem("leftovers_unreadable")
			equal(w, "it is reported", reported && strings.Contains(p.Detail, project), holds)
		})
	}
}
