package reconcile

import "github.com/slurm-gcpd/slurm-gcpd/internal/slurm"

// Lapsed reports whether a delete that has waited is to be called off and decided again. then
// is what Slurm said when it was decided.
func Lapsed(then, now *View) bool {
	cameUp := now.Up() && (!then.Up() || now.Addr != then.Addr)
	// A job does not matter to the duplicate beside the VM that it runs on.
	newJob := now.Started() && (!then.Up() || then.Base == slurm.Down)
	return now.Known != then.Known || cameUp || newJob
}
