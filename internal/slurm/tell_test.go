package slurm_test

import (
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestTellJobsNamesEachJobAloneAndNotifiesNoBatchJob(t *testing.T) {
	runner := &canned{queue: "3|3|CONFIGURING|0|1|1|(null)\x1e\n4|4_2|CONFIGURING|1|1|1|(null)\x1e\n5|4_1|RUNNING|1|1|1|(null)\x1e\n"}
	must(t, slurm.New(runner).TellJobs(t.Context(), []slurm.Notice{{Job: 3, Text: "slurm-gcpd: x"}, {Job: 4, Text: "slurm-gcpd: x", Hold: true}}))
	same(t, runner.calls, []string{"update|jobid=3,4_2|admincomment=slurm-gcpd: x [/slurm-gcpd]", "uhold|4_2", "notify 3 slurm-gcpd: x\n"})
}

func TestTellJobsReplacesOnlyOurPart(t *testing.T) {
	const ours, waits = "slurm-gcpd: new [/slurm-gcpd]", "; a job that has not begun waits, although it has --no-requeue"
	for name, c := range map[string]struct{ requeue, priority, before, after string }{
		"the site's":             {"1", "1", "a|\"b\"\nc", "a|\"b\"\nc " + ours},
		"ours between theirs":    {"1", "1", "a slurm-gcpd: old [/slurm-gcpd] b", "a " + ours + " b"},
		"ours without an end":    {"1", "1", "slurm-gcpd: old", ours},
		"--no-requeue":           {"0", "1", "(null)", "slurm-gcpd: new" + waits + " [/slurm-gcpd]"},
		"that, while lifted":     {"1", "1", "slurm-gcpd: old" + waits + " [/slurm-gcpd]", "slurm-gcpd: new" + waits + " [/slurm-gcpd]"},
		"our hold's explanation": {"1", "0", "slurm-gcpd: run scontrol release [/slurm-gcpd]", ""},
		"that, once released":    {"1", "1", "slurm-gcpd: run scontrol release [/slurm-gcpd]", ours},
	} {
		runner := &canned{queue: "3|3|CONFIGURING|1|" + c.requeue + "|" + c.priority + "|" + c.before + "\x1e\n"}
		must(t, slurm.New(runner).TellJobs(t.Context(), []slurm.Notice{{Job: 3, Text: "slurm-gcpd: new [/slurm-gcpd]", Failing: true}}))
		if got := strings.TrimPrefix(strings.Join(runner.calls, ""), "update|jobid=3|admincomment="); got != c.after {
			t.Errorf("%s: the comment becomes %q, want %q", name, got, c.after)
		}
	}
}
