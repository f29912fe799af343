//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	leastConfig = "[partition.main]\nnodesets = ['cpu']\ndefault = true\n[nodeset.cpu]\ninstance_template = 'compute'\nmax_nodes = 30\n"
	slowBoot    = 10 * time.Second
)

func (s *site) stamp(text string) time.Time {
	s.t.Helper()
	nanoseconds, err := strconv.ParseInt(strings.Fields(text)[0], 10, 64)
	s.check(err)
	return time.Unix(0, nanoseconds)
}

// runBatch returns when a job was submitted, and when its script began.
func (s *site) runBatch(then string, options ...string) (submitted, started time.Time) {
	s.t.Helper()
	submitted = time.Now()
	name := fmt.Sprint("started-", s.Sbatch(append(options, "--wrap=date +%s%N >start-$SLURM_JOB_ID; mv start-$SLURM_JOB_ID started-$SLURM_JOB_ID; "+then)...))
	s.WaitFor("the batch script", func() bool {
		_, err := os.Stat(s.Path(name))
		return err == nil
	})
	return submitted, s.stamp(s.readFile(name))
}

func (s *site) runSrun(options ...string) (submitted, started time.Time) {
	s.t.Helper()
	submitted = time.Now()
	return submitted, s.stamp(s.Must("srun", append(options, "date", "+%s%N")...))
}

// offBeat keeps a job from always meeting Slurm's one-second passes at the same point.
func offBeat() { time.Sleep(3*time.Second + rand.N(time.Second)) }

func TestPrologOfAColdJob(t *testing.T) {
	rounds(t, 1, func(t *testing.T) {
		s := newSite(t, setup{plain: true, slurmdOn: "hpc-", boot: slowBoot, syncInterval: "15s", tables: leastConfig})
		for i := range 5 {
			offBeat()
			submitted, started := s.runBatch("sleep 600", "--exclusive")
			node, registered := fmt.Sprint("hpc-cpu-", i), s.logged("now responding")
			called, made := s.cloud.waitRequests(submitted, "bulkInsert", node, 1), s.cloud.waitChanges(submitted, gcesim.MutationCreate, node, 1)
			s.record(coldJob, started.Sub(submitted).Seconds(), (slowBoot + operationDuration).Seconds())
			s.record(coldCall, called.Sub(submitted).Seconds(), 0)
			s.record(coldBoot, registered.Sub(made).Seconds(), (slowBoot + operationDuration).Seconds())
			s.record(prologBatch, started.Sub(registered).Seconds(), 0)
		}
		for range 3 {
			offBeat()
			_, started := s.runSrun("--exclusive", "--nodes=3", "--exclude="+s.upNodes())
			s.record(prologSrun, started.Sub(s.logged("now responding")).Seconds(), 0)
		}
	})
}

func (s *site) upNodes() string {
	var names []string
	for _, vm := range s.cloud.VMs() {
		names = append(names, vm.Name)
	}
	return strings.Join(names, ",")
}

// The floor is Slurm alone: a node that is up, with no prolog.
func TestPrologOfAWarmJob(t *testing.T) {
	for _, c := range []struct {
		slurm, keys string
		batch, srun figure
	}{{"prolog = false", "min_nodes = 1", idleBatch, idleSrun}, {"", "spare_nodes = 1", spareBatch, spareSrun}} {
		rounds(t, 1, func(t *testing.T) {
			s := newSite(t, setup{plain: true, slurmdOn: "hpc-", slurm: c.slurm, syncInterval: "15s", tables: leastConfig + c.keys})
			s.waitNodes("cpu", control.Up, 1)
			const jobs = 40 // each waits for Slurm's next pass, which varies far more than what is measured
			for i := range jobs {
				time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(4*time.Second + time.Duration(i)*time.Second/jobs)))
				submitted, started := s.runBatch("true")
				s.record(c.batch, started.Sub(submitted).Seconds(), 0)
				submitted, started = s.runSrun()
				s.record(c.srun, started.Sub(submitted).Seconds(), 0)
			}
		})
	}
}

func TestPrologAlone(t *testing.T) {
	rounds(t, 3, func(t *testing.T) {
		s := newSite(t, setup{slurmdOn: "hpc-", syncInterval: "2s", tables: leastConfig + "min_nodes = 1"})
		s.waitNodes("cpu", control.Up, 1)
		run := func(count int, program, node string) time.Duration {
			var all sync.WaitGroup
			began := time.Now()
			for job := range count {
				cmd := exec.CommandContext(t.Context(), program)
				cmd.Env = []string{fmt.Sprint("SLURM_JOB_ID=", job+1), "SLURM_JOB_NODELIST=" + node}
				s.check(cmd.Start())
				all.Go(func() {
					if err := cmd.Wait(); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()
			return time.Since(began)
		}
		ours, empty := s.Path("slurm-gcpd-prolog"), s.WriteScript("empty", "")
		s.record(prologOwn, milliseconds(run(1, ours, "own")), milliseconds(run(1, empty, "own")))
		s.record(prologWarm, milliseconds(run(1, ours, "hpc-cpu-0")), milliseconds(run(1, empty, "own")))
		s.record(prologCrowd, run(1000, ours, "hpc-cpu-0").Seconds(), run(1000, empty, "own").Seconds())
	})
}
