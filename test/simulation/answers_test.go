package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
)

// explain checks that the command's text has the parts, in their order.
func (w *world) explain(subject string, parts ...string) control.Explanation {
	w.t.Helper()
	e, err := w.daemon().Explain(w.t.Context(), subject)
	must(w.t, err)
	text := report.Style{}.Explanation(e, time.Now())
	w.log(text)
	for _, part := range parts {
		w.contains("the rest of explain "+subject, text, part)
		_, text, _ = strings.Cut(text, part)
	}
	return e
}

func TestOneCauseHidesFourHundredFailedNodes(t *testing.T) {
	s := setup{credentials: true, nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 400\n"}
	simulate(t, s, func(w *world) {
		w.cloud.SetToken("second")
		w.set(func(s *switches) { s.token = "" })
		job := w.submit(slurmsim.JobSpec{Nodes: 400})
		w.awaitRequeue(time.Minute, job)
		cause := w.awaitProblem(time.Minute, "credentials_rejected")
		equal(w, "problems", len(w.status().Problems), 1)
		w.contains("symptoms", report.Symptoms(cause), "400 nodes of n failed")
		equal(w, "failures are listed", strings.Contains(report.Style{}.Status(w.status(), time.Now()), "Recent failures"), false)
		w.explain(job.String(), "is PENDING: Slurm has requeued it", "PROBLEM credentials_rejected", "What to do:", "renew", "node failed")
	})
}

func TestFailedNodesAreAProblemUntilTheyComeUpOrAreForgotten(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(2, zoneA)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-2]"})
		equal(w, "nodes", w.awaitProblem(time.Minute, "nodes_failed").Nodes, "c-n-[0-2]")
		w.awaitRequeue(time.Minute, job)
		w.slurm.Cancel(job)
		w.awaitPool(time.Minute, "c-n-1")
		w.run("c-n-1")
		equal(w, "nodes after one came up", w.awaitProblem(0, "nodes_failed").Nodes, "c-n-[0,2]")
		time.Sleep(10 * time.Minute)
		equal(w, "problems", len(w.status().Problems), 0)
	})
}

func TestExplainFollowsANodeThroughItsLife(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`fallback = [{ zones = ["us-central1-b"] }]`), func(w *world) {
		w.explain("c-n-0", "c-n-0 is off", "when Slurm gives it a job")
		w.stockOut(0, zoneA)
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.await(time.Minute, "the second call", func() bool { return w.creates() == 2 })
		time.Sleep(time.Second)
		e := w.explain("c-n-0", "is waiting for its VM, for job 1", "What happens next:", "is creating the VMs", "ResumeTimeout is about to end",
			"Slurm called the hook", "operation-", zoneA, "stockout", zoneA+" said ZONE_RESOURCE_POOL_EXHAUSTED", "(fallback 1)", "operation-", zoneB)
		equal(w, "the deadline", e.Next[1].At.Sub(e.Events[0].At).Round(time.Second), resumeTimeout-15*time.Second)
		equal(w, "queue", w.status().Nodesets[0].Resumes.Depth, 1)
		equal(w, "fallbacks", w.counter("fallbacks_total", "stockout"), 1)

		time.Sleep(30 * time.Second)
		w.explain(job.String(), "is CONFIGURING", "waits for:", "booting  c-n-0", "its slurmd registers", "ResumeTimeout is about to end")
		must(t, w.cloud.SetConsole(w.vm("c-n-0").ID, "munged: no key"))
		w.awaitNoVMs(resumeTimeout)
		w.explain("c-n-0", "unregistered", "What to do:", "munge key", "| munged: no key")
		w.explain(job.String(), "Slurm has requeued it", "(unregistered)", "What to do:", "explain c-n-0", "| munged: no key")
		equal(w, "losses", w.counter("node_losses_total", "unregistered"), 1)

		w.set(func(s *switches) { s.mute = false })
		w.await(5*time.Minute, "the node is up", func() bool { return w.status().Nodesets[0].Nodes[control.Up] == 1 })
		equal(w, "advice", len(w.explain("c-n-0", "is up", "idle for SuspendTime").Advice), 0)
		equal(w, "advice", len(w.explain(job.String(), "is RUNNING on c-n-0").Advice), 0)
	})
}

