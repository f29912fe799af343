package simulation

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestQueuedOrderThatAnEditRulesOutIsGivenUp(t *testing.T) {
	const fallback = `fallback = [{ provisioning = "standard" }]`
	runFor := func(duration, more string) setup {
		return oneNodeset(flexStart + "flex_start.run_duration = \"" + duration + "\"\n" + more)
	}
	restartWith := func(w *world, edited setup, stateLost bool) {
		if w.hosts[0].kill(); stateLost {
			w.hosts[0].loseState(false)
		}
		must(t, w.reconfigure(edited.nodesets))
		w.hosts[0].start()
	}
	for name, stateLost := range map[string]bool{"for the fallback": false, "for the fallback, without records": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, runFor("2h", fallback), func(w *world) {
				job, _ := w.queue(hourOn("c-n-[0-1]"))
				restartWith(w, runFor("30m", fallback), stateLost)
				w.awaitJob(5*time.Minute, job, slurm.Running)
				equal(w, "end", w.vm("c-n-0").Ends, time.Time{})
				equal(w, "failures, and groups", len(w.job(job).Failures)+len(w.cloud.MIGs()), 0)
			})
		})
	}
	t.Run("with no fallback", func(t *testing.T) {
		simulate(t, runFor("2h", ""), func(w *world) {
			job, _ := w.queue(hourOn("c-n-[0-1]"))
			restartWith(w, runFor("30m", ""), false)
			w.contains("comment", w.awaitRequeue(time.Minute, job), "lower its time limit")
			w.awaitNothing(3 * time.Minute)
		})
	})
}
