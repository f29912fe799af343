package report_test

import (
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func TestStatus(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.Local)
	got := report.Style{}.Status(control.Status{
		Version: "1.0", Cluster: "hpc", Role: control.Active, LastSync: now.Add(-3 * time.Second),
		Problems: []control.Problem{{Name: "held", Nodes: "n[1-2]", Detail: "first\nsecond", Advice: "release them"}},
		Nodesets: []control.NodesetStatus{{
			Name: "gpu", Nodes: map[control.State]int{control.Off: 60, control.Up: 4},
			VMs: []control.Purchase{{MachineType: "g2", Provisioning: "spot", Zone: "a", Count: 4}},
		}},
		Failures: []store.Event{{At: now, Reason: "stockout", Nodes: "n3", Message: "node failed", Console: "boot\r\npanic\r\n"}},
	}, now)
	want := `Cluster hpc: active, last sync 3s ago (slurm-gcpd 1.0)

PROBLEM held n[1-2]
  first
  second
  Next: release them

NODESET  OFF  CREATING  BOOTING  UP  DRAINING  DELETING  DOWN  VMS
gpu      60   0         0        4   0         0         0     4 spot g2 in a

Recent failures:
  2026-01-02 03:04:05  stockout       n3 node failed
    | boot
    | panic
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "\x1b]0;x\a\x1b[2J\u009b\u202e\r\b\x00\xff%s\nFORGED"
	events := []store.Event{{Nodes: strings.Repeat(hostile, 1000), Message: hostile, Console: hostile}}
	explanation := report.Style{}.Explanation(control.Explanation{Subject: hostile, Events: events, Node: &control.NodeDetail{
		SlurmState: hostile, SlurmReason: hostile, VMs: []control.VMDetail{{Zone: "zone\x1b[2J"}}, Waiting: "quota\x1b[2J",
	}, Next: []control.Step{{What: hostile}}, Advice: []string{hostile}, Waiting: map[control.State]string{control.Booting: hostile}}, time.Now())
	status := report.Style{}.Status(control.Status{Failures: events, Problems: []control.Problem{{Nodes: hostile, Detail: hostile, Advice: hostile}}}, time.Now())
	for line := range strings.SplitSeq(explanation+status, "\n") {
		if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) || strings.HasPrefix(line, "FORGED") || len(line) > 500 {
			t.Errorf("got the line %q", line)
		}
	}
	if strings.Contains(explanation, "\n  FORGED") {
		t.Errorf("text poses as an event:\n%s", explanation)
	}
}

func busy(now time.Time) control.Status {
	return control.Status{
		Problems: []control.Problem{{Name: "credentials_rejected", Blocking: true, Symptoms: []string{"400 nodes failed"}, Explains: []store.Reason{"credentials"}}},
		Nodesets: []control.NodesetStatus{{
			Name: "10", Nodes: map[control.State]int{control.Up: 10, control.Booting: 10, control.Creating: 5},
			Burst:   control.Burst{Since: now.Add(-time.Minute), Total: 30, Up: 10, Failed: 5},
			Rollout: control.Rollout{Active: true, Total: 10, Done: 5, Stale: 4, Unavailable: 1, Budget: 2},
		}},
		Failures: []store.Event{{Reason: "credentials", Message: "a symptom"}},
	}
}

func TestProgressAndSymptoms(t *testing.T) {
	now := time.Now()
	got := report.Style{}.Status(busy(now), now)
	want := `Starting 10:  [##########xxxxx==========.....] 10/30 up, 10 booting, 5 creating, 5 failed, after 1m0s
Replacing 10: [###############===............] 5/10 up to date, 4 to replace, 0 draining, 1 of at most 2 unavailable
`
	if !strings.HasSuffix(got, want) || !strings.Contains(got, "Same cause: 400 nodes failed") {
		t.Errorf("got:\n%s", got)
	}
}

func TestColourChangesNothingElse(t *testing.T) {
	now := time.Now()
	plain, coloured := report.Style{}.Status(busy(now), now), report.Style{Colour: true}.Status(busy(now), now)
	if diff := cmp.Diff(plain, regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloured, "")); diff != "" || plain == coloured {
		t.Errorf("coloured:\n%s%s", coloured, diff)
	}
}

func TestFrameKeepsTheTopOnTheScreen(t *testing.T) {
	text := "\x1b[31m1234567890\x1b[0m\nwraps over two\nthird\nfourth\n"
	for height, want := range map[int]string{0: "fourth", 7: "fourth", 6: "third\x1b[K\n...", 4: "\x1b[0m\x1b[K\n..."} {
		if got := report.Frame(text, 10, height); !strings.HasSuffix(got, want+"\x1b[K\n\x1b[J") {
			t.Errorf("in %d rows: %q", height, got)
		}
	}
}

func TestLongLinesFoldAtTheTerminalsWidth(t *testing.T) {
	got := report.Style{Width: 20}.Explanation(control.Explanation{Advice: []string{"wait for stock, or give the nodeset more zones"}}, time.Now())
	if want := "  wait for stock,\n      or give the\n      nodeset more\n      zones\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s", got)
	}
}
