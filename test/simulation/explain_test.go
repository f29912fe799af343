package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (w *world) answer(subject string, parts ...string) {
	w.t.Helper()
	answer := w.explain(subject).Answer
	for _, part := range parts {
		w.contains("the answer for "+subject, answer, part)
	}
}

// refuses checks that there is an error, and that it says something.
func (w *world) refuses(err error, part string) {
	w.t.Helper()
	w.contains("the refusal", fmt.Sprint(err), part)
}

func TestExplainTakesWhatSqueueAndSinfoPrint(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		first := w.run("c-n-0")
		w.slurm.Cancel(first)
		warm := w.run("c-n-0")
		array := w.submit(slurmsim.JobSpec{NodeList: "c-n-[1-2]", Nodes: 1, Exclusive: true, Tasks: 5, Duration: time.Hour})
		time.Sleep(3 * time.Minute)
		for subject, parts := range map[string][]string{
			first.String():                      {"has ended as CANCELLED"},
			warm.String():                       {"is RUNNING on c-n-0. It needed no new VM."},
			warm.String() + ".0":                {"Job 2 is RUNNING"},
			warm.String() + ".batch":            {"Job 2 is RUNNING"},
			array.String():                      {"has 5 tasks", "2 RUNNING", "3 PENDING"},
			array.String() + "_1":               {"Job 3_1 is RUNNING", "VMs were started for it"},
			array.String() + "_4":               {"Job 3_4 is PENDING", "not holding it back"},
			array.String() + "_[3-5%2]":         {"PENDING"},
			"c-n-0":                             {"is up, and runs job 2"},
			"c-n-[0-3]":                         {"has 4 nodes: 1 off, 3 up"},
			"c-n-0,c-n-9,other":                 {"1 off, 1 up, 1 not in slurm-gcpd's config (other)"},
			"n":                                 {"Nodeset n has 10 nodes: 7 off, 3 up"},
			w.node("c-n-0").Partitions[0] + "*": {"has 10 nodes"},
		} {
			w.answer(subject, parts...)
		}
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(time.Minute)
		equal(w, "once the records are lost", w.explain("3_1").Answer, "Job 3_1 is RUNNING on c-n-1.")
		for subject, part := range map[string]string{"77": "sacct -j 77", "3_9": "no job 3_9", "1+1": "no job 1+1", "c-m-0": "is no node, nodeset or partition", "c-n-[": "is no job, node", "": "name a job"} {
			w.refuses(errOf(w.daemon().Explain(w.t.Context(), subject)), part)
		}
	})
}

func TestExplainGivesAJobThatHasEndedItsOwnNode(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		w.submit(slurmsim.JobSpec{NodeList: "c-n-1", Interactive: true})
		second := w.submit(slurmsim.JobSpec{NodeList: "c-n-2", Interactive: true})
		time.Sleep(resumeTimeout + 30*time.Second)
		e := w.explain(second.String(), "has ended as NODE_FAIL, and will not run again. It lost c-n-2", "explain c-n-2", "submit it again")
		equal(w, "speaks of the other's node", strings.Contains(e.Answer+fmt.Sprint(e.Advice), "c-n-1"), false)
	})
}

func TestExplainSaysHowOldSlurmsWordIs(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job := w.run("c-n-0")
		time.Sleep(time.Minute)
		must(t, w.slurm.StopController("primary"))
		time.Sleep(5 * time.Minute)
		w.explain("c-n-0", "Slurm does not answer", "as of 5m", "PROBLEM")
		w.answer(job.String(), "Slurm does not answer")
	})
}

func TestDrainingIsNoOutage(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job := w.run("c-n-[0-1]")
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=cable"))
		time.Sleep(30 * time.Second)
		outcome, err := w.daemon().Replace(w.t.Context(), control.Replace{Nodes: "c-n-[0-2]"})
		must(t, err)
		equal(w, "outcome", outcome, control.Outcome{Changed: "c-n-[0-1]", Skipped: "c-n-2", Waiting: "c-n-0"})
		time.Sleep(time.Minute)
		set := w.status().Nodesets[0]
		equal(w, "draining, down", [2]int{set.Nodes[control.Draining], set.Nodes[control.Down]}, [2]int{2, 0})
		equal(w, "done, and waiting for the administrator", fmt.Sprint(set.Rollout.Done, set.Rollout.SetAside), "0c-n-0")
		w.answer("c-n-0", "is being drained by an administrator", "runs job "+job.String(), "not replaced until the administrator")
		w.answer("c-n-1", "is draining", "runs job "+job.String(), "replaced once its jobs have ended")
	})
}

