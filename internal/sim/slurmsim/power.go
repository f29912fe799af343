package slurmsim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// limiter is ResumeRate or SuspendRate: a sixth of the rate every ten seconds.
type limiter struct {
	rate, used int
	until      time.Time
}

func (s *Sim) admit(l *limiter) bool {
	if l.rate == 0 {
		return true
	}
	if !s.now.Before(l.until) {
		l.used, l.until = 0, s.now.Add(10*time.Second)
	}
	if l.used >= max(l.rate/6, 1) {
		s.passBy(l.until)
		return false
	}
	l.used++
	return true
}

// savePower is one pass of Slurm's power thread, which calls each hook at most once.
func (s *Sim) savePower() {
	var resumed, suspended, failed []*node
	for _, n := range s.nodes {
		switch {
		case n.Has(slurm.PoweringDown):
			if s.reached(n.suspendedAt.Add(n.suspendTimeout)) {
				s.finishPowerDown(n)
			}
		case n.Has(slurm.PowerUpRequested) || n.Has(slurm.PoweredDown) && slices.ContainsFunc(n.jobs, (*job).waits):
			if s.admit(&s.resumes) {
				s.powerUp(n)
				resumed = append(resumed, n)
			}
		case s.wantsSuspend(n):
			if s.admit(&s.suspends) {
				s.powerDown(n)
				suspended = append(suspended, n)
			}
		case n.Has(slurm.PoweringUp) && s.reached(n.bootAsked.Add(n.resumeTimeout)):
			s.timeOut(n)
			failed = append(failed, n)
		}
	}
	s.hook(Suspend, suspended)
	s.hook(Resume, resumed)
	s.hook(ResumeFail, failed)
}

func (s *Sim) wantsSuspend(n *node) bool {
	switch {
	case !n.idle():
		return false
	case n.Has(slurm.PowerDownRequested):
		return !n.Has(slurm.PoweringUp)
	case n.Has(off|slurm.RebootIssued|slurm.RebootRequested) || n.suspendTime >= slurm.Infinite || s.spared[n.Name]:
		return false
	}
	return s.reached(n.idleSince.Add(n.suspendTime))
}

func (s *Sim) powerUp(n *node) {
	n.clear(slurm.PoweredDown | slurm.PowerUpRequested)
	n.set(slurm.PoweringUp | slurm.NotResponding)
	n.bootAsked = s.now
	if s.habits.oldest {
		n.Reason = ""
	}
}

func (s *Sim) powerDown(n *node) {
	if n.Has(slurm.PowerDownRequested) {
		n.clear(slurm.Drain) // whoever set it
	}
	if s.cfg.IdleOnNodeSuspend {
		n.down = false
		n.clear(slurm.Drain | slurm.Fail)
	}
	n.clear(slurm.PowerDownRequested | slurm.PoweredDown | slurm.NotResponding)
	n.set(slurm.PoweringDown)
	n.suspendedAt = s.now
}

func (s *Sim) finishPowerDown(n *node) {
	n.clear(slurm.PoweringDown | slurm.InvalidReg)
	n.set(slurm.PoweredDown)
	n.withheld = false
	if n.Has(slurm.Cloud) && s.keepsAddresses() {
		n.Addr, n.InstanceType, n.Topology = n.Name, "", ""
	}
}

func (s *Sim) timeOut(n *node) {
	n.clear(slurm.PoweringUp | slurm.PowerDownRequested | slurm.Drain)
	n.set(slurm.PoweredDown)
	n.withheld = false
	if s.habits.oldest {
		n.Reason = ""
	} else {
		n.clear(slurm.NotResponding)
	}
	s.appendReason(n, string(CauseResumeTimeout))
	s.setDown(n, CauseResumeTimeout)
	if n.Has(slurm.RebootRequested) {
		s.issueReboot(n)
	}
}

func (s *Sim) hook(kind HookKind, nodes []*node) {
	const maxArgument = 128 << 10
	if len(nodes) == 0 {
		return
	}
	s.passBy(s.now) // these nodes have new deadlines
	hook := Hook{Kind: kind, Controller: s.controllers[s.active].host, Nodes: listOf(nodes)}
	// Linux refuses to start a program with a longer argument, and Slurm carries on regardless.
	if s.cfg.OnHook == nil || len(hook.Nodes) >= maxArgument {
		return
	}
	if kind == Resume {
		hook.ResumeFile = s.resumeFile(nodes, hook.Nodes)
	}
	s.call(func() { s.cfg.OnHook(hook) })
}

func (s *Sim) resumeFile(resumed []*node, all string) []byte {
	inCall := make(map[*node]bool, len(resumed))
	for _, n := range resumed {
		inCall[n] = true
	}
	var entries []string
	for _, j := range s.live {
		waiting := slices.DeleteFunc(slices.Clone(j.nodes), func(n *node) bool { return !inCall[n] })
		if len(waiting) == 0 || j.State != slurm.Configuring {
			continue
		}
		if s.habits.oldest {
			entries = append(entries, fmt.Sprintf(`{"job_id":%d,"nodes":%q}`, j.ID, listOf(waiting)))
			continue
		}
		sharing := `"oversubscribe":"OK"`
		switch {
		case s.habits.newest && j.exclusive():
			sharing = `"oversubscribe":"NO","exclusive":"NODE","priority":1`
		case s.habits.newest:
			sharing = `"oversubscribe":"NO","exclusive":"NO","priority":1`
		case j.exclusive():
			sharing = `"oversubscribe":"NO"`
		}
		entries = append(entries, fmt.Sprintf(
			`{"extra":null,"job_id":%d,"features":null,"nodes_alloc":%q,"nodes_resume":%q,%s,"partition":%q,"reservation":null}`,
			j.ID, listOf(j.nodes), listOf(waiting), sharing, j.partition.Name))
	}
	key := "all_nodes_resume"
	if s.habits.oldest {
		key = "all_nodes"
	}
	return fmt.Appendf(nil, `{"jobs":[%s],%q:%q}`, strings.Join(entries, ","), key, all)
}

func namesOf(nodes []*node) []string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func listOf(nodes []*node) string { return hostlist.Compress(namesOf(nodes)) }
