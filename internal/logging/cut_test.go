package logging

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func TestNoTextIsLoggedWhole(t *testing.T) {
	t.Setenv("JOURNAL_STREAM", "")
	long := "first " + strings.Repeat("é", 150_000)
	var out strings.Builder
	log := New(&out, zapcore.InfoLevel)
	log.Debug(long)
	log.With(zap.String("with", long)).Warn(long, zap.String("detail", long), zap.Error(errors.New(long)), zap.String("nodes", "n1"))
	if line := out.String(); len(line) > 40_000 || strings.Count(line, "first") != 4 || !strings.Contains(line, `"nodes": "n1"`) || strings.Contains(line, `\ufffd`) {
		t.Errorf("got %d bytes: %.200q", len(line), line)
	}
}
