package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Preview is what a run would do.
type Preview struct {
	apply *Apply
	state *state
	plan  *plan.Plan // nil if slurmctld does not answer
}

// Preview changes nothing. It fails on a config that the daemon would refuse.
func (a *Apply) Preview(ctx context.Context) (*Preview, error) {
	s, err := a.look(ctx)
	if err != nil {
		return nil, err
	}
	p := &Preview{apply: a, state: s}
	if live := s.input.Live; live != nil && len(live.Nodes) > 0 {
		if p.plan, err = plan.Make(ctx, a.Config, a.Cloud, a.slurm()); err != nil {
			return nil, err
		}
		p.plan.Slurm = plan.SlurmFiles{} // the steps say the rest
		p.plan.Daemon.AskCost(ctx, a.Daemon)
	}
	return p, nil
}

// Refusal says why the run may not begin.
func (p *Preview) Refusal() error {
	if err := p.state.refusal(); err != nil || p.apply.Wait {
		return err
	}
	return p.state.across.refusal(p.apply.Force)
}

// Idle reports whether there is nothing to do now.
func (p *Preview) Idle() bool {
	s, a := p.state, p.apply
	return !s.slurmHasWork() && !s.daemonHasWork() && !s.interrupted && (len(s.output.Waits.Jobs) == 0 || !a.Wait && !a.Force)
}

// Result is for a preview that is Idle.
func (p *Preview) Result() *Result {
	r := &Result{Steps: []string{}, Files: []string{}, Notes: []string{}}
	r.take(p.state)
	return r
}

func (p *Preview) String() string {
	var page plan.Page
	s, before := p.state, ""
	if p.plan != nil {
		before = p.plan.String() + "\n"
	} else {
		for _, set := range p.apply.Config.Nodesets {
			page.Line("  nodeset.%s: %s, %s", set.Name, plan.Hosts(set.Nodes), s.input.Hardware[set.Name].MachineType)
		}
		page.Line("slurmctld does not answer, so no node that it may have is changed until it does.")
		page.Line("")
	}
	for _, note := range s.output.Notes {
		page.Line("Note: %s", note)
	}
	plan.WriteFindings(&page, s.output.Findings)
	page.Line("Steps:")
	for _, step := range p.steps() {
		page.Line("  %s", step)
	}
	return before + page.String()
}

func (p *Preview) steps() (steps []string) {
	s, waits := p.state, p.state.output.Waits
	add := func(holds bool, format string, args ...any) {
		if holds {
			steps = append(steps, fmt.Sprintf(format, args...))
		}
	}
	add(!p.apply.Force && len(s.across) > 0, "wait for %s", s.across.String())
	add(p.apply.Force && len(waits.Jobs) > 0, "cancel %s: %s", plan.Count(len(waits.Jobs), "job"), plan.Some(waits.Jobs))
	add(len(s.writes) > 0, "write %s", s.describeWrites())
	add(s.input.Live != nil && s.input.Live.Files == slurm.FilesDiffer, "take along the edits of slurm.conf that slurmctld has not read")
	add(s.slurmHasWork() && s.mayReconfigure(), "reconfigure slurmctld")
	add(s.slurmHasWork() && !s.mayReconfigure(), "restart slurmctld, which running jobs survive")
	add(p.apply.Force && len(s.across) > 0, "risk the next srun of %s", s.across.String())
	closed := s.closedByHand()
	for _, name := range slices.Sorted(maps.Keys(closed)) {
		add(true, "set partition %s %s again, which Slurm forgets; a job that waits there may start in between", name, closed[name])
	}
	add(s.daemon == nil, "enable and start the daemon")
	add(s.daemon != nil && s.daemon.Restart, "restart the daemon")
	add(s.daemon != nil && s.daemon.Edited && !s.daemon.Restart, "reload the daemon")
	add(!p.apply.Force && len(waits.Jobs) > 0, "leave %s, for the sake of %s: %s", describeKept(waits), plan.Count(len(waits.Jobs), "job"), plan.Some(waits.Jobs))
	add(len(waits.Reservations) > 0, "leave the nodes of reservation %s defined", strings.Join(waits.Reservations, ", "))
	add(p.apply.Wait && !p.apply.Force && len(waits.Jobs) > 0, "wait for those, and then do the rest")
	add(len(steps) == 0, "finish what an interrupted run has left")
	return steps
}

