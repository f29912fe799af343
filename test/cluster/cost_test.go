package cluster

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// dollarASecond makes a cost read as seconds of a whole node.
const dollarASecond = "\n[cost.prices]\nn2-standard-2 = { standard = 3600 }\n"

func (s *site) costs(flags ...string) (report ledger.Report, rows map[string]float64) {
	s.check(json.Unmarshal([]byte(s.daemon.must(append([]string{"cost", "--json", "--since=1d"}, flags...)...)), &report))
	rows = map[string]float64{}
	for _, row := range report.Rows {
		rows[row.Key] = row.Cost
	}
	return report, rows
}

// secondsOf waits for a job to complete, and returns how long Slurm says that its last run has taken.
func (s *site) secondsOf(job string) float64 {
	var fields []string
	s.WaitFor("job "+job+" to complete", func() bool {
		fields = strings.Fields(s.Must("env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader", "--states=all", "--jobs="+job, "--format=%T %S %e"))
		return len(fields) == 3 && fields[0] == "COMPLETED"
	})
	start, _ := strconv.ParseFloat(fields[1], 64)
	end, err := strconv.ParseFloat(fields[2], 64)
	s.check(err)
	return max(1, end-start)
}

func (s *site) wantCharged(want map[string]float64, slack float64) {
	s.t.Helper()
	var rows map[string]float64
	defer func() { s.t.Logf("charged %v, want %v", rows, want) }()
	s.WaitFor("the jobs to be charged", func() bool {
		_, rows = s.costs("--by=job")
		for job, cost := range want {
			if math.Abs(rows[job]-cost) > slack {
				return false
			}
		}
		return true
	})
}

func TestJobsAreChargedTheirShares(t *testing.T) {
	with := setup{config: keepIdleNodes + cpuNodes + "node_conf = { CPUs = 2, ThreadsPerCore = 1, CoresPerSocket = 2, RealMemory = 1000 }" + dollarASecond}
	runSite(t, with, func(t *testing.T, s *site) {
		s.powerUp(node0, node1, node2)
		submit := func(options ...string) string { return s.Sbatch(append(options, "--wrap=sleep 3")...).String() }
		half := submit("--nodelist="+node0, "--mem=100", "--account==1+1")
		byMemory := submit("--nodelist="+node1, "--mem=750")
		whole := submit("--nodelist="+node1+","+node2, "--exclusive")
		want := map[string]float64{half: s.secondsOf(half) / 2, byMemory: s.secondsOf(byMemory) * 0.75, whole: s.secondsOf(whole) * 2}
		uneven := submit("--nodelist="+node1+","+node2, "--ntasks=3", "--mem=100")
		want[uneven] = s.secondsOf(uneven) * 1.5
		array := submit("--array=1-3", "--mem=100")
		for _, task := range []string{"_1", "_2", "_3"} {
			want[array+task] = s.secondsOf(array+task) / 2
		}
		// Slurm counts in whole seconds, in which two jobs can seem to overlap.
		s.wantCharged(want, 0.3)

		report, rows := s.costs("--by=account")
		sum := 0.0
		for _, cost := range rows {
			sum += cost
		}
		if math.Abs(sum-report.Total) > 1e-6 || rows["=1+1"] == 0 || rows["(idle)"] == 0 || rows["(boot)"] == 0 {
			t.Errorf("the rows are %v, of %v", rows, report.Total)
		}
		s.wantText("the CSV", s.daemon.must("cost", "--by=account", "--csv", "--since=1d"), `"'=1+1",`)
		s.wantText("explain", s.daemon.must("explain", whole), "Cost:", "estimates")
		s.wantText("status", s.daemon.must("status"), "10800.00 USD an hour")
	})
}

func TestBothRunsOfARequeuedJobAreCharged(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + dollarASecond}, func(_ *testing.T, s *site) {
		job := s.submitLongJob("--exclusive")
		job.waitRun(1)
		s.daemon.waitSyncs(6)
		start := func(field string) float64 {
			seconds, err := strconv.ParseFloat(strings.TrimSpace(s.Must("env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader", "--jobs="+job.id.String(), "--format="+field)), 64)
			s.check(err)
			return seconds
		}
		began := start("%S")
		s.Must("scontrol", "requeuehold", job.id.String())
		s.waitRequeue(job.id)
		first := start("%V") - began
		s.wantCharged(map[string]float64{job.id.String(): first}, 2.01)
		s.daemon.kill()
		s.daemon.start()
		s.Must("scontrol", "release", job.id.String())
		s.skipDelay(job.id)
		job.waitRun(2)
		s.daemon.waitSyncs(6)
		job.finish(2)
		s.wantCharged(map[string]float64{job.id.String(): first + s.secondsOf(job.id.String())}, 3.01)
	})
}

