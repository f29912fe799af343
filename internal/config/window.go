package config

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for a controller that has no zone files
)

const maxWindows = 100

// Window is an entry of a schedule: a stretch of the clock, on some days of the week.
type Window struct {
	Days        [7]bool       // by time.Weekday, those on which it opens
	From, Until time.Duration // on the clock, since that day's midnight; Until may lie in the next day
	Zone        *time.Location
	Spares      int
}

// openings yields each time that it opens and closes, from yesterday to so many days ahead.
func (w Window) openings(now time.Time, days int) iter.Seq2[time.Time, time.Time] {
	return func(yield func(opens, closes time.Time) bool) {
		year, month, today := now.In(w.Zone).Date()
		for ahead := -1; ahead <= days; ahead++ {
			midnight := time.Date(year, month, today+ahead, 0, 0, 0, 0, time.UTC)
			if w.Days[midnight.Weekday()] && !yield(firstShowing(midnight.Add(w.From), w.Zone), firstShowing(midnight.Add(w.Until), w.Zone)) {
				return
			}
		}
	}
}

func (w Window) isOpen(now time.Time) bool {
	for opens, closes := range w.openings(now, 1) { // where the clocks go back at midnight, tomorrow may have begun
		if !now.Before(opens) && now.Before(closes) {
			return true
		}
	}
	return false
}

// firstShowing returns when a zone's clocks first show what a time shows in UTC, or skip it.
// time.Date promises nothing for the hours that daylight saving repeats or skips.
func firstShowing(clock time.Time, zone *time.Location) time.Time {
	for at := clock.Add(-day).In(zone); ; {
		_, offset := at.Zone()
		shows := clock.Add(-time.Duration(offset) * time.Second).In(zone)
		switch _, ends := at.ZoneBounds(); {
		case shows.Before(at):
			return at
		case ends.IsZero() || shows.Before(ends) || !ends.After(at):
			return shows
		default:
			at = ends
		}
	}
}

func readWindow(t *table) Window {
	w := Window{From: t.clock("from", 0), Until: t.clock("until", day), Zone: parsed(t, "time_zone", time.UTC, parseTimeZone)}
	t.require("time_zone", `name one, such as "Europe/Berlin" or "UTC"`)
	switch {
	case w.From == day:
		t.fail("from", `is the end of the day; write "00:00" for its start`)
	case w.From == w.Until && t.has("from"):
		t.fail("until", "is the same as from, which could mean no time or a whole day; leave both out for whole days")
	case w.Until <= w.From:
		w.Until += day
	}
	spans := t.list("days", func(text string) (string, error) { return text, nil })
	if !t.has("days") {
		spans = []string{"Sun-Sat"}
	} else if len(spans) == 0 {
		t.fail("days", `names no day; write "Mon-Fri", or leave it out for every day`)
	}
	for _, span := range spans {
		first, last, isRange := strings.Cut(strings.ReplaceAll(span, "–", "-"), "-")
		if !isRange {
			last = first
		}
		from, to := weekday(first), weekday(last)
		if from < 0 || to < 0 {
			t.fail("days", `%s is no day or range of days; write them in English, as in "Mon-Fri" or "Sat,Sun"`, quote(span))
			break
		}
		for w.Days[from] = true; from != to; w.Days[from] = true {
			from = (from + 1) % len(w.Days)
		}
	}
	return w
}

// weekday takes a name, or three or more of its letters. It returns -1 for anything else.
func weekday(text string) int {
	text = strings.ToLower(strings.TrimSpace(text))
	return slices.IndexFunc(strings.Fields("sunday monday tuesday wednesday thursday friday saturday"), func(name string) bool {
		return len(text) >= 3 && strings.HasPrefix(name, text)
	})
}

// clock reads a time of day. TOML also has those without quotes.
func (t *table) clock(key string, fallback time.Duration) time.Duration {
	if at, ok := t.value(key).(time.Time); ok && at.Year() == 0 {
		return sinceMidnight(at)
	}
	return parsed(t, key, fallback, func(text string) (time.Duration, error) {
		short := strings.ToLower(strings.ReplaceAll(text, " ", ""))
		if short == "24:00" || short == "24:00:00" {
			return day, nil
		}
		for _, layout := range []string{"15:04", time.TimeOnly, "3:04pm", "3pm"} {
			if at, err := time.Parse(layout, short); err == nil {
				return sinceMidnight(at), nil
			}
		}
		return 0, fmt.Errorf(`%s is no time of day; write it as "08:00" or "19:30"`, quote(text))
	})
}

func sinceMidnight(at time.Time) time.Duration {
	return time.Duration(at.Hour())*time.Hour + time.Duration(at.Minute())*time.Minute + time.Duration(at.Second())*time.Second
}

// parseTimeZone refuses abbreviations. Some, such as EST, are zones that never have daylight saving.
func parseTimeZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if zone, err := time.LoadLocation(name); err == nil && strings.Contains(name, "/") {
		return zone, nil
	}
	return nil, fmt.Errorf(`%s is no time zone's full name; write one such as "America/New_York" or "UTC", as "timedatectl list-timezones" shows them`, quote(name))
}
