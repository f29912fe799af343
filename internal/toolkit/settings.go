package toolkit

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// setting is a Key=Value of Slurm's.
type setting struct {
	key, text string
	source    *value // nil for one of the scripts' own
}

type settings []setting

func (s settings) get(key string) string {
	for _, setting := range s {
		if strings.EqualFold(setting.key, key) {
			return setting.text
		}
	}
	return ""
}

func (s settings) without(key string) settings {
	return slices.DeleteFunc(slices.Clone(s), func(setting setting) bool { return strings.EqualFold(setting.key, key) })
}

// String spells the settings as one line of slurm.conf.
func (s settings) String() string {
	words := make([]string, len(s))
	for i, setting := range s {
		if words[i] = setting.key + "=" + setting.text; setting.text == "" || strings.Contains(setting.text, " ") {
			words[i] = setting.key + `="` + setting.text + `"`
		}
	}
	return strings.Join(words, " ")
}

// settings reads a node_conf or a partition_conf.
func (im *importer) settings(v *value) (s settings) {
	for _, field := range im.table(v).fields {
		if field.key == "" || strings.Trim(field.key, alphanumeric) != "" {
			im.lose(field, "is left out, as it cannot be a key of Slurm's")
		} else if text := im.slurmValue(field); text != "" {
			s = append(s, setting{field.key, text, field})
		}
	}
	return s
}

// slurmValue returns a value as slurm.conf spells it, or "" if it cannot.
func (im *importer) slurmValue(v *value) string {
	if v.isBool {
		return map[bool]string{true: "YES", false: "NO"}[im.flag(v)]
	}
	text := strings.Join(im.list(v), ",")
	// The scripts add no quotes, so a value with a blank brings its own.
	if inner, opened := strings.CutPrefix(text, `"`); opened && strings.HasSuffix(inner, `"`) {
		text = strings.TrimSuffix(inner, `"`)
	}
	if !config.FitsSlurmConf(text) {
		im.lose(v, "is left out, as %s holds a line break, #, quote or backslash, which would break Slurm's line", quote(text))
		return ""
	}
	return text
}

// overridden returns a line in which the others win, or are added.
func (s settings) overridden(others settings) settings {
	line := slices.Clone(s)
	for _, other := range others {
		if i := slices.IndexFunc(s, func(own setting) bool { return strings.EqualFold(own.key, other.key) }); i >= 0 {
			line[i] = other
		} else {
			line = append(line, other)
		}
	}
	return line
}
