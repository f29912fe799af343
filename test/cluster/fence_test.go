package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// joinBeforeDown wraps scontrol, so that a job is submitted and considered between the daemon's last read and its first DOWN.
func joinBeforeDown(s *site) {
	s.check(os.Mkdir(s.Path("wrapped"), 0o755))
	for _, program := range []string{"/usr/bin/squeue", "/usr/sbin/slurmctld"} {
		s.check(os.Symlink(program, s.Path("wrapped/"+filepath.Base(program))))
	}
	s.WriteScript("wrapped/scontrol", fmt.Sprintf(`PATH=/usr/bin
[ $# -eq 0 ] || exec scontrol "$@"
input=$(cat)
cd '%s'
if echo "$input" | grep -q state=down && [ ! -e joined ]; then
	job=$(sbatch --parsable --no-requeue --nodelist=%s --wrap=true)
	while [ "$(squeue --noheader --jobs="$job" --format=%%T%%r)" = PENDINGNone ]; do sleep 0.1; done
	echo "$job" >joined
fi
echo "$input" | scontrol`, s.Dir, node0))
}

func (s *site) waitNoFence() {
	s.t.Helper()
	s.WaitFor("the fence to go", func() bool { return !strings.Contains(s.Must("scontrol", "show", "reservation"), "fence") })
}

// wantPassedOver waits until Slurm has considered a job, and expects that it has given it no node.
func (s *site) wantPassedOver(job slurm.JobID) {
	s.t.Helper()
	s.WaitFor("the job to be considered", func() bool { return s.jobField(job, "State")+s.jobField(job, "Reason") != "PENDINGNone" })
	if state := s.jobField(job, "State"); state != string(slurm.Pending) {
		s.t.Fatalf("the job is %s on a fenced node", state)
	}
}

// reserve makes the reservation "site".
func (s *site) reserve(settings ...string) {
	s.t.Helper()
	s.Must("scontrol", append([]string{"create", "reservation", "reservationname=site", "starttime=now", "duration=60", "users=" + s.Must("id", "-un")}, settings...)...)
}

func TestNoJobGetsANodeAsItIsFailed(t *testing.T) {
	with := setup{config: "slurm.bin_dir = '$DIR/wrapped'\nslurm.resume_timeout = '40s'" + cpuNodes + "machine_type = 'n2-standard-4'", prepare: joinBeforeDown}
	runSite(t, with, func(t *testing.T, s *site) {
		s.cloud.brokenImage.Store(true)
		first := s.Sbatch("--nodelist="+node0, "--wrap=true")
		s.cloud.waitVM(node0)
		s.cloud.brokenImage.Store(false)
		s.waitRequeue(first)
		id, err := strconv.Atoi(strings.TrimSpace(s.readFile("joined")))
		s.check(err)
		if state := s.jobField(slurm.JobID(id), "State"); state == "NODE_FAIL" {
			t.Fatal("the job that came last was ended with the node")
		}
		s.WaitJob(slurm.JobID(id), completed)
		s.waitNoFence()
	})
}

func TestNoJobGetsAStrayVMAsItIsDeleted(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(_ *testing.T, s *site) {
		s.cloud.brokenImage.Store(true)
		s.update(node0, "state=power_up")
		earlier := s.cloud.waitVM(node0)
		s.update(node0, "state=power_down_force")
		s.waitInPool(node0)

		deletion := s.cloud.holdBack(node0)
		_, err := s.cloud.AddVM(gcesim.VM{Project: project, Zone: earlier.Zone, Name: node0, Labels: earlier.Labels})
		s.check(err)
		s.WaitFor("the delete", deletion.reached.Load)
		s.cloud.brokenImage.Store(false)
		s.StartSlurmd(node0)
		s.WaitNode(node0, "up", isUp)
		job := s.submitLongJob("--no-requeue", "--nodelist="+node0)
		s.wantPassedOver(job.id)
		deletion.open()
		job.waitRun(1)
		job.finish(1)
		s.waitNoFence()
	})
}

func TestFenceKeepsOffTheJobsOfAReservationThatOverlaps(t *testing.T) {
	runSite(t, setup{config: cpuNodes, noDaemon: true}, func(t *testing.T, s *site) {
		s.reserve("nodes="+node0, "flags=overlap")
		s.check(s.Client.CreateReservation(t.Context(), slurm.Reservation{Name: "slurm-gcpd-fence", Nodes: []string{node0}, End: time.Now().Add(time.Hour), Strict: true}))
		job := s.Sbatch("--reservation=site", "--time=1", "--wrap=true")
		s.wantPassedOver(job)
		s.daemon.start() // it lifts a fence that it finds
		s.WaitJob(job, completed)
	})
}
