package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/waiting"
)

const (
	// A failed node is back in the pool within seconds. It counts as a problem for this long, unless it comes up meanwhile.
	failureShownFor = 10 * time.Minute
	// A node passes through unusable states on its way back to the pool, and a sync may have to help.
	unusableAfterSyncs = 4
	// Slurm looks for nodes to power up every ten seconds at the least.
	uncalledAfter = 30 * time.Second
)

// finding is a problem, with what tells whether it is only another's symptom.
type finding struct {
	control.Problem
	nodeset string       // empty if it is not about one
	cause   fleet.Reason // of the failures that led to it, if any did
	symptom string       // how a problem that explains it mentions it
}

// findings lists what needs attention: causes before what they may have led to.
func (s *Snapshot) findings() (list []finding) {
	for _, p := range s.problems {
		list = append(list, finding{Problem: control.Problem{
			Name: string(p.Name), Detail: p.Detail, Nodes: p.Nodes, Advice: p.Advice, Blocking: p.Blocking, Explains: p.Explains, Since: p.Since,
		}})
	}
	return hideSymptoms(slices.Concat(list, s.ofNodesets(), s.ofMembers(), s.ofNodes(), s.ofUnusable(), s.ofUncalled(), s.ofFailures()))
}

// hideSymptoms folds each finding into the first before it that explains it.
func hideSymptoms(all []finding) []finding {
	var shown []finding
	for _, f := range all {
		i := slices.IndexFunc(shown, func(other finding) bool {
			return slices.Contains(other.Explains, f.cause) && (other.nodeset == "" || other.nodeset == f.nodeset)
		})
		if i < 0 {
			shown = append(shown, f)
		} else {
			shown[i].Symptoms = append(shown[i].Symptoms, f.symptom)
		}
	}
	return shown
}

func (s *Snapshot) those(match func(*fleet.Node) bool) []*fleet.Node {
	return slices.DeleteFunc(slices.Clone(s.troubled), func(n *fleet.Node) bool { return !match(n) })
}

func listOf(nodes []*fleet.Node) string { return hostlist.Sorted(fleet.Names(nodes)) }

func (s *Snapshot) ofNodesets() (list []finding) {
	for _, set := range s.cfg.Nodesets {
		state := s.nodesets[set.Name]
		if !state.paused.IsZero() {
			list = append(list, finding{nodeset: set.Name, Problem: control.Problem{
				Name: string(problem.Paused), Since: state.paused, Explains: []fleet.Reason{fleet.Paused},
				Detail: fmt.Sprintf("nodeset %s has been paused since %s, so it starts no VM and its jobs wait", set.Name, state.paused.Local().Format(time.DateTime)),
				Advice: fmt.Sprintf(`"slurm-gcpd unpause %s" ends this`, set.Name),
			}})
		}
		if why := state.Rollout.Halted; why != "" {
			list = append(list, finding{nodeset: set.Name, Problem: control.Problem{
				Name: string(problem.Rollout), Detail: fmt.Sprintf("nodeset %s: %s", set.Name, why),
				Advice: "fix the template or restore the config; the rollout goes on once a new VM registers",
			}})
		}
		if state.dormant {
			list = append(list, finding{nodeset: set.Name, Problem: control.Problem{
				Name: string(problem.Dormant), Detail: fmt.Sprintf("nodeset %s takes no jobs, since the dates of its Compute Engine reservation do not include now", set.Name),
			}})
		}
		if health := state.Health; fleet.Resting(health, s.now) {
			wait := waiting.BackOff(set.Name, health)
			list = append(list, finding{nodeset: set.Name, cause: health.Cause, symptom: set.Name + " is in back-off", Problem: control.Problem{
				Name:     string(wait.Reason),
				Detail:   wait.Text + "\n" + slurm.CleanText(health.Detail),
				Advice:   strings.TrimPrefix(fmt.Sprintf(`%s; "slurm-gcpd reset %s" ends this now`, adviceFor(health.Cause), set.Name), "; "),
				Explains: []fleet.Reason{health.Cause},
			}})
		}
	}
	return list
}