func TestExplainSaysWhenARestEndsAndThatAJobIsHeld(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 8))
		never := w.submit(slurmsim.JobSpec{NodeList: "c-n-[1-9]"})
		w.awaitRequeue(time.Minute, never)
		time.Sleep(time.Hour)
		w.explain(never.String(), "stays held", "scontrol release "+never.String())

		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.awaitRequeue(time.Minute, job)
		w.awaitPool(time.Minute, "c-n-0")
		e := w.explain(job.String(), "PROBLEM resting", "the back-off of nodeset n ends", "more zones")
		equal(w, "rests", w.counter("rests_total"), 1)
		ends := e.Next[slices.IndexFunc(e.Next, func(s control.Step) bool { return strings.Contains(s.What, "back-off") })].At
		time.Sleep(time.Until(ends) - time.Second)
		equal(w, "rests just before", w.status().Nodesets[0].Resting, true)
		time.Sleep(2 * time.Second)
		equal(w, "rests just after", w.status().Nodesets[0].Resting, false)
	})
}

func TestExplainTellsARunningJobOfItsPreemption(t *testing.T) {
	simulate(t, oneNodeset(`provisioning = "spot"`), func(w *world) {
		w.warm()
		job := w.run("c-n-0") // no hook names it
		w.set(func(s *switches) { s.mute = true })
		must(t, w.cloud.Preempt(w.vm("c-n-0").ID))
		w.awaitRequeue(time.Minute, job)
		w.explain(job.String(), "took back a Spot VM", "What to do:", "checkpoint")
		equal(w, "problems", len(w.status().Problems), 0)
	})
}

func TestExplainSaysWhenAnOrphanGoes(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		vm := w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		w.await(time.Minute, "an orphan", func() bool { return w.status().Nodesets[0].Orphans == 1 })
		time.Sleep(time.Until(w.explain("c-n-0", "the daemon deletes the VM").Next[0].At) - time.Second)
		equal(w, "exists just before", w.exists(vm), true)
		w.await(w.config().Daemon.SyncInterval+3*time.Second, "the delete", func() bool { return !w.exists(vm) })
	})
}

func TestProgressOfABurstAndARollout(t *testing.T) {
	s := oneNodeset("replace = { max_unavailable = \"25%\" }\n")
	s.slurm.SuspendTime = time.Hour
	simulate(t, s, func(w *world) {
		set := func() control.NodesetStatus { return w.status().Nodesets[0] }
		w.admin("c-n-[0-3]", "power_up")
		time.Sleep(15 * time.Second)
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-n-[4-9]", "power_up")
		time.Sleep(time.Minute)
		equal(w, "up, of both waves", [2]int{set().Burst.Up, set().Burst.Total}, [2]int{4, 10})
		w.await(resumeTimeout, "the burst ends", func() bool { return set().Burst.Total == 0 })
		equal(w, "breaker trips", w.counter("breaker_trips_total"), 1)
	})
	simulate(t, oneNodeset(allOn), func(w *world) {
		w.warm()
		w.edit(allOn + triggered)
		done := 0
		w.await(time.Minute, "the rollout begins", func() bool { return w.status().Nodesets[0].Rollout.Active })
		w.await(20*time.Minute, "the rollout ends", func() bool {
			r := w.status().Nodesets[0].Rollout
			if r.Active && (r.Total != 10 || r.Done < done) {
				t.Fatalf("after %d done: %+v", done, r)
			}
			done = max(done, r.Done)
			return !r.Active
		})
		equal(w, "the bar moved", done > 0, true)
		equal(w, "replacements", w.counter("rollout_replacements_total"), 10)
	})
}
