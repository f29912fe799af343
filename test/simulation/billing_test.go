package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// billed returns whom the first node's VM and each of its disks is billed to.
func (w *world) billed() string {
	to := func(labels map[string]string) string {
		return strings.Trim(labels["slurm_job_id"]+"/"+labels["slurm_job_user"]+"/"+labels["slurm_job_account"], "/")
	}
	vm := w.vm("c-n-0")
	all := []string{to(vm.Labels)}
	for _, disk := range vm.Disks {
		all = append(all, to(disk.Labels))
	}
	return strings.Join(all, " ")
}

// billedNodes are reused, as on 22.05. Each VM has a boot disk, a data disk that outlives it, and a local SSD.
func billedNodes(t *testing.T, story func(w *world, next func(slurmsim.JobSpec))) {
	s := oneNodeset("job_labels = true")
	s.slurm.Version = slurm.Version{Major: 22, Minor: 5}
	simulate(t, s, func(w *world) {
		w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "base", Disks: []gcesim.Disk{
			{Image: "projects/debian-cloud/global/images/family/debian-12", Labels: map[string]string{"team": "hpc"}}, {SizeGB: 100, Keep: true}, {LocalSSD: true},
		}})
		must(t, errOf(w.daemon().Reload(w.t.Context())))
		time.Sleep(oneSync)
		var job slurm.JobID
		story(w, func(spec slurmsim.JobSpec) {
			if spec.NodeList = "c-n-0"; job != 0 {
				w.slurm.Cancel(job)
			}
			job = w.submit(spec)
			w.awaitJob(time.Minute, job, slurm.Running)
			time.Sleep(oneSync + 5*time.Second)
		})
		equal(w, "VMs made", w.creates(), 1)
	})
}

func TestReusedVMAndItsDisksAreBilledToTheNextJob(t *testing.T) {
	billedNodes(t, func(w *world, next func(slurmsim.JobSpec)) {
		next(slurmsim.JobSpec{Exclusive: true, User: "ann", Account: "physics"})
		equal(w, "first job", w.billed(), "1/ann/physics 1/ann/physics 1/ann/physics ")
		equal(w, "relabellings for it", w.cloud.Counts()["instances.setLabels"], 0)
		next(slurmsim.JobSpec{Exclusive: true, User: "bob"})
		equal(w, "second job", w.billed(), "2/bob 2/bob 2/bob ")
		equal(w, "the disk's own label", w.vm("c-n-0").Disks[0].Labels["team"], "hpc")

		next(slurmsim.JobSpec{User: "sharing"})
		equal(w, "a job that shares the node", w.billed(), "   ")
		calls := w.cloud.Counts()["instances.get"]
		time.Sleep(10 * time.Minute)
		equal(w, "reads while it runs", w.cloud.Counts()["instances.get"], calls)

		w.hosts[0].kill()
		next(slurmsim.JobSpec{Exclusive: true, User: "cy", Account: "maths"})
		w.hosts[0].start()
		time.Sleep(oneSync)
		equal(w, "a job that began while the daemon was down", w.billed(), "4/cy/maths 4/cy/maths 4/cy/maths ")
	})
}

func TestBillingOutlastsAFailedDiskCall(t *testing.T) {
	billedNodes(t, func(w *world, next func(slurmsim.JobSpec)) {
		next(slurmsim.JobSpec{Exclusive: true, User: "ann"})
		w.failing("disks.setLabels", 4, gcesim.Fault{Status: 503})
		next(slurmsim.JobSpec{Exclusive: true, User: "bob"})
		time.Sleep(3 * oneSync)
		equal(w, "after an outage", w.billed(), "2/bob 2/bob 2/bob ")

		w.failing("disks.", 1<<30, gcesim.Fault{Status: 403, Reason: "forbidden"})
		next(slurmsim.JobSpec{Exclusive: true, User: "cy"})
		equal(w, "without the permission for disks", w.billed(), "3/cy 2/bob 2/bob ")
		w.contains("problem", w.awaitProblem(time.Second, "relabel_failed").Detail, "disk")
		w.cloud.SetFaults(nil)
		time.Sleep(10 * time.Minute)
		equal(w, "once it is granted", w.billed(), "3/cy 3/cy 3/cy ")
	})
}
