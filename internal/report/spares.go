package report

import (
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

// spares says how many are ready, what keeps the rest, and what the schedule brings next.
func spares(s control.Spares) Progress {
	p := Progress{Verb: "Spares", Total: s.Wanted, Parts: []Part{{control.Up, s.Ready}, {control.Booting, s.Starting}}}
	if p.Text = fmt.Sprintf("%d/%d ready", s.Ready, s.Wanted); s.Starting > 0 {
		p.Text += fmt.Sprintf(", %d starting", s.Starting)
	}
	if s.Next != nil {
		p.Text += "; " + s.Next.String()
	}
	if s.Obstacle != "" {
		p.Text += "; " + Printable(s.Obstacle)
	}
	return p
}
