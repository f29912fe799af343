package logging

import (
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// maxText leaves room for a long list of nodes, and for several errors at once.
const maxText = 8 << 10

// cutting shortens each text of an entry, since what comes from outside can have any length.
type cutting struct{ zapcore.Core }

func (c cutting) With(fields []zapcore.Field) zapcore.Core {
	return cutting{c.Core.With(cutFields(fields))}
}

func (c cutting) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return admit(c, entry, checked)
}

func (c cutting) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	entry.Message = cut(entry.Message)
	return c.Core.Write(entry, cutFields(fields))
}

func cutFields(fields []zapcore.Field) []zapcore.Field {
	fields = slices.Clone(fields)
	for i, field := range fields {
		if err, isError := field.Interface.(error); isError {
			fields[i] = zap.String(field.Key, cut(err.Error()))
		} else if field.Type == zapcore.StringType {
			fields[i].String = cut(field.String)
		}
	}
	return fields
}

func cut(text string) string {
	if len(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%s... (%d bytes in all)", strings.ToValidUTF8(text[:maxText], ""), len(text))
}