// Result is what a run has done.
type Result struct {
	Steps     []string            `json:"steps"`
	Files     []string            `json:"files"` // that were written or removed
	Cancelled []slurm.JobRef      `json:"cancelled_jobs,omitempty"`
	Waits     slurmconf.Waits     `json:"waits,omitzero"`
	Findings  []slurmconf.Finding `json:"findings,omitempty"`
	Notes     []string            `json:"notes"`
	Disagrees bool                `json:"disagrees,omitempty"`
}

func (r *Result) take(s *state) {
	r.Waits, r.Findings = s.output.Waits, s.output.Findings
	for _, w := range s.writes {
		if !slices.Contains(r.Files, w.Path) {
			r.Files = append(r.Files, w.Path)
		}
	}
	note := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, text) {
			r.Notes = append(r.Notes, text)
		}
	}
	for _, host := range s.backups {
		if len(r.Files) > 0 {
			note(`%s needs the same %s, unless it shares them, and then "systemctl restart slurmctld"`, host, strings.Join(r.Files, ", "))
		}
		if s.daemonHasWork() {
			note(`%s needs the same config in %s, and then "systemctl enable slurm-gcpd && systemctl restart slurm-gcpd"`, host, s.input.Config.Path)
		}
	}
	if parameters, _ := s.input.Site.Value("SlurmctldParameters"); len(s.writes) > 0 && !strings.Contains(parameters, "enable_configless") {
		note("any host that has its own copy of slurm.conf needs the new files too")
	}
}

// Failed reports whether Slurm and the daemon disagree after all.
func (r *Result) Failed() bool { return r.Disagrees }

func (r *Result) String() string {
	var page plan.Page
	for _, note := range r.Notes {
		page.Line("Note: %s", note)
	}
	plan.WriteFindings(&page, slices.DeleteFunc(slices.Clone(r.Findings), func(f slurmconf.Finding) bool { return f.Level == slurmconf.Cost }))
	switch {
	case r.Disagrees:
		page.Line("Applied, but not all is well.")
	case r.Waits.Any() && len(r.Steps) > 0:
		page.Line("Applied what is safe now.")
	case r.Waits.Any():
		page.Line("Nothing more is safe now.")
	case len(r.Steps) > 0:
		page.Line("Applied. Slurm and the daemon agree with the config.")
	default:
		page.Line("Nothing to do. Slurm and the daemon agree with the config.")
	}
	for _, name := range r.Waits.Reservations {
		page.Line("Note: %s", describeReservation(name))
	}
	if r.Waits.Any() && (len(r.Waits.Jobs) > 0 || len(r.Waits.Reservations) == 0) {
		page.Line("The rest is %s.", describeWaits(r.Waits))
		page.Line(`Run "slurm-gcpd apply" again when they have ended. --wait stays until then, and --force cancels them.`)
	}
	return page.String()
}

func describeKept(w slurmconf.Waits) string {
	var parts []string
	if w.Nodes != "" {
		parts = append(parts, plan.Brief(w.Nodes))
	}
	for _, name := range w.Partitions {
		parts = append(parts, "partition "+name)
	}
	return strings.Join(parts, " and ") + " unchanged and closed to new jobs"
}

func describeWaits(w slurmconf.Waits) string {
	text := fmt.Sprintf("waiting for %s (%s), with %s", plan.Count(len(w.Jobs), "job"), plan.Some(w.Jobs), describeKept(w))
	if len(w.Pending) > 0 {
		text += fmt.Sprintf(`. Move each pending job (%s) with "scontrol update", or cancel it, since it may never start`, plan.Some(w.Pending))
	}
	return text
}

func describeReservation(name string) string {
	return "reservation " + name + " has only nodes that go, so they stay defined; give it others or delete it, and run this again"
}
