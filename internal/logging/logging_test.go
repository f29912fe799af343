package logging

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func TestJournalFields(t *testing.T) {
	type entry struct {
		Message  string
		Priority journal.Priority
		Fields   map[string]string
	}
	var got []entry
	log := zap.New(&journalCore{LevelEnabler: zapcore.InfoLevel, send: func(message string, priority journal.Priority, fields map[string]string) error {
		got = append(got, entry{message, priority, fields})
		return nil
	}})
	log.Debug("left out")
	log.With(zap.String("reason", "stockout")).Warn("node failed", zap.String("nodes", "n[1-2]"), zap.Ints("jobs", []int{7, 8}))
	log.Error("problem", zap.Error(errors.New("a <b>\n\x1b[2J")))
	log.Info("slow", zap.Duration("took", 90*time.Second), zap.Float64("rate", math.Inf(1)))

	const id = "SYSLOG_IDENTIFIER"
	want := []entry{
		{`node failed jobs="7 8" nodes="n[1-2]" reason="stockout"`, journal.PriWarning, map[string]string{id: "slurm-gcpd", "REASON": "stockout", "NODES": "n[1-2]", "JOBS": "7 8"}},
		{`problem error="a <b>\n\x1b[2J"`, journal.PriErr, map[string]string{id: "slurm-gcpd", "ERROR": "a <b>\n\x1b[2J"}},
		{`slow rate=+Inf took=1m30s`, journal.PriInfo, map[string]string{id: "slurm-gcpd", "RATE": "+Inf", "TOOK": "1m30s"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTerminalGetsOneLineAnEvent(t *testing.T) {
	t.Setenv("JOURNAL_STREAM", "")
	var out strings.Builder
	New(&out, zapcore.InfoLevel).Warn("node failed", zap.String("detail", "one\ntwo\x1b[2J"))
	if line := out.String(); !strings.Contains(line, "WARN  node failed") || strings.ContainsAny(strings.TrimSuffix(line, "\n"), "\n\x1b") {
		t.Errorf("got %q", line)
	}
}