func (*Snapshot) isMissing(n *fleet.Node) bool {
	return n.Group != nil && len(n.VMs()) == 0 && n.Calls().LastError != nil
}

func (s *Snapshot) ofMembers() (list []finding) {
	for _, n := range s.those(s.isMissing) {
		calls := n.Calls()
		list = append(list, finding{symptom: n.Name + " is missing", cause: fleet.Reason(calls.LastError.Class), Problem: control.Problem{
			Name: string(fleet.Missing), Nodes: n.Name, Detail: calls.LastError.Error(),
			Advice: "it is tried again at " + calls.NotBefore.Local().Format(time.TimeOnly) + ", or after a reload; no other VM of the group is replaced meanwhile",
		}})
	}
	return list
}

func (s *Snapshot) isBenched(n *fleet.Node) bool {
	return !n.HasBoot() && s.now.Before(n.History().BenchedUntil)
}

func isUnhealthy(n *fleet.Node) bool {
	return n.Phase() == fleet.Up && n.LastView().Up() && n.LastView().FailsHealthCheck()
}

func (s *Snapshot) ofNodes() (list []finding) {
	if nodes := s.those(s.isBenched); len(nodes) > 0 {
		e := nodes[0].History().BenchedFor
		list = append(list, finding{Problem: control.Problem{
			Name: string(problem.Benched), Nodes: listOf(nodes), Detail: e.Error(), Explains: []fleet.Reason{fleet.Reason(e.Class)},
			Advice: fmt.Sprintf(`they take no jobs for a while; fix that and run "slurm-gcpd reset %s"`, nodes[0].Nodeset()),
		}})
	}
	if nodes := s.those(isUnhealthy); len(nodes) > 0 {
		list = append(list, finding{Problem: control.Problem{
			Name: string(fleet.Unhealthy), Nodes: listOf(nodes),
			Detail: fmt.Sprintf("a health check has drained these nodes; %s: %s", nodes[0].Name, slurm.CleanText(nodes[0].LastView().Finding())),
			Advice: "their VMs are replaced as their jobs end, within replace.max_unavailable, and not while the breaker is open",
		}})
	}
	for _, nodes := range fleet.GroupBy(s.those(func(n *fleet.Node) bool { return n.Has(isHeld) }), func(n *fleet.Node) bool { return n.Has(fleet.VM.Kept) }) {
		p := control.Problem{Name: string(fleet.Held), Nodes: listOf(nodes), Explains: []fleet.Reason{fleet.Held}}
		p.Detail, p.Advice = "these VMs are held, so they stay, and are billed, even when Slurm powers their nodes down", `"slurm-gcpd release" lets them go`
		if vm, kept := nodes[0].Find(fleet.VM.Kept); kept {
			p.Detail = fmt.Sprintf("these VMs did not join Slurm, and keep_failed holds them; that of %s goes at %s", nodes[0].Name, s.clock(vm.KeptUntil.Time()))
			p.Advice = fmt.Sprintf(`"slurm-gcpd explain %s" says how to log in`, nodes[0].Name)
		}
		list = append(list, finding{Problem: p})
	}
	for _, nodes := range fleet.GroupBy(s.troubled, func(n *fleet.Node) fleet.Reason { return n.History().Concern.Reason }) {
		if c := nodes[0].History().Concern; c.Reason != "" && c.Reason != fleet.Held {
			list = append(list, finding{Problem: control.Problem{Name: string(c.Reason), Nodes: listOf(nodes), Detail: c.Detail, Explains: []fleet.Reason{c.Reason}}})
		}
	}
	return list
}

func (s *Snapshot) isUnusable(n *fleet.Node) bool {
	h := n.History()
	return !h.UnusableSince.IsZero() && h.Concern.Reason == "" && s.now.Sub(h.UnusableSince) >= unusableAfterSyncs*s.cfg.Daemon.SyncInterval
}

func (s *Snapshot) isUncalled(n *fleet.Node) bool {
	since := n.History().UncalledSince
	return !since.IsZero() && n.Phase() == fleet.Off && n.Seen().At.Time().Sub(since) >= uncalledAfter
}

