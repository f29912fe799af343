package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

type problemName string

const (
	problemCredentials         problemName = "credentials_rejected"
	problemCloud               problemName = "cloud_unreadable"
	problemCloudInPart         problemName = "zone_unreadable"
	problemTemplate            problemName = "template_unreadable"
	problemThrottled           problemName = "throttled"
	problemSlurm               problemName = "slurm_unreadable"
	problemUnreadableNodes     problemName = "nodes_unreadable"
	problemReservation         problemName = "reservation_failed"
	problemNotAController      problemName = "not_a_controller"
	problemSyncHalted          problemName = "sync_halted"
	problemReload              problemName = "reload_failed"
	problemInbox               problemName = "inbox_file_rejected"
	problemStateLost           problemName = "state_lost"
	problemStateUnwritable     problemName = "state_unwritable"
	problemRelabel             problemName = "relabel_failed"
	problemAddresses           problemName = "reserve_ips_failed"
	problemLeftoverAddresses   problemName = "leftover_addresses"
	problemPolicies            problemName = "policy_cleanup_failed"
	problemMIGs                problemName = "instance_group_cleanup_failed"
	problemLeftoverMIGs        problemName = "leftover_instance_groups"
	problemLeftoverVMs         problemName = "leftover_vms"
	problemLeftoversUnreadable problemName = "leftovers_unreadable"
	problemUnclaimedResources  problemName = "unclaimed_resources"
	problemDormant             problemName = "dormant"
	problemBenched             problemName = "benched"
	problemRollout             problemName = "rollout_halted"
	problemResting             problemName = "resting"
	problemBreaker             problemName = "breaker_open"
	problemShadow              problemName = "shadow"
	problemTwoMasters          problemName = "two_masters"
	problemUnusable            problemName = "unusable"
	problemSetAside            problemName = "set_aside"
	problemStranded            problemName = "stranded"
	problemNodesFailed         problemName = "nodes_failed"
)

