package report_test

import (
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
	got := report.Status(control.Status{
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

NODESET  OFF  CREATING  BOOTING  UP  DELETING  DOWN  VMS
gpu      60   0         0        4   0         0     4 spot g2 in a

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
	explanation := report.Explanation(control.Explanation{Subject: hostile, Events: events, Node: &control.NodeDetail{
		SlurmState: hostile, SlurmReason: hostile, VMs: []control.VMDetail{{Zone: "zone\x1b[2J"}}, Waiting: "quota\x1b[2J",
	}})
	status := report.Status(control.Status{Failures: events, Problems: []control.Problem{{Nodes: hostile, Detail: hostile, Advice: hostile}}}, time.Now())
	for line := range strings.SplitSeq(explanation+status, "\n") {
		if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) || strings.HasPrefix(line, "FORGED") || len(line) > 500 {
			t.Errorf("got the line %q", line)
		}
	}
	if strings.Contains(explanation, "\n  FORGED") {
		t.Errorf("text poses as an event:\n%s", explanation)
	}
}
