package config

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// The readers here accept any spelling that has one meaning, such as "8" for 8.
// After a mistake they return the default, so that reading can go on.

func (t *table) mistyped(key string, value any, want string) {
	found := "a date"
	switch value.(type) {
	case string:
		found = "text"
	case int64:
		found = "a number"
	case float64:
		found = "a decimal number"
	case bool:
		found = "true or false"
	case []any:
		found = "a list"
	case []map[string]any:
		found = "a [[list of tables]]"
	case map[string]any:
		found = "a table"
	}
	t.fail(key, "must be %s, not %s", want, found)
}

// asText refuses decimals and dates, whose spelling the parser has lost.
func asText(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case int64:
		return strconv.FormatInt(v, 10), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

// verbatim returns a value with its blanks, and whether it is text at all.
func (t *table) verbatim(key string) (string, bool) {
	value := t.value(key)
	text, ok := asText(value)
	if !ok && value != nil {
		t.mistyped(key, value, "text in quotes")
	}
	return text, ok
}

// text returns a value without surrounding blanks, or "" if there is none.
func (t *table) text(key string) string {
	if value, ok := t.value(key).(bool); ok {
		t.mistyped(key, value, "text in quotes")
		return ""
	}
	text, ok := t.verbatim(key)
	if text = strings.TrimSpace(text); ok && text == "" {
		t.fail(key, "is empty; give it a value, or remove the line if it is optional")
	}
	return text
}

// items returns a list of texts as written. One text is a list of one.
func (t *table) items(key string) []string {
	value := t.value(key)
	values, isList := value.([]any)
	if !isList && value != nil {
		values = []any{value}
	}
	var items []string
	for _, value := range values {
		text, ok := asText(value)
		if !ok {
			t.mistyped(key, value, `text or a list of texts, such as ["a", "b"]`)
			return nil
		}
		items = append(items, strings.TrimSpace(text))
	}
	return items
}

// list returns distinct words, each passed through clean. "a,b" is two words.
func (t *table) list(key string, clean func(string) (string, error)) []string {
	var words []string
	seen := map[string]bool{}
	for word := range strings.SplitSeq(strings.Join(t.items(key), ","), ",") {
		if word = strings.TrimSpace(word); word == "" {
			continue
		}
		word, err := clean(word)
		if err != nil {
			t.fail(key, "%v", err)
		} else if !seen[word] {
			seen[word] = true
			words = append(words, word)
		}
	}
	return words
}

// parsed returns a key's text passed through parse, or else the fallback.
func parsed[T any](t *table, key string, fallback T, parse func(string) (T, error)) T {
	text := t.text(key)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		t.fail(key, "%v", err)
		return fallback
	}
	return value
}

// optional is parsed for a key that Terraform users leave empty to unset it.
func optional[T any](t *table, key string, parse func(string) (T, error)) (value T) {
	if t.value(key) == "" {
		return value
	}
	return parsed(t, key, value, parse)
}

// choice returns the option that a key names, in any case, or "".
func choice[T ~string](t *table, key string, options ...T) T {
	text := t.text(key)
	word := T(strings.ReplaceAll(strings.ToLower(text), "_", "-"))
	if text == "" || slices.Contains(options, word) {
		return word
	}
	var names []string
	for _, option := range options {
		names = append(names, string(option))
	}
	t.suggest(key, quote(text)+" is not one of "+strings.Join(names, ", "), func() string { return nearest(text, names) })
	return ""
}

func (t *table) integer(key string, fallback, lowest, highest int) int {
	value := t.value(key)
	if value == nil {
		return fallback
	}
	text, ok := asText(value)
	if f, isFloat := value.(float64); isFloat {
		text, ok = strconv.FormatFloat(f, 'f', -1, 64), true
	}
	if !ok {
		t.mistyped(key, value, "a whole number")
		return fallback
	}
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < lowest || n > highest {
		t.fail(key, "must be a whole number from %d to %d, not %s", lowest, highest, quote(text))
		return fallback
	}
	return n
}

func (t *table) boolean(key string) bool {
	value := t.value(key)
	text, ok := asText(value)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0":
		return false
	}
	if ok {
		t.fail(key, "must be true or false, not %s", quote(text))
	} else if value != nil {
		t.mistyped(key, value, "true or false")
	}
	return false
}

func (t *table) duration(key string, fallback, shortest, longest time.Duration) time.Duration {
	if f, ok := t.value(key).(float64); ok {
		t.fail(key, "%v", errNoUnit(strconv.FormatFloat(f, 'f', -1, 64)))
	} else if _, ok := t.value(key).(bool); ok {
		t.fail(key, `must be a duration, such as "30m"`)
	}
	return parsed(t, key, fallback, func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && (d < shortest || d > longest) {
			err = fmt.Errorf("must be from %v to %v, not %s", shortest, longest, quote(text))
		}
		return d, err
	})
}

func errNoUnit(number string) error {
	return fmt.Errorf(`%[1]s has no unit; write "%[1]ss" for seconds or "%[1]sm" for minutes`, number)
}

func parseDuration(text string) (time.Duration, error) {
	short := strings.NewReplacer(" ", "",
		"seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m",
		"hours", "h", "hour", "h", "hrs", "h", "hr", "h").Replace(strings.ToLower(text))
	if d, err := time.ParseDuration(short); err == nil {
		return d, nil
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
		return 0, errNoUnit(text)
	}
	return 0, fmt.Errorf(`%s is not a duration; write it in h, m or s, such as "90s" or "1h30m"`, quote(text))
}

// file returns an absolute path. A relative one starts at the config file,
// since the daemon and the hooks run in different directories.
func (t *table) file(key, fallback string) string {
	return parsed(t, key, fallback, func(path string) (string, error) {
		switch {
		case strings.ContainsFunc(path, unicode.IsControl):
			return "", fmt.Errorf("%s holds a control character", quote(path))
		case path[0] == '~' || path[0] == '$':
			return "", fmt.Errorf("%s is not expanded, because Slurm gives hooks no environment; write the full path", quote(path))
		case !filepath.IsAbs(path):
			path = filepath.Join(filepath.Dir(t.doc.path), path)
		}
		return filepath.Abs(path)
	})
}