// problemNames returns every name that status can show.
func problemNames() []problemName {
	all := []problemName{
		problemCredentials, problemCloud, problemCloudInPart, problemTemplate, problemThrottled, problemSlurm, problemUnreadableNodes,
		problemReservation, problemNotAController, problemSyncHalted, problemReload, problemInbox, problemStateLost, problemStateUnwritable,
		problemRelabel, problemAddresses, problemLeftoverAddresses, problemPolicies, problemDormant, problemBenched, problemRollout,
		problemResting, problemBreaker, problemNodesFailed, problemShadow, problemTwoMasters, problemMIGs, problemLeftoverMIGs,
		problemLeftoverVMs, problemLeftoversUnreadable, problemUnclaimedResources, problemUnusable, problemSetAside, problemStranded,
	}
	for _, reason := range []reconcile.Reason{
		reconcile.Held, reconcile.Protected, reconcile.NameTaken, reconcile.Duplicate, reconcile.Unclaimed, reconcile.OtherCluster,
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
		p.Blocking, p.Advice = true, adviceFor(reconcile.Reason(gce.Credentials))
		p.Explains = reasonsOf(gce.Credentials)
	case problemCloud:
		p.Blocking, p.Advice = true, `run "slurm-gcpd check"; requests wait, and nothing is deleted meanwhile`
		p.Explains = append(reasonsOf(gce.Unavailable, gce.Denied), reconcile.Timeout)
	case problemCloudInPart:
		p.Advice = "nothing in that zone is deleted or failed until it answers"
	case problemTemplate:
		p.Explains = reasonsOf(gce.NotFound)
		p.Advice, p.hiddenBy = `run "slurm-gcpd check"`, []problemName{problemCredentials, problemCloud}
	case problemThrottled:
		p.Advice, p.lifetime = "creates wait their turn; raise the API quota if this lasts", time.Minute
		p.Explains = reasonsOf(gce.RateLimit)
	case problemSlurm:
		p.Blocking, p.Advice = true, `try "scontrol ping" as the daemon's user, and check slurm.conf and slurm.bin_dir in the config`
	case problemUnreadableNodes:
		p.Advice = "those nodes are left alone; please report the line as a bug"
	case problemReservation:
		p.Advice, p.hiddenBy = "jobs may still be sent to a resting nodeset, or run into host maintenance", []problemName{problemSlurm}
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
	case problemPolicies, problemMIGs:
		p.Advice, p.lifetime, p.hiddenBy = "it is tried again at each sync", 2*time.Minute, []problemName{problemCredentials, problemCloud}
	case problemAddresses:
		p.Advice, p.hiddenBy = `run "slurm-gcpd check"`, []problemName{problemCredentials, problemCloud}
	case problemLeftoverAddresses:
		p.Advice = `"slurm-gcpd destroy NAME" releases them; after an edit of cluster, project or region, "slurm-gcpd destroy --leftovers"`
	case problemLeftoverMIGs:
		p.Advice = `"slurm-gcpd destroy NAME" deletes them; after an edit of cluster, project or region, "slurm-gcpd destroy --leftovers"`
	case problemLeftoverVMs:
		p.Advice = `a node's VM goes when Slurm powers the node down; "slurm-gcpd destroy --leftovers" deletes them all, or restore the config`
	case problemLeftoversUnreadable:
		p.Advice, p.hiddenBy = "an earlier config has left something there; let the daemon read that project until it is gone", []problemName{problemCredentials, problemCloud}
	case problemUnclaimedResources:
		p.Advice = `if they are this cluster's, run "slurm-gcpd claim", with their identity if they have one; if not, give this cluster a name of its own`
	case problemShadow:
		p.ofTerm, p.Advice = false, "restart the daemon without --shadow when it is to take over"
	case problemTwoMasters:
		p.Advice = `to take over, run "systemctl disable --now slurmcmd.timer" and point Slurm's three hooks at slurm-gcpd; else stop this daemon`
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

func reasonsOf(classes ...gce.Class) (reasons []reconcile.Reason) {
	for _, class := range classes {
		reasons = append(reasons, reconcile.Reason(class))
	}
	return reasons
}

// currentProblems lists what needs attention, the gravest first.
func (d *Daemon) currentProblems() []control.Problem {
	list := []control.Problem{}
	for _, f := range d.findings() {
		list = append(list, f.Problem)
	}
	return list
}

// findings gathers causes before what they may have led to.
func (d *Daemon) findings() []finding {
	var list []finding
	for _, name := range slices.Sorted(maps.Keys(d.problems)) {
		p := d.problems[name]
		if !p.expired() && !slices.ContainsFunc(p.hiddenBy, func(cause problemName) bool { return d.problems[cause].Name != "" }) {
			list = append(list, finding{Problem: p.Problem})
		}
	}
	slices.SortStableFunc(list, func(a, b finding) int { return oneIf[int](b.Blocking) - oneIf[int](a.Blocking) })
	if d.term == nil {
		return list
	}
	list = append(list, d.restFindings()...)
	for _, p := range d.groupProblems() {
		f := finding{Problem: p, symptom: p.Nodes + " is missing"}
		if n := d.nodes[p.Nodes]; n != nil && n.LastError != nil {
			f.cause = reconcile.Reason(n.LastError.Class)
		}
		list = append(list, f)
	}
	return hideSymptoms(slices.Concat(list, d.nodeFindings(), d.unusableFindings(), d.failureFindings()))
}

func (d *Daemon) restFindings() []finding {
	var list []finding
	for _, set := range d.cfg.Nodesets {
		health := d.health[set.Name]
		if why := d.rollouts[set.Name].halted; why != "" {
			list = append(list, finding{nodeset: set.Name, Problem: control.Problem{
				Name: string(problemRollout), Detail: fmt.Sprintf("nodeset %s: %s", set.Name, why),
				Advice: "mend the template or restore the config; the rollout goes on once a new VM registers",
			}})
		}
		if d.catalog.dormant(set, time.Now()) {
			list = append(list, finding{nodeset: set.Name, Problem: control.Problem{
				Name: string(problemDormant), Detail: fmt.Sprintf("nodeset %s takes no jobs while its calendar reservation is outside its window", set.Name),
			}})
		}
		name, next := problemResting, "until"
		if health.Breaker {
			name, next = problemBreaker, "until a VM registers; the next trial is at"
		}
		if reconcile.Resting(health, time.Now()) {
			list = append(list, finding{nodeset: set.Name, cause: health.Cause, symptom: set.Name + " rests", Problem: control.Problem{
				Name:     string(name),
				Detail:   fmt.Sprintf("nodeset %s takes no new jobs %s %s; %s: %s", set.Name, next, health.Until.Local().Format(time.TimeOnly), health.Cause, slurm.CleanText(health.Detail)),
				Advice:   strings.TrimPrefix(fmt.Sprintf(`%s; "slurm-gcpd reset %s" ends this now`, adviceFor(health.Cause), set.Name), "; "),
				Explains: []reconcile.Reason{health.Cause},
			}})
		}
	}
	return list
}

func (d *Daemon) nodeFindings() []finding {
	reported, benched, now := map[string]*node{}, map[string]*node{}, time.Now()
	for name, n := range d.nodes {
		if n.Boot == nil && now.Before(n.benched) {
			benched[name] = n
		}
		if n.report.Reason != "" {
			reported[name] = n
		}
	}
	var list []finding
	if nodes := inOrder(benched); len(nodes) > 0 {
		list = append(list, finding{Problem: control.Problem{
			Name: string(problemBenched), Nodes: hostlist.Sorted(names(nodes)), Detail: nodes[0].benchedFor.Error(),
			Advice:   fmt.Sprintf(`they take no jobs for a while; mend that and run "slurm-gcpd reset %s"`, nodes[0].nodeset()),
			Explains: reasonsOf(nodes[0].benchedFor.Class),
		}})
	}
	for _, nodes := range groupBy(inOrder(reported), func(n *node) reconcile.Reason { return n.report.Reason }) {
		reason := nodes[0].report.Reason
		list = append(list, finding{Problem: control.Problem{
			Name: string(reason), Nodes: hostlist.Sorted(names(nodes)), Detail: nodes[0].complaint(), Explains: []reconcile.Reason{reason},
		}})
	}
	return list
}

// complaint words what the last sync found that needs a person.
func (n *node) complaint() string { return cmp.Or(n.report.Detail, reportDetail(n.report.Reason)) }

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
