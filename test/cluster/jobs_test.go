package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestCheckPassesOnTheGeneratedConfig(t *testing.T) {
	runSite(t, setup{config: cpuNodes + "min_nodes = 1"}, func(t *testing.T, s *site) {
		var report struct {
			Findings []struct{ Severity, Subject, Problem string }
		}
		s.check(json.Unmarshal([]byte(s.daemon.must("check", "--json")), &report))
		for _, finding := range report.Findings {
			t.Errorf("check found %+v", finding)
		}
		for _, path := range []string{"/healthz", "/readyz"} {
			if status, body := s.daemon.get(path); status != http.StatusOK {
				t.Errorf("%s: %d %s", path, status, body)
			}
		}
	})
}

func TestSrunStartsVMsThatGoAfterwards(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		nodes := []string{node0, node1, node2}
		ran := strings.Fields(s.Must("srun", "-N3", "printenv", "SLURMD_NODENAME"))
		if slices.Sort(ran); !slices.Equal(ran, nodes) {
			t.Errorf("the job ran on %v, want %v", ran, nodes)
		}

		s.waitInPool(nodes...)
		for _, node := range nodes {
			if addr := s.Node(node).Addr; addr != node && !slurm.IsNowhere(addr) {
				t.Errorf("%s keeps the address %s, which another VM may get", node, addr)
			}
		}
		s.cloud.wantCreated(1, nodes...)
		s.daemon.waitMetric(3, "node_resumes_total", `nodeset="cpu"`, `result="ok"`)
		s.daemon.waitMetric(3, "node_suspends_total", `nodeset="cpu"`, `result="ok"`)
		s.daemon.waitMetric(1, "compute_requests_total", "bulkInsert")
		if problems := s.daemon.status().Problems; len(problems) > 0 {
			t.Errorf("problems: %+v", problems)
		}
	})
}

func TestArrayRunsAndItsVMsGo(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		const tasks = 6
		s.Sbatch(fmt.Sprint("--array=1-", tasks), "--exclusive", "--output=task-%a.out", "--wrap=echo task $SLURM_ARRAY_TASK_ID")
		s.WaitFor("the array to end", func() bool { return s.Must("squeue", "--noheader") == "" })
		for task := 1; task <= tasks; task++ {
			if got, want := s.readFile(fmt.Sprintf("task-%d.out", task)), fmt.Sprintln("task", task); got != want {
				t.Errorf("task %d printed %q, want %q", task, got, want)
			}
		}
		s.waitInPool(node0, node1, node2)
	})
}

func TestJobSeesItsGPUs(t *testing.T) {
	runSite(t, setup{
		config: `
			[partition.main]
			nodesets = ["gpu"]
			default  = true

			[nodeset.gpu]
			instance_template = "gpu"
			max_nodes = 1
			gres_conf = { File = "$DIR/gpu[0-1]" }`,
		prepare: func(s *site) {
			s.cloud.AddTemplate(gcesim.Template{
				Project: project, Name: "gpu", MachineType: "a2-highgpu-2g",
				Scheduling: gcesim.Scheduling{OnHostMaintenance: "TERMINATE"},
			})
			// slurmd wants two different devices.
			s.check(os.Symlink("/dev/null", s.Path("gpu0")))
			s.check(os.Symlink("/dev/zero", s.Path("gpu1")))
		},
	}, func(t *testing.T, s *site) {
		if got := s.Must("srun", "--gres=gpu:2", "printenv", "CUDA_VISIBLE_DEVICES"); got != "0,1" {
			t.Errorf("CUDA_VISIBLE_DEVICES is %q, want 0,1", got)
		}
		s.waitInPool("hpc-gpu-0")
	})
}
