package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

type problemName string

const (
	problemCredentials       problemName = "credentials_rejected"
	problemCloud             problemName = "cloud_unreadable"
	problemCloudInPart       problemName = "zone_unreadable"
	problemTemplate          problemName = "template_unreadable"
	problemThrottled         problemName = "throttled"
	problemSlurm             problemName = "slurm_unreadable"
	problemUnreadableNodes   problemName = "nodes_unreadable"
	problemReservation       problemName = "reservation_failed"
	problemNotAController    problemName = "not_a_controller"
	problemSyncHalted        problemName = "sync_halted"
	problemReload            problemName = "reload_failed"
	problemInbox             problemName = "inbox_file_rejected"
	problemStateLost         problemName = "state_lost"
	problemStateUnwritable   problemName = "state_unwritable"
	problemRelabel           problemName = "relabel_failed"
	problemAddresses         problemName = "reserve_ips_failed"
	problemLeftoverAddresses problemName = "leftover_addresses"
	problemPolicies          problemName = "policy_cleanup_failed"
	problemDormant           problemName = "dormant"
	problemBenched           problemName = "benched"
	problemRollout           problemName = "rollout_halted"
	problemResting           problemName = "resting"
	problemBreaker           problemName = "breaker_open"
	problemNodesFailed       problemName = "nodes_failed"
)

// problemNames returns every name that status can show.
func problemNames() []problemName {
	all := []problemName{
		problemCredentials, problemCloud, problemCloudInPart, problemTemplate, problemThrottled, problemSlurm, problemUnreadableNodes,
		problemReservation, problemNotAController, problemSyncHalted, problemReload, problemInbox, problemStateLost, problemStateUnwritable,
		problemRelabel, problemAddresses, problemLeftoverAddresses, problemPolicies, problemDormant, problemBenched, problemRollout,
		problemResting, problemBreaker, problemNodesFailed,
	}
	for _, reason := range []reconcile.Reason{
		reconcile.Held, reconcile.Protected, reconcile.NameTaken, reconcile.Duplicate, reconcile.Unclaimed,
		reconcile.Dropped, reconcile.NotInConfig, reconcile.NotInSlurm, reconcile.Missing,
	} {
		all = append(all, problemName(reason))
	}
	return all
}

// problem is a condition that lasts until it is resolved, or has not been raised
// for its lifetime.
type problem struct {
	control.Problem
	raised   time.Time
	lifetime time.Duration
	ofTerm   bool          // it ends when the daemon stands by
	hiddenBy []problemName // causes of which it is only a symptom
}

func describeProblem(name problemName) problem {
	p := problem{ofTerm: true}
	p.Name = string(name)
	switch name {
	case problemCredentials:
		p.Blocking, p.Advice = true, "renew compute.credentials_file or this VM's service account; no restart is needed"
	case problemCloud:
		p.Blocking, p.Advice = true, `run "slurm-gcpd check"; requests wait, and nothing is deleted meanwhile`
	case problemCloudInPart:
		p.Advice = "nothing in that zone is deleted or failed until it answers"
	case problemTemplate:
		p.Advice, p.hiddenBy = `run "slurm-gcpd check"`, []problemName{problemCredentials, problemCloud}
	case problemThrottled:
		p.Advice, p.lifetime = "creates wait their turn; raise the API quota if this lasts", time.Minute
	case problemSlurm:
		p.Blocking, p.Advice = true, `try "scontrol ping" as the daemon's user, and check slurm.conf and slurm.bin_dir in the config`
	case problemUnreadableNodes:
		p.Advice = "those nodes are left alone; please report the line as a bug"
	case problemReservation:
		p.Advice, p.hiddenBy = "jobs may still be sent to a resting nodeset", []problemName{problemSlurm}
	case problemNotAController:
		p.Blocking, p.ofTerm, p.Advice = true, false, "set slurm.controller to this host's SlurmctldHost name"
	case problemSyncHalted:
		p.Advice = `check that Slurm has its state and the config its project; "slurm-gcpd reset --sync" lets it go on now`
	case problemReload:
		p.ofTerm, p.Advice = false, "the old config stays in use; mend the file and reload"
	case problemInbox:
		p.Advice, p.lifetime = "the sync serves its nodes from Slurm's state", time.Hour
	case problemRelabel:
		p.Advice, p.lifetime = "it is tried again at each sync", 5*time.Minute
	case problemPolicies:
		p.Advice, p.lifetime, p.hiddenBy = "it is tried again at each sync", 2*time.Minute, []problemName{problemCredentials, problemCloud}
	case problemAddresses:
		p.Advice, p.hiddenBy = `run "slurm-gcpd check"`, []problemName{problemCredentials, problemCloud}
	case problemLeftoverAddresses:
		p.Advice = `"slurm-gcpd destroy NAME" releases them`
	case problemStateLost:
		p.Advice, p.lifetime = "only history is lost; the rest is read from Slurm and the cloud", time.Hour
	case problemStateUnwritable:
		p.Advice = "free space in daemon.state_dir; the daemon works from memory meanwhile"
	}
	return p
}