func TestCommandsSayWhatTheyHaveChanged(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		ctx, d := w.t.Context(), w.daemon()
		hold := func(nodes string, keep bool) control.Outcome {
			outcome, err := d.Hold(ctx, control.Hold{Nodes: nodes, Keep: keep})
			must(t, err)
			return outcome
		}
		w.run("c-n-[0-1]")
		equal(w, "releasing what is not held", hold("c-n-0", false), control.Outcome{Unchanged: "c-n-0"})
		history, _ := d.Events(ctx, control.EventQuery{})
		equal(w, "an event of that", strings.Contains(fmt.Sprint(history.Events), "released"), false)
		equal(w, "holding", hold("c-n-0", true), control.Outcome{Changed: "c-n-0"})
		equal(w, "listed at once", w.awaitProblem(0, "held").Nodes, "c-n-0")
		w.answer("c-n-0", "is held, and stays")
		time.Sleep(time.Minute)
		equal(w, "holding more", hold("c-n-[0-2]", true), control.Outcome{Changed: "c-n-1", Unchanged: "c-n-0", Skipped: "c-n-2"})
		for nodes, part := range map[string]string{"c-m-0": "has no node c-m-0", "n": "is a whole nodeset", "c-n-5": "no VM of this cluster for c-n-5"} {
			w.refuses(w.holdVM(nodes, true), part)
			w.refuses(errOf(d.Replace(ctx, control.Replace{Nodes: nodes})), part)
		}

		ended := func(r control.Reset) int {
			ended, err := d.Reset(ctx, r)
			must(t, err)
			return len(ended.Ended)
		}
		equal(w, "resets of nothing", ended(control.Reset{Nodeset: "n"})+ended(control.Reset{Sync: true}), 0)
		w.stockOut(0, zoneA)
		w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-5"}))
		equal(w, "the reset of a back-off", ended(control.Reset{Nodeset: "n"}), 1)
		reloaded, err := d.Reload(ctx)
		equal(w, "a reload of the same", fmt.Sprint(reloaded.Changed, err), "[] <nil>")
	})
}

func TestVMsAndEventsAreListed(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`provisioning = "spot"`), func(w *world) {
		job := w.run("c-n-[0-1]")
		time.Sleep(time.Minute)
		list, err := w.daemon().VMs(w.t.Context(), "c-n-[1-5]")
		must(t, err)
		got, vm := list.VMs[0], w.vm("c-n-1")
		equal(w, "the VM", fmt.Sprintln(len(list.VMs), got.Node, got.State, got.Zone, got.MachineType, got.Provisioning, got.IP, got.ID, got.Jobs, *got.PerHour),
			fmt.Sprintln(1, "c-n-1", control.Up, zoneA, vm.MachineType, "spot", vm.IP, vm.ID, []slurm.JobID{job}, w.status().Cost.PerHour/2))
		w.refuses(errOf(w.daemon().VMs(w.t.Context(), "c-n-0,m")), `"m" is no node`)

		must(t, w.reconfigure(strings.Replace(w.setup.nodesets, "nodeset.n]", "nodeset.m]", 1)))
		list, err = w.daemon().VMs(w.t.Context(), "n")
		equal(w, "VMs of a nodeset that the config has dropped", fmt.Sprint(len(list.VMs), err), "2 <nil>")
		must(t, w.reconfigure(w.setup.nodesets))

		events := func(q control.EventQuery) control.History {
			history, err := w.daemon().Events(w.t.Context(), q)
			must(t, err)
			return history
		}
		before := events(control.EventQuery{Of: "n"})
		equal(w, "of a node that has done nothing", len(events(control.EventQuery{Of: "c-n-7"}).Events), 0)
		w.hosts[0].kill()
		w.hosts[0].start()
		w.run("c-n-7")
		time.Sleep(time.Minute)
		since := events(control.EventQuery{After: before.Latest, Follows: true})
		equal(w, "a follower misses and repeats nothing", fmt.Sprint(append(before.Events, since.Events...)), fmt.Sprint(events(control.EventQuery{}).Events))
		equal(w, "the latest", events(control.EventQuery{Limit: 1}).Events[0].Message, "slurmd has registered")
	})
}