func TestFourJobsFinishUnderALimitOfTwoVMs(t *testing.T) {
	config := strings.Replace(cpuNodes, "max_nodes = 3", "max_nodes = 6", 1) + "[cost]\nmax_per_hour = 7500" + dollarASecond
	runSite(t, setup{config: config}, func(t *testing.T, s *site) {
		var jobs []longJob
		for range 4 {
			jobs = append(jobs, s.submitLongJob("--exclusive"))
		}
		array := s.Sbatch("--array=1-5:2%2", "--exclusive", "--wrap=true")
		tooLarge := s.Sbatch("--nodes=3", "--wrap=true")
		told := func(job slurm.JobID, part string) {
			s.WaitFor("job "+job.String()+" to be told "+part, func() bool { return strings.Contains(s.jobField(job, "admin_comment"), part) })
		}
		told(jobs[3].id, "waiting: spending_limit: more VMs would exceed max_per_hour")
		told(array, "waiting: spending_limit")
		told(tooLarge, "can never start")
		s.wantText("status", s.daemon.must("status"), "spending_limit")
		for _, job := range jobs {
			job.waitRun(1)
			if vms := len(s.cloud.VMs()); vms > 2 {
				t.Errorf("there are %d VMs", vms)
			}
			s.WaitFor("its comment to go", func() bool { return !strings.Contains(s.jobField(job.id, "admin_comment"), "slurm-gcpd") })
			job.finish(1)
		}
		if failed := s.daemon.status().Failures; len(failed) > 0 {
			t.Errorf("nodes have failed: %+v", failed)
		}

		s.wantText("apply", s.apply(strings.Replace(config, "7500", "11000", 1)), "greatest 7500.00 USD -> 11000.00 USD", "Applied.")
		s.secondsOf(tooLarge.String())
	})
}

func TestNoNodeFailsWhenTwoNodesetsShareALimit(t *testing.T) {
	const config = `
[partition.main]
nodesets = ["dear", "cheap"]
default  = true
[partition.other]
nodesets = ["dear"]
[nodeset.dear]
instance_template = "compute"
max_nodes = 3
features = ["dear"]
[nodeset.cheap]
instance_template = "compute"
provisioning = "spot"
max_nodes = 3
[cost]
max_per_hour = 3.5
prices.n2-standard-2 = { standard = 2, spot = 1 }
`
	runSite(t, setup{config: config}, func(t *testing.T, s *site) {
		s.daemon.waitSyncs(2)
		hopeless := s.Sbatch("--partition=other", "--wrap=true", ":", "--partition=other")
		var jobs []slurm.JobID
		for _, option := range []string{"--nodes=3", "--constraint=dear", "--nodes=1", "--nodelist=hpc-dear-2"} {
			jobs = append(jobs, s.Sbatch("--exclusive", option, "--wrap=sleep 1"))
		}
		s.WaitFor("the heterogeneous job to be told", func() bool { return strings.Contains(s.jobField(hopeless, "admin_comment"), "can never start") })
		s.Must("srun", "--exclusive", "true")
		for _, job := range jobs {
			s.secondsOf(job.String())
		}
		if failed := s.daemon.status().Failures; len(failed) > 0 {
			t.Errorf("nodes have failed: %+v", failed)
		}
	})
}

func TestLongQueueStaysTold(t *testing.T) {
	runSite(t, setup{config: cpuNodes + "[cost]\nmax_per_hour = 4000" + dollarASecond}, func(t *testing.T, s *site) {
		s.submitLongJob("--exclusive").waitRun(1)
		s.Must("sh", "-ec", "for i in $(seq 130); do sbatch --exclusive --wrap=true; done")
		told := func() int {
			return strings.Count(s.Must("squeue", "--noheader", "--Format=admin_comment:60"), "waiting: ")
		}
		s.WaitFor("all to be told", func() bool { return told() == 130 })
		for range 4 {
			if s.daemon.waitSyncs(1); told() != 130 {
				t.Fatal("some comments have gone again")
			}
		}
	})
}

func TestJobsAreChargedTheirGPUs(t *testing.T) {
	config := keepIdleNodes + strings.Replace(cpuNodes, `"compute"`, `"gpu"`, 1) + "gres_conf = { File = '$DIR/gpu[0-1]' }\n[cost.prices]\na2-highgpu-2g = { standard = 3600 }"
	prepare := func(s *site) {
		s.cloud.AddTemplate(gcesim.Template{Project: project, Name: "gpu", MachineType: "a2-highgpu-2g", Scheduling: gcesim.Scheduling{OnHostMaintenance: "TERMINATE"}})
		s.check(errors.Join(os.Symlink("/dev/null", s.Path("gpu0")), os.Symlink("/dev/zero", s.Path("gpu1"))))
	}
	runSite(t, setup{config: config, prepare: prepare}, func(_ *testing.T, s *site) {
		s.powerUp(node0, node1)
		one := s.Sbatch("--nodelist="+node0, "--gres=gpu:1", "--mem=100", "--wrap=sleep 3").String()
		both := s.Sbatch("--nodelist="+node1, "--ntasks=2", "--ntasks-per-gpu=1", "--mem=100", "--wrap=sleep 3").String()
		s.wantCharged(map[string]float64{one: s.secondsOf(one) / 2, both: s.secondsOf(both)}, 0.3)
	})
}
