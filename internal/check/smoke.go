package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	smokePoll = 250 * time.Millisecond
	// failureSlack lets Slurm and the daemon give up first, since they know why.
	failureSlack   = 2 * time.Minute
	deletePatience = 10 * time.Minute
	consoleLines   = 10

	powerChange = slurm.PowerUpRequested | slurm.PoweringUp | slurm.PowerDownRequested | slurm.PoweringDown
)

// Step is a part of a node's cycle that a smoke test has timed.
type Step struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	OK      bool    `json:"ok"`
}

// SmokeResult is how far a smoke test came.
type SmokeResult struct {
	Node  string `json:"node"`
	Steps []Step `json:"steps"`
}

// Controller is what a smoke test needs of Slurm.
type Controller interface {
	Slurm
	UpdateNodes(ctx context.Context, updates ...slurm.NodeUpdate) error
}

// Daemon is what a smoke test asks the running daemon.
type Daemon interface {
	Status(ctx context.Context) (control.Status, error)
	Explain(ctx context.Context, subject string) (control.Explanation, error)
}

// Smoke takes one node through its whole cycle. It only asks Slurm to power the
// node up and down, so that the hooks, the daemon and its credentials are all tried.
type Smoke struct {
	Config   *config.Config
	Slurm    Controller
	Daemon   Daemon
	Node     string       // empty: the smallest that is free
	Progress func(string) // told what is about to take time
}

type smokeRun struct {
	Smoke
	findings
	steps   []Step
	started time.Time
	seen    slurm.Node          // as last read
	story   control.Explanation // likewise
}

// Run returns a report with the test's outcome added. When ctx ends early, the
// node is still powered down.
func (s Smoke) Run(ctx context.Context, before Report) Report {
	r := &smokeRun{Smoke: s, findings: slices.Clone(before.Findings)}
	if before.Errors > 0 {
		r.warn("smoke test", "was not run", "fix the errors first")
		return r.report(before.Checked...)
	}
	limit, err := r.prepare(ctx)
	if err != nil {
		r.fail("smoke test", err.Error(), "")
		return r.report(before.Checked...)
	}
	r.cycle(ctx, limit)
	report := r.report(append(slices.Clone(before.Checked), "node "+r.Node)...)
	report.Smoke = &SmokeResult{r.Node, r.steps}
	return report
}

// prepare settles on a node, and returns how long it may take to come up.
func (r *smokeRun) prepare(ctx context.Context) (time.Duration, error) {
	status, err := r.Daemon.Status(ctx)
	if err != nil {
		return 0, err
	}
	if status.Role == control.Standby {
		return 0, errors.New("this host's daemon stands by; run the test on the controller in charge")
	}
	view := readSlurm(ctx, r.Slurm)
	if view.err != nil {
		return 0, view.err
	}
	if r.Node == "" {
		if r.Node = smallestFree(r.Config, view.table); r.Node == "" {
			return 0, errors.New("no node is off and free of drains and reservations; try again when one is")
		}
	}
	set, index := r.Config.NodesetOf(r.Node)
	switch r.seen = view.table.Nodes[r.Node]; {
	case set == nil:
		return 0, fmt.Errorf("%.100q is no node of the config; name one that is", r.Node)
	case index < set.MinNodes:
		return 0, fmt.Errorf("%s is one of min_nodes, which stay on; name another", r.Node)
	case !isFree(r.seen):
		return 0, fmt.Errorf("%s is %s; name a node that is off and idle", r.Node, r.seen.State())
	}
	return min(view.ResumeTimeoutFor(r.seen.Partitions), slurm.Infinite-failureSlack) + failureSlack, nil
}

func isOff(n slurm.Node) bool { return n.Has(slurm.PoweredDown) && !n.Has(powerChange) }

func isFree(n slurm.Node) bool {
	return isOff(n) && n.Base == slurm.Idle && !n.Has(slurm.Drain|slurm.Fail|slurm.Reserved|slurm.Maintenance)
}

// smallestFree picks the node that should cost least, and of those the last,
// which Slurm would give to a job last.
func smallestFree(cfg *config.Config, table slurm.NodeTable) string {
	// One that may queue, or that brings its whole slice up, is the last resort.
	plain := slices.DeleteFunc(slices.Clone(cfg.Nodesets), (*config.Nodeset).UsesMIGs)
	return cmp.Or(smallestIn(plain, table), smallestIn(cfg.Nodesets, table))
}

func smallestIn(sets []*config.Nodeset, table slurm.NodeTable) (best string) {
	for _, set := range sets {
		for _, name := range set.Nodes[set.MinNodes:] {
			n, other := table.Nodes[name], table.Nodes[best]
			if isFree(n) && (best == "" || cmp.Or(gpusIn(n.Gres)-gpusIn(other.Gres), n.CPUs-other.CPUs, n.RealMemory-other.RealMemory) <= 0) {
				best = name
			}
		}
	}
	return best
}

func (r *smokeRun) cycle(ctx context.Context, limit time.Duration) {
	r.Progress("powering up " + r.Node)
	r.started = time.Now()
	// Not to be interrupted: the request could arrive all the same, and nobody would undo it.
	if err := r.update(context.WithoutCancel(ctx), slurm.SetPowerUp); err != nil {
		r.fail("smoke test", err.Error(), "run it as root or SlurmUser")
		return
	}
	up, cancel := context.WithTimeoutCause(ctx, limit, errors.New("Slurm's ResumeTimeout has passed")) //nolint:staticcheck // a name
	defer cancel()
	cameUp := r.step(up, "resume", r.comingUp(func() bool { return r.story.Node.State != control.Off })) &&
		r.step(up, "create", r.comingUp(func() bool { return r.story.Node.State == control.Booting })) &&
		r.step(up, "register", r.comingUp(func() bool { return false }))
	if r.told(fleet.MissedResume) {
		r.warn("smoke test", "ResumeProgram did not reach the daemon, which found the request in Slurm instead", `see "journalctl -t slurm-gcpd-resume"`)
	}
	r.takeDown(ctx, cameUp)
}