func (d *Daemon) raise(name problemName, detail string) {
	p, known := d.problems[name]
	if !known || p.expired() {
		p = describeProblem(name)
		p.Since = time.Now()
		d.log.Error("problem", zap.String("problem", p.Name), zap.String("detail", detail), zap.String("advice", p.Advice))
	}
	p.Detail, p.raised = detail, time.Now()
	d.problems[name] = p
}

func (d *Daemon) resolve(name problemName) {
	if _, known := d.problems[name]; known {
		delete(d.problems, name)
		d.log.Info("problem resolved", zap.String("problem", string(name)))
	}
}

func (p problem) expired() bool { return p.lifetime > 0 && time.Since(p.raised) > p.lifetime }

// currentProblems lists what needs attention, the gravest first.
func (d *Daemon) currentProblems() []control.Problem {
	list := []control.Problem{}
	for _, name := range slices.Sorted(maps.Keys(d.problems)) {
		p := d.problems[name]
		if !p.expired() && !slices.ContainsFunc(p.hiddenBy, func(cause problemName) bool { return d.problems[cause].Name != "" }) {
			list = append(list, p.Problem)
		}
	}
	if d.term != nil {
		list = slices.Concat(list, d.restProblems(), d.groupProblems(), d.nodeProblems())
	}
	var blocking, rest []control.Problem
	for _, p := range list {
		if p.Blocking {
			blocking = append(blocking, p)
		} else {
			rest = append(rest, p)
		}
	}
	return append(append(list[:0:0], blocking...), rest...)
}

func (d *Daemon) restProblems() []control.Problem {
	var list []control.Problem
	for _, set := range d.cfg.Nodesets {
		health := d.health[set.Name]
		if why := d.rollouts[set.Name].halted; why != "" {
			list = append(list, control.Problem{
				Name: string(problemRollout), Detail: fmt.Sprintf("nodeset %s: %s", set.Name, why),
				Advice: "mend the template or restore the config; the rollout goes on once a new VM registers",
			})
		}
		if d.catalog.dormant(set, time.Now()) {
			list = append(list, control.Problem{Name: string(problemDormant), Detail: fmt.Sprintf("nodeset %s takes no jobs while its calendar reservation is outside its window", set.Name)})
		}
		name, next := problemResting, "until"
		if health.Breaker {
			name, next = problemBreaker, "until a VM registers; the next trial is at"
		}
		if reconcile.Resting(health, time.Now()) {
			list = append(list, control.Problem{
				Name:   string(name),
				Detail: fmt.Sprintf("nodeset %s takes no new jobs %s %s; %s: %s", set.Name, next, health.Until.Local().Format(time.TimeOnly), health.Cause, slurm.CleanText(health.Detail)),
				Advice: fmt.Sprintf(`"slurm-gcpd reset %s" ends this now`, set.Name),
			})
		}
	}
	return list
}

func (d *Daemon) nodeProblems() []control.Problem {
	reported, benched, now := map[string]*node{}, map[string]*node{}, time.Now()
	for name, n := range d.nodes {
		if n.Boot == nil && now.Before(n.benched) {
			benched[name] = n
		}
		if n.report.Reason != "" {
			reported[name] = n
		}
	}
	var list []control.Problem
	if nodes := inOrder(benched); len(nodes) > 0 {
		list = append(list, control.Problem{
			Name: string(problemBenched), Nodes: hostlist.Sorted(names(nodes)), Detail: nodes[0].benchedFor.Error(),
			Advice: fmt.Sprintf(`they take no jobs for a while; mend that and run "slurm-gcpd reset %s"`, nodes[0].nodeset()),
		})
	}
	for _, nodes := range groupBy(inOrder(reported), func(n *node) reconcile.Reason { return n.report.Reason }) {
		report := nodes[0].report
		list = append(list, control.Problem{Name: string(report.Reason), Nodes: hostlist.Sorted(names(nodes)), Detail: cmp.Or(report.Detail, reportDetail(report.Reason))})
	}
	return list
}

func reportDetail(reason reconcile.Reason) string {
	switch reason {
	case reconcile.NotInSlurm:
		return `Slurm does not show these nodes; run "slurm-gcpd check"`
	case reconcile.NotInConfig:
		return "the config no longer has these nodes; their VMs go when Slurm powers them down"
	case reconcile.Unclaimed:
		return "these VMs carry this cluster's marks, but the config, Slurm and our records do not know them; they are left alone"
	case reconcile.Dropped:
		return `the config no longer has these VMs; only "slurm-gcpd destroy" deletes them`
	case reconcile.Duplicate:
		return "these nodes have two VMs; one goes as soon as it is clear which Slurm uses"
	}
	return string(reason)
}
