package privacy

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	// However often users ask, Slurm is asked no more often than this.
	askEvery = 2 * time.Second
	// A controller that is away must not hold up the answer that says so.
	askPatience = 3 * time.Second
	// Slurm forgets a job five minutes after its end, and its owner may ask later.
	ownersEvery = time.Minute
	maxOwners   = 100_000
)

// Slurm is what the guard asks.
type Slurm interface {
	Settings(context.Context) (slurm.Settings, error)
	JobUsers(context.Context) (map[slurm.JobID]int, error)
}

// Guard knows what is private, and whose each job is. It asks for itself, since a
// daemon that stands by reads nothing and still answers. It is safe for concurrent use.
type Guard struct {
	slurm    Slurm
	conf     string
	patterns patterns

	policyMu sync.Mutex
	policy   Policy
	answered *Policy // the controller's last word
	policyAt time.Time

	turn     chan struct{} // at reading the owners
	ownersAt time.Time     // when the last turn began to

	ownersMu      sync.Mutex
	owners, older map[slurm.JobID]int
}

// NewGuard takes the config's path of slurm.conf, which may be empty.
func NewGuard(controller Slurm, conf string) *Guard {
	return &Guard{slurm: controller, conf: conf, patterns: newPatterns(), turn: make(chan struct{}, 1), owners: map[slurm.JobID]int{}}
}

// Run notes the owners of private jobs while Slurm still knows them, until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	ticker := time.NewTicker(ownersEvery)
	defer ticker.Stop()
	for {
		if written, err := g.written(); err == nil && written.Jobs {
			g.readOwners(ctx, time.Now(), ownersEvery/2)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// current returns the controller's policy. Without an answer it is the stricter of
// its last and slurm.conf's, and with neither of those everything is private.
func (g *Guard) current(ctx context.Context) Policy {
	g.policyMu.Lock()
	defer g.policyMu.Unlock()
	if time.Since(g.policyAt) < askEvery {
		return g.policy
	}
	defer func() { g.policyAt = time.Now() }()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askPatience) // others share the answer
	defer cancel()
	if settings, err := g.slurm.Settings(ctx); err == nil {
		g.policy = PolicyOf(settings.PrivateData)
		g.answered = new(g.policy)
		return g.policy
	}
	written, err := g.written()
	switch {
	case g.answered != nil:
		g.policy = g.answered.or(written)
	case err == nil:
		g.policy = written
	case errors.Is(err, errNoSlurm):
		g.policy = Policy{Jobs: true} // a node then has no state in Slurm that we could give away
	default:
		g.policy = closed()
	}
	return g.policy
}

var errNoSlurm = errors.New("this host has no slurm.conf")

// written returns slurm.conf's policy.
func (g *Guard) written() (Policy, error) {
	path, err := slurm.FindConf(g.conf)
	if err != nil {
		if _, statErr := os.Stat(g.conf); errors.Is(statErr, fs.ErrNotExist) {
			err = errNoSlurm
		}
		return Policy{}, err
	}
	site, err := slurmconf.Read(path)
	var values string
	for _, line := range site.Lines {
		if first := line.Settings[0]; strings.EqualFold(first.Key, "PrivateData") {
			values = first.Value
		}
	}
	for _, include := range site.Includes {
		if include.Missing {
			err = errors.New(include.Path + " is missing")
		}
	}
	return PolicyOf(strings.Split(values, ",")), err
}

// readOwners asks Slurm, unless a read has begun since some time. If Slurm does not
// answer, what is known stays.
func (g *Guard) readOwners(ctx context.Context, since time.Time, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, askEvery+patience)
	defer cancel()
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return
	}
	if g.ownersAt.After(since) {
		return
	}
	select {
	case <-time.After(askEvery - time.Since(g.ownersAt)):
	case <-ctx.Done():
		return
	}
	g.ownersAt = time.Now()
	users, err := g.slurm.JobUsers(ctx)
	if err != nil {
		return
	}
	g.ownersMu.Lock()
	defer g.ownersMu.Unlock()
	if len(g.owners) > len(users)+maxOwners {
		g.owners, g.older = map[slurm.JobID]int{}, g.owners
	}
	maps.Copy(g.owners, users)
}

func (g *Guard) owner(job slurm.JobID) (uid int, known bool) {
	g.ownersMu.Lock()
	defer g.ownersMu.Unlock()
	if uid, known = g.owners[job]; !known {
		uid, known = g.older[job]
	}
	return uid, known
}