// comingUp returns a step's test: it ends at reached, or with the node up, since a read may miss a step.
func (r *smokeRun) comingUp(reached func() bool) func() (bool, error) {
	return func() (bool, error) {
		switch n := r.seen; {
		case n.Base == slurm.Down, n.Has(slurm.InvalidReg | slurm.PoweringDown), isOff(n):
			return false, fmt.Errorf("the node is %s", strings.TrimSuffix(n.State()+": "+r.reason(), ": "))
		case !n.Has(slurm.PoweredDown | slurm.PowerUpRequested | slurm.PoweringUp):
			return true, nil
		}
		return reached(), nil
	}
}

// reason is Slurm's, if it is not a leftover.
func (r *smokeRun) reason() string {
	if r.seen.Base == slurm.Down || r.seen.Has(slurm.Drain|slurm.Fail) {
		return r.seen.Reason
	}
	return ""
}

func (r *smokeRun) takeDown(ctx context.Context, cameUp bool) {
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = r.read(lasting) // the last read will do
	how := slurm.SetPowerDown
	switch n := r.seen; {
	case n.Working(): // Slurm itself keeps the node up for a suspended job
		r.warn("smoke test", "a job has taken "+r.Node+", so it was left up", "test again, to time the delete too")
		return
	case r.reason() != "" && !strings.HasPrefix(r.reason(), "slurm-gcpd:"):
		// A power-down would clear a drain, and Slurm's own DOWN is the daemon's to handle.
		r.warn("smoke test", fmt.Sprintf("%s is %s (%s), so it was left as it is", r.Node, n.State(), n.Reason), "see: slurm-gcpd explain "+r.Node)
		return
	case r.reason() != "", n.Has(slurm.PoweringDown), isOff(n):
		how = "" // it has failed, and the daemon clears up
	case n.Has(slurm.PowerUpRequested | slurm.PoweringUp):
		how = slurm.SetPowerDownForce // a plain one would wait for the boot
	}
	if how != "" {
		r.Progress("powering down " + r.Node)
		if err := r.update(lasting, how); err != nil {
			r.fail("smoke test", err.Error(), "run: scontrol update nodename="+r.Node+" state=power_down_force")
			return
		}
	}
	if cameUp {
		down, cancel := context.WithTimeoutCause(ctx, deletePatience, fmt.Errorf("the VM is still there after %s", deletePatience))
		defer cancel()
		r.step(down, "delete", func() (bool, error) {
			return r.seen.Has(slurm.PoweringDown|slurm.PoweredDown|slurm.PoweringUp) && len(r.story.Node.VMs) == 0, nil
		})
	}
}

func (r *smokeRun) update(ctx context.Context, how slurm.Transition) error {
	return r.Slurm.UpdateNodes(ctx, slurm.NodeUpdate{Nodes: []string{r.Node}, State: how})
}

// step times the wait for a condition, and reports whether it came about.
func (r *smokeRun) step(ctx context.Context, name string, done func() (bool, error)) bool {
	start := time.Now()
	err := r.await(ctx, done)
	step := Step{name, time.Since(start).Round(10 * time.Millisecond).Seconds(), err == nil}
	r.steps = append(r.steps, step)
	if err != nil {
		r.fail("smoke test", fmt.Sprintf("%s failed at %s: %v%s", r.Node, name, err, r.lastWords()), "see: slurm-gcpd explain "+r.Node)
		return false
	}
	r.Progress(fmt.Sprintf("%s took %.1f s", name, step.Seconds))
	return true
}

// await outlasts failed reads, such as those of a daemon that is restarting.
func (r *smokeRun) await(ctx context.Context, done func() (bool, error)) error {
	var unread error
	for {
		start := time.Now()
		if err := r.read(ctx); err == nil {
			if ok, err := done(); ok || err != nil {
				return err
			}
			unread = nil
		} else if ctx.Err() == nil {
			unread = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), unread)
		case <-time.After(max(smokePoll, 2*time.Since(start))): // a large cluster is slow to read
		}
	}
}

func (r *smokeRun) read(ctx context.Context) error {
	table, err := r.Slurm.Nodes(ctx)
	if err != nil {
		return err
	}
	node, known := table.Nodes[r.Node]
	if !known {
		return errors.New("scontrol does not show the node")
	}
	r.seen = node
	story, err := r.Daemon.Explain(ctx, r.Node)
	if err == nil && story.Node == nil {
		err = errors.New("the daemon does not know the node; reload it")
	}
	if err == nil {
		r.story = story
	}
	return err
}

// told reports whether the daemon has noted this about the node during the test.
func (r *smokeRun) told(reason fleet.Reason) bool {
	for _, event := range r.story.Events {
		if event.Reason == reason && !event.At.Before(r.started) {
			return true
		}
	}
	return false
}

// lastWords is what the daemon has noted about the node during the test.
func (r *smokeRun) lastWords() (text string) {
	const indent = "\n    "
	for _, event := range r.story.Events {
		if event.At.Before(r.started) {
			continue
		}
		text += fmt.Sprintf("%s%s: %s", indent, event.Reason, event.Message)
		console := slices.Collect(strings.Lines(event.Console))
		for _, line := range console[max(0, len(console)-consoleLines):] {
			text += indent + "| " + slurm.CleanText(line)
		}
	}
	return text
}
