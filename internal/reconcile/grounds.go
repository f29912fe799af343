package reconcile

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// GroundsLastFor is how long a read of Slurm vouches for a delete.
const GroundsLastFor = 3 * time.Second

// Lapsed reports whether a delete that has waited is to be called off and decided again. then
// is what Slurm said when it was decided.
func Lapsed(then, now *View) bool {
	cameUp := now.Up() && (!then.Up() || now.Addr != then.Addr)
	// A job does not matter to the duplicate beside the VM that it runs on.
	newJob := now.Started() && (!then.Up() || then.Base == slurm.Down)
	return now.Known != then.Known || cameUp || newJob
}
