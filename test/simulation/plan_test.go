package simulation

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// plannedToGo returns the VMs that the plan command would delete or replace.
func (w *world) plannedToGo() string {
	cfg := *w.config()
	cfg.Slurm.Conf, cfg.Daemon.StateDir = filepath.Join(w.dir, "slurm.conf"), w.hosts[0].dir
	must(w.t, os.WriteFile(cfg.Slurm.Conf, nil, 0o600))
	cloud, err := gce.New(w.t.Context(), cfg.Compute, gce.Options{Transport: w.cloud.Transport()})
	must(w.t, err)
	p, err := plan.Make(w.t.Context(), &cfg, cloud, slurm.New(w.slurm))
	must(w.t, err)
	var going []string
	for _, change := range p.Changes {
		if change.Kind == plan.VM && (change.Action == plan.Delete || change.Action == plan.Replace) {
			names, err := hostlist.Expand(change.Target)
			must(w.t, err)
			going = append(going, names...)
		}
	}
	return hostlist.Sorted(going)
}

func TestPlanAgreesWithTheDaemonOnSlices(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*world, slurm.JobID)
		want   string
	}{
		"nothing":                             {func(*world, slurm.JobID) {}, ""},
		"a host is preempted":                 {func(w *world, _ slurm.JobID) { must(w.t, w.cloud.Preempt(w.vm("c-n-2").ID)) }, firstSlice},
		"a host is powered down beside a job": {func(w *world, _ slurm.JobID) { w.admin("c-n-3", "power_down") }, ""},
		"a host of an idle slice is powered down": {func(w *world, job slurm.JobID) {
			w.slurm.Cancel(job)
			w.admin("c-n-3", "power_down")
		}, firstSlice},
		"the same, with a held host": {func(w *world, job slurm.JobID) {
			w.hosts[0].start()
			time.Sleep(5 * time.Second)
			must(w.t, w.holdVM("c-n-1", true))
			w.hosts[0].kill()
			w.slurm.Cancel(job)
			w.admin("c-n-3", "power_down")
		}, ""},
		"a rollout is called off": {func(w *world, _ slurm.JobID) {
			w.hosts[0].start()
			must(w.t, w.reconfigure(twoSlices("provisioning = 'spot'\nreplace_trigger = '2'").nodesets))
			time.Sleep(2 * time.Minute)
			w.hosts[0].kill()
			locked(w, func() { w.cfg = w.setupConfig })
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, twoSlices(`provisioning = "spot"`), func(w *world) {
				job := w.run("c-n-0")
				time.Sleep(time.Minute)
				w.hosts[0].kill()
				c.happen(w, job)
				time.Sleep(10 * time.Second)
				before, planned := w.nodeVMs(), w.plannedToGo()
				w.hosts[0].start()
				time.Sleep(5 * time.Minute)
				var names, gone []string
				for _, vm := range before {
					if names = append(names, vm.Name); !w.exists(vm) {
						gone = append(gone, vm.Name)
					}
				}
				equal(w, "the plan, of "+hostlist.Sorted(names), planned, hostlist.Sorted(gone))
				equal(w, "VMs gone", hostlist.Sorted(gone), c.want)
			})
		})
	}
}
