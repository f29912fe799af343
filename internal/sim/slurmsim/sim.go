// Package slurmsim is a Slurm controller in a process. It answers scontrol and squeue commands in
// their own text, so that the real client runs on top of it, and keeps Slurm's power-saving
// behaviour, traps included. The tests in test/contract hold it to the real thing.
//
// It uses only timers and channels, so it also runs in a testing/synctest bubble, and it sleeps
// through seconds in which nothing is due. Callbacks are made without its lock, and may call it.
package slurmsim

import (
	"fmt"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Sim is one cluster. It is safe for concurrent use.
type Sim struct {
	cfg    Config
	habits habits

	wake, hookReady, closed chan struct{}
	closeOnce               sync.Once
	workers                 sync.WaitGroup

	mu           sync.Mutex
	now          time.Time // when the lock was taken
	due          time.Time // of the next pass; zero if nothing is ahead
	armed        time.Time // what the loop has set its timer for
	nodes        []*node
	byName       map[string]*node
	partitions   []*partition
	spared       map[string]bool // SuspendExcNodes
	sparedList   string
	jobs         []*job // all there ever were, by id
	live         []*job // those that have not ended
	reservations []slurm.Reservation
	controllers  []controller
	active       int // index of the controller in charge, or -1
	takeoverAt   time.Time
	resumes      limiter
	suspends     limiter
	byAdmin      bool       // the command being carried out came through Admin
	byDaemon     bool       // it came through Run
	events       []JobEvent // to report once the lock is released
	programs     []func()   // to call on the hook goroutine
}

// New starts a cluster. Close it afterwards.
func New(cfg Config) (*Sim, error) {
	cfg = cfg.withDefaults()
	s := &Sim{
		cfg: cfg, habits: habitsOf(cfg.Version), now: time.Now(), byName: map[string]*node{},
		wake: make(chan struct{}, 1), hookReady: make(chan struct{}, 1), closed: make(chan struct{}),
		resumes: limiter{rate: cfg.ResumeRate}, suspends: limiter{rate: cfg.SuspendRate},
	}
	for _, host := range cfg.Controllers {
		s.controllers = append(s.controllers, controller{host: host, up: true})
	}
	for _, spec := range cfg.Partitions {
		p, err := newPartition(spec)
		if err != nil {
			return nil, err
		}
		s.partitions = append(s.partitions, p)
	}
	for _, spec := range cfg.Nodes {
		if err := s.AddNodes(spec); err != nil {
			return nil, err
		}
	}
	if err := s.SetSuspendExcNodes(cfg.SuspendExcNodes); err != nil {
		return nil, err
	}
	s.workers.Go(s.loop)
	s.workers.Go(s.callPrograms)
	return s, nil
}

// Close stops the cluster, and waits for a hook that is running.
func (s *Sim) Close() {
	s.closeOnce.Do(func() { close(s.closed) })
	s.workers.Wait()
}

// Upgrade changes the release, and keeps all state.
func (s *Sim) Upgrade(to slurm.Version) {
	s.lock()
	defer s.unlockChanged()
	s.cfg.Version, s.habits = to, habitsOf(to)
}

// SetSuspendExcNodes replaces the hostlist of nodes that idleness does not suspend.
func (s *Sim) SetSuspendExcNodes(list string) error {
	spared, err := nameSet(list)
	if err != nil {
		return fmt.Errorf("SuspendExcNodes: %w", err)
	}
	s.lock()
	defer s.unlockChanged()
	s.spared, s.sparedList = spared, list
	return nil
}

func nameSet(list string) (map[string]bool, error) {
	set := map[string]bool{}
	if list == "" {
		return set, nil
	}
	names, err := hostlist.Expand(list)
	for _, name := range names {
		set[name] = true
	}
	return set, err
}

func (s *Sim) lock() {
	s.mu.Lock()
	s.now = time.Now()
}

// unlock releases the lock and then reports what happened under it.
func (s *Sim) unlock() {
	if !s.due.Equal(s.armed) {
		signal(s.wake)
	}
	events := s.events
	s.events = nil
	s.mu.Unlock()
	for _, event := range events {
		s.cfg.OnJob(event)
	}
}

// unlockChanged is unlock after a change, which the next second's pass has to see.
func (s *Sim) unlockChanged() {
	s.passBy(s.now)
	s.unlock()
}

// passBy asks for a pass on the first whole second that is ahead and not before t.
func (s *Sim) passBy(t time.Time) {
	if !t.After(s.now) {
		t = s.now.Add(1)
	}
	if s.due.IsZero() || t.Before(s.due) {
		s.due = t.Add(time.Second - 1).Truncate(time.Second)
	}
}

// reached reports whether t has come, and otherwise asks for a pass then.
func (s *Sim) reached(t time.Time) bool {
	if s.now.Before(t) {
		s.passBy(t)
		return false
	}
	return true
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *Sim) loop() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-s.closed:
			return
		case <-s.wake:
		case <-timer.C:
		}
		s.lock()
		if !s.due.IsZero() && !s.now.Before(s.due) {
			s.due = time.Time{}
			s.pass()
		}
		if timer.Stop(); !s.due.IsZero() {
			timer.Reset(time.Until(s.due))
		}
		s.armed = s.due
		s.unlock()
	}
}

// pass is all that slurmctld does of its own accord.
func (s *Sim) pass() {
	if s.elect(); s.active < 0 {
		return
	}
	s.expireReservations()
	for _, n := range s.nodes {
		s.watch(n)
	}
	s.advanceJobs()
	// Scheduling comes last, so that a job has its nodes a second before they are resumed.
	s.savePower()
	s.schedule()
}

// call queues a program for the hook goroutine, so that a slow one does not stop the controller.
func (s *Sim) call(program func()) {
	s.programs = append(s.programs, program)
	signal(s.hookReady)
}

func (s *Sim) callPrograms() {
	for {
		select {
		case <-s.closed:
			return
		case <-s.hookReady:
		}
		s.mu.Lock()
		programs := s.programs
		s.programs = nil
		s.mu.Unlock()
		for _, program := range programs {
			program()
		}
	}
}
