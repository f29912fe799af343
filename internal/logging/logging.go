// Package logging builds the daemon's logger: fields for journald under
// systemd, and readable lines elsewhere.
package logging

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// New returns a logger that writes to the journal if stderr is connected to it,
// and otherwise to out.
func New(out io.Writer, level zapcore.Level) *zap.Logger {
	if connected, err := journal.StderrIsJournalStream(); err == nil && connected && journal.Enabled() {
		return zap.New(cutting{&journalCore{LevelEnabler: level, send: journal.Send}})
	}
	encoding := zap.NewDevelopmentEncoderConfig()
	encoding.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02 15:04:05.000")
	encoding.ConsoleSeparator = "  "
	return zap.New(cutting{zapcore.NewCore(zapcore.NewConsoleEncoder(encoding), zapcore.Lock(zapcore.AddSync(out)), level)})
}

// journalCore sends each field as a journal field, so that
// "journalctl REASON=stockout" works, and repeats it in the message for people.
type journalCore struct {
	zapcore.LevelEnabler
	fields []zapcore.Field
	send   func(message string, priority journal.Priority, fields map[string]string) error
}

func (c *journalCore) With(fields []zapcore.Field) zapcore.Core {
	return &journalCore{c.LevelEnabler, slices.Concat(c.fields, fields), c.send}
}

func (c *journalCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return admit(c, entry, checked)
}

// admit makes a core itself the one that writes an entry of its level.
func admit(core zapcore.Core, entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !core.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, core)
}

func (c *journalCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(values)
	}
	message := []string{entry.Message}
	vars := map[string]string{"SYSLOG_IDENTIFIER": "slurm-gcpd"}
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		text, isText := values.Fields[key].(string)
		if !isText {
			text = strings.Trim(fmt.Sprint(values.Fields[key]), "[]")
		}
		vars[strings.ToUpper(key)] = text
		if isText || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }) {
			text = strconv.Quote(text)
		}
		message = append(message, key+"="+text)
	}
	return c.send(strings.Join(message, " "), priority(entry.Level), vars)
}

func (*journalCore) Sync() error { return nil }

func priority(level zapcore.Level) journal.Priority {
	switch {
	case level >= zapcore.ErrorLevel:
		return journal.PriErr
	case level == zapcore.WarnLevel:
		return journal.PriWarning
	case level == zapcore.InfoLevel:
		return journal.PriInfo
	}
	return journal.PriDebug
}
