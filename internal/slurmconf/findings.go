package slurmconf

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxLineNotes   = 100
	privateDataKey = "PrivateData"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	Blocker Level = "blocker" // Slurm must not take the files until the site's line is edited
	Edit    Level = "edit"    // the cluster works badly until it is
	Cost    Level = "cost"    // Slurm leaves no cure
)

// Finding is a fault that no rendering can fix.
type Finding struct {
	Level   Level  `json:"level"`
	Place   string `json:"place"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
	Line    string `json:"line,omitempty"` // as it should read
}

// Remedy is Fix with the line.
func (f Finding) Remedy() string { return strings.TrimSuffix(f.Fix+": "+f.Line, ": ") }

func (f Finding) String() string { return f.Place + ": " + f.Problem + "; " + f.Remedy() }

// Blockers returns the findings of that level.
func (o *Output) Blockers() []Finding {
	return slices.DeleteFunc(slices.Clone(o.Findings), func(f Finding) bool { return f.Level != Blocker })
}

func (r *renderer) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// noteLine remarks on one of the site's lines, of which there can be millions.
func (r *renderer) noteLine(line Line, format string, args ...any) {
	switch r.lineNotes++; {
	case r.lineNotes <= maxLineNotes:
		r.note("%s: %.1000s", line.Place, fmt.Sprintf(format, args...))
	case r.lineNotes == maxLineNotes+1:
		r.note("%s: there is more to say from this line on; fix those above, and run this again", line.Place)
	}
}

func (r *renderer) find(f Finding) {
	if len(r.Findings) < maxLineNotes || f.Level == Blocker && len(r.Findings) < 2*maxLineNotes {
		r.Findings = append(r.Findings, f)
	}
}

// edit asks for settings on one of the site's partitions, on top of any earlier edit. An empty value removes one.
func (r *renderer) edit(p *sitePartition, problem string, changes pairs) {
	edited := slices.DeleteFunc(pairs(p.Settings).with(changes), func(s setting) bool { return s.Value == "" && changes.has(s.Key) })
	p.Settings = edited
	r.find(Finding{Edit, p.Place.String(), "partition " + p.name() + " " + problem, "make the line read", edited.text()})
}

func (r *renderer) noteLate(own *Line, key string) {
	level := Edit
	if key == privateDataKey { // slurmctld would hide the nodes, and apply could not tell whether it has them
		level = Blocker
	}
	r.find(Finding{Level: level, Place: own.Place.String(), Problem: "this " + key + " comes after " + CloudConf + " and replaces the one there", Fix: "move the Include below it"})
}