// ofUncalled shows that slurmctld has switched power saving off, which it says only in its log.
func (s *Snapshot) ofUncalled() []finding {
	nodes := s.those(s.isUncalled)
	if len(nodes) == 0 {
		return nil
	}
	return []finding{{Problem: control.Problem{
		Name: string(problem.NotCalled), Nodes: listOf(nodes), Since: nodes[0].History().UncalledSince,
		Detail: "Slurm has given these nodes to jobs and does not call ResumeProgram, as happens if slurmctld could not run a hook when it started",
		Advice: `run "slurm-gcpd check", and then "scontrol reconfigure"`,
	}}}
}

// ofUnusable lists the nodes that Slurm will give no job, whether or not a rule knows why.
func (s *Snapshot) ofUnusable() (list []finding) {
	add := func(name problem.Name, match func(*fleet.Node) bool, detail, advice string) {
		nodes := s.those(match)
		if len(nodes) == 0 {
			return
		}
		first, seen := nodes[0], nodes[0].LastView()
		if detail += fmt.Sprintf("; %s is %s", first.Name, seen.State()); seen.Reason != "" {
			detail += ": " + slurm.CleanText(seen.Reason)
		}
		list = append(list, finding{Problem: control.Problem{Name: string(name), Nodes: listOf(nodes), Detail: detail, Advice: advice, Since: first.History().UnusableSince}})
	}
	add(problem.Unusable, func(n *fleet.Node) bool { return s.isUnusable(n) && n.Admin().State == "" }, "these nodes are off, and cannot take a job",
		`see that a partition has them, and run "scontrol update nodename=NODE state=power_down"; if that helps, please report it as a bug`)
	add(problem.SetAside, func(n *fleet.Node) bool { return s.isUnusable(n) && n.Admin().State != "" }, "these nodes are off, and somebody else's DOWN or DRAIN keeps jobs from them",
		`if that is not meant, run "scontrol update nodename=NODE state=resume"`)
	add(problem.Stranded, func(n *fleet.Node) bool { return n.Seen().Stranded && n.Set != nil }, "Slurm has lost track of these nodes' boots while jobs run on them",
		`their VMs stay until those jobs end; one that hangs needs "scontrol requeue"`)
	return list
}

// hasFailed leaves out the loss of a Spot VM, which is the price of Spot and no problem.
func (s *Snapshot) hasFailed(n *fleet.Node) bool {
	failed := n.History().Failed
	return failed.Reason != "" && failed.Reason != fleet.Preempted && failed.Reason != fleet.Paused && s.now.Sub(failed.At) < failureShownFor
}

// ofFailures groups the nodes that have lately failed.
func (s *Snapshot) ofFailures() (list []finding) {
	for _, nodes := range fleet.GroupBy(s.those(s.hasFailed), func(n *fleet.Node) [2]string { return [2]string{n.Nodeset(), string(n.History().Failed.Reason)} }) {
		var latest fleet.Failed
		f := finding{nodeset: nodes[0].Nodeset(), symptom: fmt.Sprint(len(nodes), " nodes")}
		for _, n := range nodes {
			failed := n.History().Failed
			if f.Since = fleet.Earlier(f.Since, failed.At); failed.At.After(latest.At) {
				latest = failed
			}
		}
		if len(nodes) == 1 {
			f.symptom = "1 node"
		}
		if f.nodeset != "" {
			f.symptom += " of " + f.nodeset
		}
		f.symptom, f.cause = f.symptom+" failed", latest.Reason
		f.Name, f.Nodes, f.Advice = string(problem.NodesFailed), listOf(nodes), adviceFor(f.cause)
		f.Detail, f.Explains = fmt.Sprintf("%s; %s: %s", f.symptom, f.cause, slurm.CleanText(latest.Detail)), []fleet.Reason{f.cause}
		list = append(list, f)
	}
	slices.SortFunc(list, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.nodeset, b.nodeset), cmp.Compare(a.cause, b.cause))
	})
	return list
}
