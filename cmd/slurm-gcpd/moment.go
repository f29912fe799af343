package main

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const momentHelp = `A TIME is a date such as 2027-03-01, which means its first moment, or a month such as 2027-03, or a date with a
time of day, or the latest 22:00 or the like, or "today" or "yesterday", or a span before now such as 90m, 12h or 7d. It is in this host's time zone unless it names one.`

// moment is a flag's time, which is zero until it is set.
type moment struct{ time.Time }

func (m *moment) Type() string { return "TIME" }

func (m *moment) String() string {
	if m.IsZero() {
		return ""
	}
	return m.Format(time.DateTime)
}

func (m *moment) Set(text string) (err error) {
	m.Time, err = parseMoment(text, time.Now())
	return err
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	year, month, day := now.Date()
	switch days, err := strconv.ParseUint(strings.TrimSuffix(text, "D"), 10, 14); {
	case text == "NOW":
		return now, nil
	case text == "TODAY":
		return time.Date(year, month, day, 0, 0, 0, 0, now.Location()), nil
	case text == "YESTERDAY":
		return time.Date(year, month, day-1, 0, 0, 0, 0, now.Location()), nil
	case err == nil && strings.HasSuffix(text, "D"):
		return now.AddDate(0, 0, -int(days)), nil
	}
	if ago, err := time.ParseDuration(strings.ToLower(text)); err == nil && ago > 0 {
		return now.Add(-ago), nil
	}
	if clock, err := time.Parse("15:04", text); err == nil {
		if today := time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, now.Location()); !today.After(now) {
			return today, nil
		}
		return time.Date(year, month, day-1, clock.Hour(), clock.Minute(), 0, 0, now.Location()), nil
	}
	for _, layout := range []string{"2006-1", "2006-1-2", "2006-1-2T15:04", "2006-1-2T15:04:05", "2006-1-2T15:04Z07:00", "2006-1-2T15:04:05Z07:00"} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil && t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`write it as 2027-03-01, "2027-03-01 14:00", today or 7d`)
}
