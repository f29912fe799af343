package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func TestNodesetWithoutCapacityRestsLongerEachTime(t *testing.T) {
	s := oneNodeset(inZoneA + "min_nodes = 1")
	simulate(t, s, func(w *world) {
		time.Sleep(time.Minute)
		w.stockOut(1, zoneA)
		for _, rest := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
			w.admin("c-n-1", "power_up")
			w.await(30*time.Second, "a reservation", func() bool { return len(w.slurm.Reservations()) == 1 })
			r := w.slurm.Reservations()[0]
			equal(w, "rest", time.Until(r.End).Round(10*time.Second), rest)
			equal(w, "covers the node that is up", slices.Contains(r.Nodes, "c-n-0"), false)
			equal(w, "nodes covered", len(r.Nodes), 9)
			w.awaitPool(5*time.Second, "c-n-1")
			w.await(rest+5*time.Second, "it expires", func() bool { return len(w.slurm.Reservations()) == 0 })
			time.Sleep(2 * time.Second)
		}
	})
}

func TestJobsGoElsewhereWhileANodesetRests(t *testing.T) {
	s := oneNodeset(inZoneA + "[nodeset.other]\ninstance_template = \"base\"\nmax_nodes = 1\nzones = [\"us-central1-b\"]")
	s.daemon = `backoff = "10m"`
	simulate(t, s, func(w *world) {
		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{})
		w.awaitJob(4*time.Minute, job, slurm.Running)
		equal(w, "node", w.job(job).Nodes[0], "c-other-0")
		must(t, errOf(w.daemon().Reset(w.t.Context(), control.Reset{Nodeset: "n"})))
		w.await(time.Second, "the reset ends the rest", func() bool { return len(w.slurm.Reservations()) == 0 })
	})
}

func TestOversizedJobNeverRestsANodeset(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(2, zoneA)
		job := w.submit(slurmsim.JobSpec{Nodes: 5})
		w.await(20*time.Minute, "five requeues", func() bool {
			for _, r := range w.slurm.Reservations() {
				equal(w, "a reservation", r.Name, "slurm-gcpd-fence")
			}
			return w.job(job).Restarts >= 5
		})
	})
}

func TestBreakerOpensAndOneTrialClosesIt(t *testing.T) {
	for reason, fault := range map[string]switches{"unregistered": {mute: true}, "invalid_registration": {invalid: true}} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				w.set(func(s *switches) { *s = fault })
				job := w.submit(slurmsim.JobSpec{Nodes: 3})
				w.contains("problem", w.awaitProblem(resumeTimeout+time.Minute, "breaker_open").Detail, reason)
				w.awaitNoVMs(time.Minute)
				w.await(10*time.Minute, "a trial", func() bool { return len(w.nodeVMs()) > 0 })
				w.await(30*time.Minute, "a second trial", func() bool {
					equal(w, "at most one trial VM", len(w.nodeVMs()) <= 1, true)
					return w.creates() == 3
				})
				equal(w, "requeues", w.job(job).Restarts, 1)
				w.set(func(s *switches) { *s = switches{} })
				w.awaitJob(30*time.Minute, job, slurm.Running)
			})
		})
	}
}

func TestConsoleOfAVMThatNeverRegistersIsKept(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		first := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(30 * time.Second)
		joined := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}) // calls no hook
		must(t, w.cloud.SetConsole(w.vm("c-n-0").ID, "munged: no key"))
		w.awaitNoVMs(resumeTimeout)
		w.awaitPool(time.Second, "c-n-0")
		w.contains("AdminComment", w.job(first).AdminComment, "unregistered")
		w.contains("AdminComment", w.job(joined).AdminComment, "unregistered")
		story, err := w.daemon().Explain(w.t.Context(), "c-n-0")
		must(t, err)
		equal(w, "console kept", slices.ContainsFunc(story.Events, func(e store.Event) bool { return e.Console == "munged: no key" }), true)
	})
}

func TestOneNodesLeftoverDisk(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.failing("bulkInsert", 1<<30, gcesim.Fault{OperationCode: "RESOURCE_ALREADY_EXISTS", OnlyVMs: []string{"c-n-0"},
			Message: "The resource 'projects/proj/zones/us-central1-a/disks/c-n-0' already exists"})
		job := w.submit(slurmsim.JobSpec{})
		equal(w, "benched", w.awaitProblem(time.Minute, "benched").Nodes, "c-n-0")
		equal(w, "nodeset rests", w.status().Nodesets[0].Resting, false)
		w.awaitJob(4*time.Minute, job, slurm.Running)
	})
}

func TestOneNodesAddressInUse(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.13\"]\n" + inZoneA}
	simulate(t, s, func(w *world) {
		w.failing("instances.insert", 1<<30, gcesim.Fault{OperationCode: "IP_IN_USE_BY_ANOTHER_RESOURCE", OnlyVMs: []string{"c-n-0"}})
		job := w.submit(slurmsim.JobSpec{})
		within(time.Hour, func() bool { return w.job(job).State == slurm.Running })
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestOversizedJobLongAfterARest(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(0, zoneA)
		w.admin("c-n-1", "power_up")
		time.Sleep(2 * time.Hour)
		w.stockOut(2, zoneA)
		w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{Nodes: 5}))
		time.Sleep(2 * time.Second)
		equal(w, "reservations", len(w.slurm.Reservations()), 0)
	})
}

func TestVMThatComesAndGoesBetweenSyncsCountsAsRegistered(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.daemon, s.downOnIdle, s.slurm.Version = `sync_interval = "10m"`, true, slurm.Version{Major: 24, Minor: 11}
	simulate(t, s, func(w *world) {
		for range 3 {
			w.set(func(s *switches) { s.mute = true })
			w.awaitRequeue(2*resumeTimeout, w.submit(slurmsim.JobSpec{Partition: "n", Interactive: true}))
			w.set(func(s *switches) { s.mute = false })
			w.awaitJob(2*time.Minute, w.submit(slurmsim.JobSpec{Partition: "n", Duration: time.Second}), slurmsim.Completed)
			w.awaitNoVMs(time.Minute)
		}
		equal(w, "breakers, with never two failures in a row", w.counter("breaker_trips_total"), 0)
	})
}

func TestRestOutlastsARestart(t *testing.T) {
	s := oneNodeset(inZoneA + "min_nodes = 1")
	s.daemon = `backoff = "10m"`
	simulate(t, s, func(w *world) {
		time.Sleep(time.Minute)
		w.stockOut(1, zoneA)
		w.admin("c-n-1", "power_up")
		time.Sleep(time.Minute)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-5"})
		w.hosts[0].kill()
		w.set(func(s *switches) { s.slurmLag = 3 * time.Second })
		w.hosts[0].start()
		equal(w, "a moment without the reservation", within(time.Minute, func() bool { return len(w.slurm.Reservations()) == 0 }), false)
		equal(w, "requeues", w.job(job).Restarts, 0)
		w.set(func(s *switches) { s.slurmLag = 0 })
		time.Sleep(10 * time.Second)
	})
}
