package slurmconf

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// pairs is one line of Slurm's, in order.
type pairs []setting

type setting = config.Setting

// canonical folds the spellings that Slurm takes for one key.
func canonical(key string) string {
	switch key = strings.ToLower(key); key {
	case "procs":
		return "cpus"
	case "sockets":
		return "socketsperboard"
	case "feature":
		return "features"
	case "shared":
		return "oversubscribe"
	case "files":
		return "file"
	}
	return key
}

func (p pairs) index(key string) int {
	key = canonical(key)
	return slices.IndexFunc(p, func(s config.Setting) bool { return canonical(s.Key) == key })
}

func (p pairs) get(key string) string {
	if i := p.index(key); i >= 0 {
		return p[i].Value
	}
	return ""
}

// set replaces a key's value, or adds the key.
func (p *pairs) set(key, value string) {
	if i := p.index(key); i >= 0 {
		(*p)[i].Value = value
	} else {
		*p = append(*p, config.Setting{Key: key, Value: value})
	}
}

// with returns a copy in which these settings win.
func (p pairs) with(settings []setting) pairs {
	merged := slices.Clone(p)
	for _, s := range settings {
		if len(merged) < maxLineSettings {
			merged.set(s.Key, s.Value)
		}
	}
	return merged
}

func (p pairs) has(key string) bool { return p.index(key) >= 0 }

// is reports what kind of line it is.
func (p pairs) is(key string) bool { return strings.EqualFold(p[0].Key, key) }

// number returns a key's value, or 0 if it is absent or no number.
func (p pairs) number(key string) int {
	n, _ := strconv.Atoi(p.get(key))
	return max(n, 0)
}

func (p pairs) text() string { return strings.TrimSuffix(p.String(), "\n") }

// String escapes as well, for the values that are carried over from the site.
func (p pairs) String() string {
	escape := strings.NewReplacer(`\`, `\\`, "#", `\#`)
	words := make([]string, len(p))
	for i, s := range p {
		value := escape.Replace(s.Value)
		if value == "" || strings.ContainsAny(value, " \t") {
			value = `"` + value + `"`
		}
		words[i] = s.Key + "=" + value
	}
	return strings.Join(words, " ") + "\n"
}

func line(key, value string) pairs { return pairs{{Key: key, Value: value}} }

// ParseLimit reads a time such as 90, 1:30:00 or 2-12. Anything else is none.
func ParseLimit(text string) (limit time.Duration) {
	const day = 24 * time.Hour
	fields := strings.FieldsFunc(text, func(r rune) bool { return r == '-' || r == ':' })
	units := []time.Duration{time.Minute, time.Second}
	if strings.Contains(text, "-") {
		units = []time.Duration{day, time.Hour, time.Minute, time.Second}
	} else if len(fields) > 2 {
		units = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 24)
		if err != nil || i == len(units) || text[0] == '-' {
			return slurm.Infinite
		}
		limit += min(time.Duration(n), slurm.Infinite/units[i]) * units[i]
	}
	if limit == 0 {
		return slurm.Infinite
	}
	return limit
}
