package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (w *world) awaitNoComment(job slurm.JobID) {
	w.t.Helper()
	w.await(30*time.Second, "the job's comment is cleared", func() bool { return !strings.Contains(w.job(job).AdminComment, slurm.OwnPrefix) })
}

func TestJobIsToldOfAWaitUntilItEnds(t *testing.T) {
	fail := func(w *world, nodes string) {
		job := w.submit(slurmsim.JobSpec{NodeList: nodes})
		w.awaitRequeue(resumeTimeout+time.Minute, job)
		w.slurm.Cancel(job)
	}
	for comment, wait := range map[string]struct{ begin, end func(*world) }{
		"waiting: paused: an administrator has paused nodeset n": {func(w *world) { w.pause(true) }, func(w *world) { w.pause(false) }},
		"waiting: nodeset n is in back-off until ": {
			func(w *world) { w.stockOut(0, zoneA); fail(w, "c-n-9") },
			func(w *world) { w.stockOut(gcesim.Unlimited, zoneA); time.Sleep(time.Minute) },
		},
		"waiting: nodeset n takes no jobs until a test node has joined Slurm": {
			func(w *world) { w.set(func(s *switches) { s.mute = true }); fail(w, "c-n-[7-9]") },
			func(w *world) {
				w.set(func(s *switches) { s.mute = false })
				must(w.t, errOf(w.daemon().Reset(w.t.Context(), control.Reset{Nodeset: "n"})))
			},
		},
	} {
		for _, restart := range []bool{false, true} {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				wait.begin(w)
				time.Sleep(5 * time.Second)
				job := w.submit(slurmsim.JobSpec{Comment: "grant=7"})
				w.awaitComment(job, "grant=7 slurm-gcpd: "+comment)
				w.answer(job.String(), "is PENDING: "+comment[strings.LastIndex(comment, ": ")+2:])
				if restart {
					w.hosts[0].kill()
					w.hosts[0].start()
					time.Sleep(5 * time.Second)
				}
				wait.end(w)
				w.awaitNoComment(job)
				w.awaitJob(5*time.Minute, job, slurm.Running)
				equal(w, "the site's own comment", w.job(job).AdminComment, "grant=7")
			})
		}
	}
}

func TestJobThatWaitsForOthersIsNotToldOfAPause(t *testing.T) {
	s := oneNodeset("")
	s.nodesets += "[nodeset.other]\ninstance_template = \"base\"\nmax_nodes = 1\n"
	simulate(t, s, func(w *world) {
		time.Sleep(time.Minute)
		must(t, errOf(w.daemon().Pause(w.t.Context(), control.Pause{Nodeset: "n", Paused: true})))
		w.awaitJob(3*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-other-0", Exclusive: true}), slurm.Running)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-other-0", Exclusive: true})
		time.Sleep(2 * time.Minute)
		equal(w, "comment", w.job(job).AdminComment, "")
		w.answer(job.String(), "not holding it back")
	})
}

func TestJobThatNeedsANodeThatWeKeepIsTold(t *testing.T) {
	for comment, arrange := range map[string]func(*world) string{
		"since its VM is kept for debugging": func(w *world) string { return w.keptVM().Name },
		"until an administrator lets its VM go": func(w *world) string {
			job := w.run("c-n-0")
			must(w.t, w.holdVM("c-n-0", true))
			w.slurm.Cancel(job)
			time.Sleep(10 * time.Minute)
			return "c-n-0"
		},
		"its VM has been replaced": func(w *world) string {
			w.run("c-n-0")
			w.replace("c-n-0")
			time.Sleep(time.Minute)
			return "c-n-0"
		},
	} {
		simulate(t, oneNodeset(`keep_failed = "1h"`), func(w *world) {
			node := arrange(w)
			others := w.submit(slurmsim.JobSpec{NodeList: "c-n-9", Exclusive: true})
			w.awaitJob(3*time.Minute, others, slurm.Running)
			named, all, nine := w.submit(slurmsim.JobSpec{NodeList: node}), w.submit(slurmsim.JobSpec{Nodes: 10}), w.submit(slurmsim.JobSpec{Nodes: 9})
			w.awaitComment(named, comment)
			w.awaitComment(all, comment)
			w.answer(named.String(), comment)
			equal(w, "the comment of a job that waits for another", w.job(nine).AdminComment, "")
		})
	}
}
