package control

import (
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Spares counts a nodeset's nodes that are kept idle and ready.
type Spares struct {
	Wanted   int          `json:"wanted"` // the number in force
	Ready    int          `json:"ready"`
	Starting int          `json:"starting"`
	Obstacle string       `json:"obstacle,omitempty"` // why no more are started
	Next     *SpareChange `json:"next,omitempty"`
}

// SpareChange is a schedule's next step.
type SpareChange struct {
	At       time.Time `json:"at"`
	TimeZone string    `json:"time_zone"`
	Wanted   int       `json:"wanted"`
}

func (c SpareChange) String() string {
	return fmt.Sprintf("%d from %s (%s)", c.Wanted, c.At.Format("Mon 2 Jan 15:04"), c.TimeZone)
}

// SparesOf returns what the config calls for, or nil if that is none at any time.
func SparesOf(set *config.Nodeset, now time.Time) *Spares {
	if !set.Spares.Any() {
		return nil
	}
	s := &Spares{Wanted: set.Spares.At(now)}
	if at, count := set.Spares.Next(now); !at.IsZero() {
		s.Next = &SpareChange{At: at, TimeZone: at.Location().String(), Wanted: count}
	}
	return s
}
