package slurm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// releases names the directories of testdata, which hold what real clusters printed.
func releases() []string { return []string{"22.05", "24.11", "26.05"} }

func fixture(t testing.TB, release, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", release, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// canned answers successive commands with its outputs, the last one repeatedly, and records them.
type canned struct {
	outputs []string
	err     error
	calls   []string
	queue   string // if set, what squeue prints
}

const heading = "JOBID|STATE\x1e\n"

func answering(outputs ...string) *slurm.Client { return slurm.New(&canned{outputs: outputs}) }

func (c *canned) Run(ctx context.Context, program string, args []string, stdin io.Reader, stdout io.Writer) error {
	if _, bounded := ctx.Deadline(); !bounded {
		return errors.New("the call has no time limit")
	}
	if program == "squeue" && c.queue != "" {
		_, err := io.WriteString(stdout, heading+c.queue)
		return err
	}
	call := strings.Join(args, "|")
	if stdin != nil {
		script, err := io.ReadAll(stdin)
		if err != nil {
			return err
		}
		call = string(script)
	}
	if len(c.outputs) > 0 {
		// An odd size, so that lines span writes.
		for chunk := range slices.Chunk([]byte(c.outputs[min(len(c.calls), len(c.outputs)-1)]), 1021) {
			if _, err := stdout.Write(chunk); err != nil {
				return err
			}
		}
	}
	c.calls = append(c.calls, call)
	return c.err
}

func failure(stderr string) error {
	return &slurm.CommandError{Program: "scontrol", ExitCode: 1, Stderr: stderr}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSettings(t *testing.T) {
	for _, release := range releases() {
		s, err := answering(fixture(t, release, "config.txt"), fixture(t, release, "partitions-o.txt")).Settings(t.Context())
		must(t, err)
		version, err := answering(fixture(t, release, "version.txt")).Version(t.Context())
		must(t, err)
		same(t, s.Version, version)
		same(t, version.String()[:5], release)
		same(t, version.AtLeast(24, 11), release != "22.05")
		same(t, []string{s.SlurmUser, s.ResumeFailProgram, s.SuspendExcNodes}, []string{"slurm", "/srv/test/resumefail", "idle"})
		same(t, s.SlurmctldParameters, []string{"power_save_interval=1"})
		same(t, s.SuspendTime, 10*time.Minute)
		same(t, s.ResumeTimeoutFor([]string{"p", "q"}), 5*time.Minute)
		same(t, s.ResumeTimeoutFor([]string{"p", "short"}), 2*time.Second)
	}
	for _, endless := range []string{"INFINITE", "65535"} {
		s, err := answering(fixture(t, "26.05", "config.txt"),
			"PartitionName=a ResumeTimeout=9\nPartitionName=b ResumeTimeout="+endless+"\n").Settings(t.Context())
		must(t, err)
		same(t, s.ResumeTimeoutFor([]string{"a", "b"}), slurm.Infinite)
	}
	if _, err := answering("SLURM_VERSION = 24.11.5\n").Settings(t.Context()); err == nil {
		t.Error("settings without timeouts were accepted")
	}
}

func TestReservations(t *testing.T) {
	for _, release := range releases() {
		all, err := answering(fixture(t, release, "reservations-o.txt")).Reservations(t.Context())
		must(t, err)
		same(t, len(all), 3)
		same(t, fmt.Sprint(all[1].Name, all[1].Nodes, all[1].End.Year()), "m1[maint] 2027")
	}
	runner := &canned{}
	later := time.Now().Add(time.Hour)
	for _, r := range []slurm.Reservation{
		{Name: "a b", Nodes: []string{"n"}, End: later},
		{Name: "r", Nodes: []string{"ALL"}, End: later},
		{Name: "r", End: later},
		{Name: "r", Nodes: []string{"n"}},
	} {
		if slurm.New(runner).CreateReservation(t.Context(), r) == nil || len(runner.calls) > 0 {
			t.Errorf("%v was accepted", r)
		}
	}
}

func TestControllers(t *testing.T) {
	_, afterLoss, _ := strings.Cut(fixture(t, "24.11", "ping-backup.txt"), "bak is UP\n")
	got, err := slurm.New(&canned{outputs: []string{afterLoss}, err: failure("")}).Controllers(t.Context())
	must(t, err)
	same(t, got, []slurm.Controller{{Host: "pri"}, {Host: "bak", Up: true}})
	if _, err := slurm.New(&canned{err: failure("fatal: bad slurm.conf")}).Controllers(t.Context()); err == nil {
		t.Error("a ping that named no controller succeeded")
	}
}

func TestUpdateNodesKeepsOrderAndText(t *testing.T) {
	runner := &canned{err: failure("slurm_update error: Invalid node state specified\n")}
	nodes := []string{"n1", "n2"}
	err := slurm.New(runner).UpdateNodes(t.Context(),
		slurm.NodeUpdate{Nodes: nodes, State: slurm.SetDown, Reason: "it's gone"},
		slurm.NodeUpdate{State: slurm.SetResume},
		slurm.NodeUpdate{Nodes: nodes, State: slurm.SetPowerDownForce},
		slurm.NodeUpdate{Nodes: nodes, State: slurm.SetDrain, Reason: "say \"x\"\n"},
		slurm.NodeUpdate{Nodes: nodes, State: slurm.SetUndrain})
	if err == nil || !strings.Contains(err.Error(), "Invalid node state") {
		t.Errorf("err = %v", err)
	}
	same(t, runner.calls, []string{
		"update nodename=n[1-2] state=down reason=\"it's gone\"\nupdate nodename=n[1-2] state=power_down_force\n",
		"update|nodename=n[1-2]|state=drain|reason=\"say \"x\"\n\"",
		"update nodename=n[1-2] state=undrain\n",
	})
}

func TestUpdateNodesRefuses(t *testing.T) {
	bad := []slurm.NodeUpdate{{Nodes: []string{"n"}, State: slurm.SetDown}, {Nodes: []string{"n"}, State: "idle x=y"}}
	for _, name := range []string{"", "ALL", "all", "a b", "a,b", "a=b", "n[1-2]", "a\nb", "-n", "feature{f}", `a"`} {
		bad = append(bad, slurm.NodeUpdate{Nodes: []string{name}, State: slurm.SetResume})
	}
	for _, update := range bad {
		runner := &canned{}
		good := slurm.NodeUpdate{Nodes: []string{"n"}, State: slurm.SetResume}
		if slurm.New(runner).UpdateNodes(t.Context(), good, update) == nil || len(runner.calls) > 0 {
			t.Errorf("%q was accepted", update)
		}
	}
}

func TestCleanText(t *testing.T) {
	same(t, slurm.CleanText(" a \"b\"\r\n\tc\x00\x1b[0m é "), "a 'b' c [0m é")
	same(t, slurm.CleanText(strings.Repeat("é", 400)), strings.Repeat("é", 248)+"...")
}

func TestTellJobsForgivesOnlyTheJobsState(t *testing.T) {
	for stderr, forgiven := range map[string]bool{
		"Job has already finished for job 3\n":                                      true,
		"scontrol: error: a key is repeated\nInvalid job id specified for job 3\n":  true,
		"Invalid job id specified for job 3\nAccess/permission denied for job 4\n":  false,
		"Unable to contact slurm controller (connect failure) for job 3\n":          false,
		"scontrol: fatal: Unable to process configuration file\nalready finished\n": false,
		"": false,
	} {
		err := slurm.New(&canned{err: failure(stderr), queue: "3|3|CONFIGURING|0|1|1|(null)\x1e\n"}).TellJobs(t.Context(), []slurm.Notice{{Job: 3, Text: "x"}})
		if (err == nil) != forgiven {
			t.Errorf("%q gave %v", stderr, err)
		}
	}
}

func TestJobs(t *testing.T) {
	jobs, err := answering(heading + "5|CONFIGURING|n[1-2]|5_3|N/A|1|0|1700000000|\x1e\n6|COMPLETING||6|N/A|1|1|N/A|\x1e\n7|RUNNING|a|7+0|7|0|0|1700000000|\x1e\n8|RUNNING|b|7+1|7|0|0|1700000000|\x1e\n" +
		"9|CONFIGURING|c|9|N/A|1|1|N/A|slurm-gcpd: x; a job that has not begun waits, although it has --no-requeue [/slurm-gcpd]\x1e\n").Jobs(t.Context())
	must(t, err)
	first, second := slurm.Job{ID: 7, Ref: "7+0", State: slurm.Running, Nodes: []string{"a"}}, slurm.Job{ID: 8, Ref: "7+1", State: slurm.Running, Nodes: []string{"b"}}
	same(t, jobs[0], slurm.Job{ID: 5, Since: 1700000000, Ref: "5_3", State: slurm.Configuring, Nodes: []string{"n1", "n2"}, Unrequeueable: "5_3"})
	same(t, [][]slurm.Job{jobs[1].Parts, jobs[2].Parts}, [][]slurm.Job{{second}, {first}})
	same(t, jobs[3].Unrequeueable, "9") // its flag is only lifted
	if _, err := answering("").Jobs(t.Context()); err == nil {
		t.Error("no output passed for an empty queue")
	}
	for _, output := range []string{
		"5|RUNNING|n1|5|N/A|1|1|N/A|", "5|RUNNING|n1|5|N/A|1|1|N/A|\n", "x|RUNNING|n1|5|N/A|1|1|N/A|\x1e\n", "5|RUNNING|n[1-|5|N/A|1|1|N/A|\x1e\n",
		"5|RUNNING|n1|5_[1-9]|N/A|1|1|N/A|\x1e\n", "5\x1e\n",
	} {
		if _, err := answering(heading + output).Jobs(t.Context()); err == nil {
			t.Errorf("%q was accepted", output)
		}
	}
}

func TestParseResumeFile(t *testing.T) {
	for _, release := range releases() {
		for name, sizes := range map[string][]int{"several": {1, 1, 2, 3}, "het": {2, 1}, "reservation": {2}, "power-up": nil} {
			jobs, err := slurm.ParseResumeFile([]byte(fixture(t, release, "resume-"+name+".json")))
			must(t, err)
			var got []int
			for _, job := range jobs {
				got = append(got, len(job.Nodes))
				same(t, job.Allocated, job.Nodes)
				same(t, job.Partition == "", release == "22.05")
			}
			same(t, got, sizes)
		}
	}
	huge := `{"jobs":[` + strings.Repeat(`{"job_id":1,"nodes":"n[1-65536]"},`, 1000) + `{"job_id":1}]}`
	for _, file := range []string{"", "{", `{"jobs":[{"nodes":"n"}]}`, `{"jobs":[{"job_id":1,"nodes":"n["}]}`, huge} {
		if _, err := slurm.ParseResumeFile([]byte(file)); err == nil {
			t.Errorf("%.50q was accepted", file)
		}
	}
}

func FuzzParseResumeFile(f *testing.F) {
	for _, release := range releases() {
		f.Add([]byte(fixture(f, release, "resume-het.json")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		jobs, _ := slurm.ParseResumeFile(data)
		names := 0
		for _, job := range jobs {
			if names += len(job.Nodes) + len(job.Allocated); job.ID == 0 || names > slurm.MaxResumeNames {
				t.Fatalf("job %d brings the names to %d", job.ID, names)
			}
		}
	})
}

// FuzzOutput gives every reader the same output. None may panic, or take half a line for an answer.
func FuzzOutput(f *testing.F) {
	for _, name := range []string{"nodes-o.txt", "partitions-o.txt", "reservations-o.txt", "ping.txt", "version.txt"} {
		first, _, _ := strings.Cut(fixture(f, "26.05", name), "\n")
		f.Add(first + "\n")
	}
	f.Add("5|RUNNING|n[1-2]|5|N/A|1|1\x1e\n")
	config := fixture(f, "26.05", "config.txt")
	f.Fuzz(func(t *testing.T, output string) {
		client, ctx := answering(output), t.Context()
		var errs [7]error
		var table slurm.NodeTable
		table, errs[0] = client.Nodes(ctx)
		_, errs[1] = client.Jobs(ctx)
		_, errs[2] = client.Settings(ctx)
		_, errs[3] = answering(config, output).Settings(ctx)
		_, errs[4] = client.Reservations(ctx)
		_, errs[5] = client.Controllers(ctx)
		_, errs[6] = client.Version(ctx)
		if i := slices.Index(errs[:], nil); i >= 0 && output != "" && !strings.HasSuffix(output, "\n") {
			t.Errorf("reader %d accepted cut output", i)
		}
		for name, node := range table.Nodes {
			if name != node.Name || node.Base == "" {
				t.Errorf("%q is %+v", name, node)
			}
		}
	})
}
