package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// ReplaceWhen says which changes replace a running VM.
type ReplaceWhen string

// The values of replace.when.
const (
	WhenChanged ReplaceWhen = "changed" // replace_trigger, or anything that shapes the VM
	WhenTrigger ReplaceWhen = "trigger"
	WhenNever   ReplaceWhen = "never"
)

// Replace is the replace table.
type Replace struct {
	When           ReplaceWhen
	MaxUnavailable Share
	// OnDrain are the reasons with which a site's own health check drains a bad VM's node.
	OnDrain []Pattern
}

// Pattern is a text in which * stands for any text.
type Pattern string

// Matches reports whether the pattern covers all of a text.
func (p Pattern) Matches(text string) bool {
	parts := strings.Split(string(p), "*")
	rest, found := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 || !found {
		return found && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, found = strings.Cut(rest, part); !found {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}

// Share is a count, or a percentage of some total.
type Share struct {
	Amount  int
	Percent bool
}

// String returns the share as a config writes it.
func (s Share) String() string {
	if s.Percent {
		return strconv.Itoa(s.Amount) + "%"
	}
	return strconv.Itoa(s.Amount)
}

// Budget returns how many of total VMs may be out of service at once. It rounds
// up, and is at least 1 so that a rollout can always move.
func (r Replace) Budget(total int) int {
	n := r.MaxUnavailable.Amount
	if r.MaxUnavailable.Percent {
		n = (n*total + 99) / 100
	}
	return max(n, 1)
}

func readWhen(t *table, fallback ReplaceWhen) ReplaceWhen {
	if when := choice(t, "when", WhenChanged, WhenTrigger, WhenNever); when != "" {
		return when
	}
	return fallback
}

func readNodesetReplace(t *table) Replace {
	r := Replace{When: readWhen(t, WhenChanged), MaxUnavailable: parsed(t, "max_unavailable", Share{10, true}, parseShare)}
	for _, text := range t.items("on_drain") { // not a list of words: a reason may hold a comma
		if strings.Trim(text, "* ") == "" {
			t.fail("on_drain", `%s would take an administrator's drain for a bad VM too; give the words that your health check begins with, as in "NHC:*"`, quote(text))
		}
		r.OnDrain = append(r.OnDrain, Pattern(text))
	}
	return r
}

func readGroupReplace(t *table) Replace {
	if _, given := t.entries["max_unavailable"]; given {
		t.fail("max_unavailable", "is for nodesets; these VMs are replaced one at a time, so remove it")
	}
	if _, given := t.entries["on_drain"]; given {
		t.fail("on_drain", "is for nodesets; these VMs are no Slurm nodes, so remove it")
	}
	return Replace{When: readWhen(t, WhenTrigger), MaxUnavailable: Share{Amount: 1}}
}

func parseShare(text string) (Share, error) {
	number, percent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || n < 1 || n > hostlist.MaxNames || (percent && n > 100) {
		return Share{}, fmt.Errorf(`%s is neither a count from 1 nor a whole percentage from "1%%" to "100%%"; to replace nothing, set when = "never"`, quote(text))
	}
	return Share{n, percent}, nil
}
