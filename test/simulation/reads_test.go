package simulation

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// manyTemplates has so many nodesets, n0 and so on, each with a template of its name and some further keys.
func manyTemplates(count int, keys string) setup {
	s := setup{seeded: true}
	for i := range count {
		s.nodesets += fmt.Sprintf("[nodeset.n%d]\ninstance_template = 'n%[1]d'\nmax_nodes = 2\n%s\n", i, keys)
	}
	return s
}

func (w *world) remake(template string) {
	w.cloud.RemoveTemplate(project, "", template)
	w.cloud.AddTemplate(gcesim.Template{Project: project, Name: template, Metadata: map[string]string{"startup-script": "join anew"}})
}

func (w *world) requests() (total int) {
	for _, count := range w.cloud.Counts() {
		total += count
	}
	return total
}

func TestIdleReadsDoNotGrowWithTheNodesets(t *testing.T) {
	for _, count := range []int{1, 50} {
		simulate(t, manyTemplates(count, ""), func(w *world) {
			time.Sleep(time.Minute)
			before := w.requests()
			time.Sleep(2 * time.Hour)
			if rate := float64(w.requests()-before) / 120; rate > 15 {
				t.Errorf("%d nodesets cost %g reads a minute: %v", count, rate, w.cloud.Counts())
			}
		})
	}
}

func TestRemadeTemplateStartsARolloutAmongMany(t *testing.T) {
	simulate(t, manyTemplates(50, ""), func(w *world) {
		w.run("c-n33-0")
		w.remake("n33")
		w.await(90*time.Second, "the drain", func() bool { return w.node("c-n33-0").Has(slurm.Drain) })
	})
}

func TestVMOfATemplateThatHasJustBeenRemadeKeepsNoOldFingerprint(t *testing.T) {
	const mixes = "metadata.added = 'yes'\n"
	for name, c := range map[string]struct {
		keys          string
		resumeTimeout time.Duration
		meanwhile     func(*world)
		script        string // of the VM that the job gets
	}{
		"nothing is resent":  {"", 5 * time.Minute, nil, "join anew"},
		"metadata is resent": {mixes, 5 * time.Minute, nil, "join anew"},
		"through a queue":    {"provisioning = 'flex-start'\nmachine_type = 'a3-highgpu-8g'\n", 5 * time.Minute, nil, "join anew"},
		"no time for two":    {mixes, 3 * time.Minute, nil, ""},
		"the read fails":     {mixes, 5 * time.Minute, func(w *world) { w.failing("instanceTemplates.get", 1, gcesim.Fault{Delay: 10 * time.Second}) }, ""},
		"the daemon is restarted": {mixes, 5 * time.Minute, func(w *world) {
			w.hosts[0].kill()
			w.hosts[0].start()
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := manyTemplates(20, c.keys+"replace.when = 'never'")
			s.slurm.ResumeTimeout, s.slurm.SuspendTime = c.resumeTimeout, time.Hour
			simulate(t, s, func(w *world) {
				time.Sleep(time.Minute)
				w.remake("n13")
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n13-0", Interactive: true, Duration: time.Minute})
				if time.Sleep(5 * time.Second); c.meanwhile != nil {
					c.meanwhile(w)
				}
				w.awaitJob(2*time.Minute, job, slurm.Running)
				equal(w, "the script of the job's VM", w.vm("c-n13-0").Metadata["startup-script"], c.script)
				w.awaitJob(2*time.Minute, job, slurmsim.Completed)
				time.Sleep(2 * time.Minute)
				w.awaitJob(2*time.Minute, w.submit(limited("c-n13-[0-1]", time.Hour)), slurm.Running)
				equal(w, "the fingerprint afterwards", w.vm("c-n13-0").Labels[instance.SpecLabel], w.vm("c-n13-1").Labels[instance.SpecLabel])
			})
		})
	}
}

func TestEachCalendarReservationIsSeenToOpen(t *testing.T) {
	s := manyTemplates(10, "")
	simulate(t, s, func(w *world) {
		opens, edited := time.Now().Add(time.Hour), ""
		for i := range 10 {
			must(t, w.cloud.AddReservation(gcesim.Reservation{
				Project: project, Zone: zoneA, Name: fmt.Sprint("r", i), Count: 2, MachineType: "n2-standard-2", Start: opens, End: opens.Add(24 * time.Hour),
			}))
			edited += fmt.Sprintf("[nodeset.n%d]\ninstance_template = 'base'\nmax_nodes = 2\nreservation = 'r%[1]d'\n%s", i, inZoneA)
		}
		w.grant(seed.Uses(w.parse(edited))...)
		must(t, w.reconfigure(edited))
		w.awaitProblem(time.Minute, "dormant")
		time.Sleep(time.Until(opens) + oneSync)
		_, dormant := w.problem("dormant")
		equal(w, "some nodeset is still dormant", dormant, false)
	})
}

func TestLongSuspendDoesNotKeepSlurmBusy(t *testing.T) {
	simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 60\n"}, func(w *world) {
		w.slurm.Cancel(w.run("c-n-[0-59]"))
		var deletes, reads atomic.Int64
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if r.Method != "instances.delete" {
				return gcesim.Fault{}
			}
			return gcesim.Fault{Delay: time.Duration(deletes.Add(1)) * 400 * time.Millisecond}
		})
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				if strings.Contains(c.String(), "show node") {
					reads.Add(1)
					time.Sleep(500 * time.Millisecond)
				}
				return slurmsim.NoFault
			}
		})
		w.admin("c-n-[0-59]", "power_down")
		w.awaitNoVMs(time.Minute)
		for i := range 60 {
			w.awaitPool(10*time.Second, fmt.Sprint("c-n-", i))
		}
		if reads.Load() > 12 {
			w.t.Errorf("Slurm's nodes were read %d times", reads.Load())
		}
	})
}
