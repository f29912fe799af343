package contract

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// onIdleFlag is what PowerDownOnIdle sets as soon as a job has the node. 22.05 has no such setting.
func (w *world) onIdleFlag() string { return w.byRelease("", "+POWER_DOWN", "+POWER_DOWN") }

func powerDownOnIdle(w *world) {
	w.boot(w.a)
	id := w.job(slurmsim.JobSpec{Duration: 8 * time.Second}, w.a)
	w.jobBecomes(id, slurm.Running)
	w.set(w.a, slurm.SetDrain, "admin")
	w.is(w.a, "ALLOCATED"+w.onIdleFlag()+"+DRAIN")
	w.becomes(w.a, w.byRelease("IDLE+DRAIN", "IDLE+POWERING_DOWN", "IDLE+POWERING_DOWN"))
	w.reasonIs(w.a, "admin")
	w.set(w.a, slurm.SetPowerDown, "")
	w.becomes(w.a, "IDLE+POWERING_DOWN")
	if w.node(w.a).BootTime.IsZero() {
		w.Error("a node that is powering down no longer shows its boot")
	}
}

func powerDownOnIdleWaitsForTheBoot(w *world) {
	w.job(slurmsim.JobSpec{NoRequeue: true}, w.a, w.b)
	w.becomes(w.a, "ALLOCATED+POWERING_UP"+w.onIdleFlag())
	w.becomes(w.b, "ALLOCATED+POWERING_UP"+w.onIdleFlag())
	w.set(w.a, slurm.SetDown, "r")
	w.settle()
	w.is(w.a, "DOWN+POWERING_UP"+w.onIdleFlag())
	w.is(w.b, "IDLE+POWERING_UP"+w.onIdleFlag())
	w.must(w.startSlurmd(w.b, true))
	w.becomes(w.b, w.byRelease("IDLE", "IDLE+POWERING_DOWN", "IDLE+POWERING_DOWN"))
	w.set(w.a, slurm.SetPowerDownForce, "")
	w.becomes(w.a, "DOWN+POWERING_DOWN")
}
