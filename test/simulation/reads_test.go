package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// manyTemplates runs a story on so many nodesets, n0 and so on, each with a template of its name and some further keys.
func manyTemplates(t *testing.T, count int, keys string, story func(*world)) {
	var s setup
	for i := range count {
		s.nodesets += fmt.Sprintf("[nodeset.n%d]\ninstance_template = 'n%[1]d'\nmax_nodes = 2\n%s\n", i, keys)
	}
	s.seeded = true
	simulate(t, s, func(w *world) {
		time.Sleep(time.Minute)
		story(w)
	})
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
		manyTemplates(t, count, "", func(w *world) {
			before := w.requests()
			time.Sleep(2 * time.Hour)
			if rate := float64(w.requests()-before) / 120; rate > 15 {
				t.Errorf("%d nodesets cost %g reads a minute: %v", count, rate, w.cloud.Counts())
			}
		})
	}
}

func TestRemadeTemplateStartsARolloutAmongMany(t *testing.T) {
	manyTemplates(t, 50, "", func(w *world) {
		w.run("c-n33-0")
		w.remake("n33")
		w.await(90*time.Second, "the drain", func() bool { return w.node("c-n33-0").Has(slurm.Drain) })
	})
}

func TestNoJobGetsAVMOfATemplateThatHasJustBeenRemade(t *testing.T) {
	for name, keys := range map[string]string{
		"bulk":  "metadata.added = 'yes'\nreplace.when = 'never'",
		"queue": "provisioning = 'flex-start'\nmachine_type = 'a3-highgpu-8g'\nreplace.when = 'never'",
	} {
		t.Run(name, func(t *testing.T) {
			manyTemplates(t, 20, keys, func(w *world) {
				w.remake("n13")
				var vms []gcesim.VM
				for _, node := range []string{"c-n13-0", "c-n13-1"} {
					job := w.submit(hourOn(node))
					w.awaitJob(2*time.Minute, job, slurm.Running)
					equal(w, "failures", len(w.job(job).Failures), 0)
					vms = append(vms, w.vm(node))
				}
				equal(w, "the first VM's script", vms[0].Metadata["startup-script"], "join anew")
				equal(w, "its fingerprint", vms[0].Labels[instance.SpecLabel], vms[1].Labels[instance.SpecLabel])
			})
		})
	}
}
