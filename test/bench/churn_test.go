//go:build bench

package bench

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const churnVar = "CHURN" // how long

// TestChurn takes nodes of every kind through their lives, and prints what the daemon holds whenever all are off.
func TestChurn(t *testing.T) {
	length, err := time.ParseDuration(os.Getenv(churnVar))
	if err != nil {
		t.Skipf(`"make bench-churn" sets %s`, churnVar)
	}
	slurmtest.Run(t, func(t *testing.T) {
		const size, reports = 60, 12
		sets := []string{"plain", "fixed", "short"}
		s := newSite(t, setup{slurmdOn: "hpc-jobs-", syncInterval: "5s", tables: nodeset("plain", size) +
			nodeset("fixed", size, `static_ips = ["127.65.0.1-127.65.0.60"]`) +
			nodeset("jobs", 4, `machine_type = "c2-standard-4"`, `placement = { type = "compact", scope = "job" }`) +
			nodeset("short", size, `machine_type = "c2-standard-8"`, `zones = ["us-central1-a"]`, `fallback = [{ zones = ["us-central1-b"] }]`)})
		s.cloud.SetCapacity(gcesim.Pool{Zone: "us-central1-a", MachineType: "c2-standard-8"}, 0)

		random, began, resumed := rand.New(rand.NewPCG(1, 0)), time.Now(), 0
		report := "\nminute  nodes resumed  memory/MiB  goroutines  descriptors  database/MiB\n"
		for i := 1; i <= reports; i++ {
			for time.Since(began) < length*time.Duration(i)/reports {
				resumed += s.churnOnce(sets, 2+random.IntN(size-1))
			}
			s.settle()
			database, err := os.Stat(s.Path("daemon/state.db"))
			s.check(err)
			report += fmt.Sprintf("%6.0f  %13d  %10.1f  %10s  %11s  %12.1f\n", time.Since(began).Minutes(), resumed,
				s.memory("VmRSS"), s.metric("go_goroutines"), s.metric("process_open_fds"), float64(database.Size())/(1<<20))
		}
		t.Log(report)
	})
}

// churnOnce runs two real jobs, and beside them powers other nodes up, and down again once they have VMs.
func (s *site) churnOnce(sets []string, count int) (resumed int) {
	s.Sbatch("--partition=jobs", "--array=1-2", "--nodes=2", "--output=job.txt", "--wrap=true")
	var lists []string
	for _, set := range sets {
		lists = append(lists, nodesOf(set, count))
	}
	s.update(strings.Join(lists, ","), "state=power_up")
	for _, set := range sets {
		s.waitNodes(set, control.Booting, count)
	}
	s.WaitFor("the jobs to end", func() bool { return s.Must("squeue", "--noheader") == "" })
	s.update(strings.Join(append(lists, nodesOf("jobs", 4)), ","), "state=power_down_force")
	s.WaitFor("the nodes to be back in the pool", func() bool {
		return len(s.cloud.VMs()) == 0 && s.Must("sinfo", "--noheader", "--format=%t") == "idle~"
	})
	s.cloud.forget()
	return 4 + len(sets)*count
}

func (s *site) metric(name string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://127.0.0.1:10847/metrics", http.NoBody)
	s.check(err)
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	page, err := io.ReadAll(response.Body)
	s.check(errors.Join(err, response.Body.Close()))
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
