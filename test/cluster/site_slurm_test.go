package cluster

import (
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const completed slurm.JobState = "COMPLETED"

const (
	inTransit = slurm.PowerUpRequested | slurm.PoweringUp | slurm.PowerDownRequested | slurm.PoweringDown
	sidelined = slurm.Drain | slurm.Fail
)

func isOff(n slurm.Node) bool { return n.Has(slurm.PoweredDown) && !n.Has(inTransit) }

func isInPool(n slurm.Node) bool {
	return isOff(n) && n.Base == slurm.Idle && !n.Has(sidelined|slurm.NotResponding)
}

func isBooting(n slurm.Node) bool { return n.Has(slurm.PoweringUp) }

func isUp(n slurm.Node) bool {
	return n.Base != slurm.Down && !n.Has(inTransit|sidelined|slurm.PoweredDown|slurm.NotResponding)
}

// update is "scontrol update nodename=LIST".
func (s *site) update(list string, settings ...string) {
	s.t.Helper()
	s.Must("scontrol", append([]string{"update", "nodename=" + list}, settings...)...)
}

// powerUp brings nodes up without a job.
func (s *site) powerUp(nodes ...string) {
	s.t.Helper()
	s.update(strings.Join(nodes, ","), "state=power_up")
	s.waitUp(nodes...)
}

func (s *site) waitUp(nodes ...string) {
	s.t.Helper()
	for _, node := range nodes {
		s.WaitNode(node, "up", isUp)
	}
}

// waitInPool waits until nodes are off and ready for jobs, and have no VM.
func (s *site) waitInPool(nodes ...string) {
	s.t.Helper()
	for _, node := range nodes {
		s.WaitNode(node, "back in the pool, with no VM", func(n slurm.Node) bool {
			_, hasVM := s.cloud.FindVM(node)
			return isInPool(n) && !hasVM
		})
	}
}

// waitOff waits for the nodes' VMs to go, and reports whether Slurm has failed to power one down.
func (s *site) waitOff(nodes ...string) (stuck bool) {
	s.t.Helper()
	for _, node := range nodes {
		s.WaitNode(node, "without a VM", func(slurm.Node) bool {
			_, hasVM := s.cloud.FindVM(node)
			return !hasVM
		})
		n := s.Node(node)
		stuck = stuck || !s.Version.AtLeast(23, 11) && n.Has(slurm.PowerDownRequested) && !n.Has(slurm.PoweredDown|slurm.PoweringDown)
	}
	return stuck
}

// jobField returns one of squeue's --Format fields.
func (s *site) jobField(id slurm.JobID, name string) string {
	s.t.Helper()
	return s.Must("squeue", "--noheader", "--states=all", "--jobs="+id.String(), "--Format="+name+":1000")
}

// longJob is a batch job that runs until told to finish.
type longJob struct {
	site *site
	id   slurm.JobID
}

// submitLongJob takes sbatch's options.
func (s *site) submitLongJob(options ...string) longJob {
	s.t.Helper()
	const script = `echo run >>runs-$SLURM_JOB_ID; until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.5; done`
	return longJob{s, s.Sbatch(append(options, "--wrap="+script)...)}
}

func (j longJob) runs() int { return strings.Count(j.site.readFile("runs-"+j.id.String()), "\n") }

// waitRun waits until the job's script has started for the nth time.
func (j longJob) waitRun(n int) {
	j.site.t.Helper()
	j.site.WaitFor("job "+j.id.String()+" to start", func() bool { return j.runs() >= n })
}

// finish lets the job complete, and checks how often it was started.
func (j longJob) finish(wantRuns int) {
	j.site.t.Helper()
	j.site.WriteFile("finish-"+j.id.String(), "")
	j.site.WaitJob(j.id, completed)
	if got := j.runs(); got != wantRuns {
		j.site.t.Errorf("job %s ran %d times, want %d", j.id, got, wantRuns)
	}
}

// waitRequeue waits until a job has lost its nodes, and is pending again.
func (s *site) waitRequeue(id slurm.JobID) {
	s.t.Helper()
	s.WaitFor("job "+id.String()+" to be requeued", func() bool {
		return s.jobField(id, "RestartCnt") != "0" && s.jobField(id, "State") == string(slurm.Pending)
	})
}

// startNow spares a test the two minutes for which Slurm holds a requeued job.
func (s *site) startNow(id slurm.JobID) {
	s.t.Helper()
	s.waitRequeue(id)
	s.skipDelay(id)
}

// wantNoLookUps checks that slurmctld has never tried a name that does not resolve. It answers
// nobody for the ten seconds that it spends on one.
func (s *site) wantNoLookUps() {
	s.t.Helper()
	for line := range strings.Lines(s.readFile("slurmctld-primary.log")) {
		if strings.Contains(line, "getaddrinfo") || strings.Contains(line, "Unable to resolve") {
			s.t.Fatalf("slurmctld looked up a node that has no VM: %s", line)
		}
	}
}

// skipDelay ends a job's wait after a requeue. The daemon may have done so first, and the job may have started.
func (s *site) skipDelay(id slurm.JobID) {
	s.t.Helper()
	out, err := s.Try("scontrol", "update", "jobid="+id.String(), "starttime=now")
	if err != nil && !strings.Contains(out+err.Error(), "no longer pending") {
		s.t.Fatalf("starting job %s: %v: %s", id, err, out)
	}
}

// waitHeldForItsOwner waits for a requeue, and then for a hold that needs no administrator to release it.
func (s *site) waitHeldForItsOwner(id slurm.JobID) {
	s.t.Helper()
	s.waitRequeue(id)
	s.WaitFor("the owner's hold", func() bool { return s.jobField(id, "Reason") == "JobHeldUser" })
}
