package contract

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func requestedReboot(w *world) {
	w.boot(w.a)
	w.boot(w.b)
	w.settle() // a boot in the second of the request would pass for the reboot
	w.must(w.admin("reboot", w.a+","+w.b))
	w.becomes(w.a, "DOWN+REBOOT_ISSUED")
	w.becomes(w.b, "DOWN+REBOOT_ISSUED")
	w.killSlurmd(w.b)
	w.reasonIs(w.a, "reboot requested : reboot issued")
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "IDLE")
	w.becomes(w.b, "DOWN")
	w.reasonIs(w.b, "reboot requested : reboot issued : reboot timed out")
	w.called(slurmsim.Resume, w.b, 1)
	w.called(slurmsim.ResumeFail, w.b, 0)
}

func powerDownCancelsAReboot(w *world) {
	w.boot(w.a)
	w.boot(w.b)
	w.jobBecomes(w.job(slurmsim.JobSpec{NoRequeue: true}, w.a), slurm.Running)
	w.settle()
	w.must(w.admin("reboot", "asap", w.a+","+w.b))
	w.becomes(w.a, "MIXED+DRAIN+REBOOT_REQUESTED")
	w.becomes(w.b, "DOWN+DRAIN+REBOOT_ISSUED")
	w.set(w.b, slurm.SetPowerDown, "")
	w.becomes(w.b, "IDLE+POWERING_DOWN")

	w.killSlurmd(w.a)
	w.must(w.client.UpdateNodes(w.Context(),
		slurm.NodeUpdate{Nodes: []string{w.a}, State: slurm.SetDown, Reason: "r"},
		slurm.NodeUpdate{Nodes: []string{w.a}, State: slurm.SetPowerDownForce}))
	// The reboot can be issued between the two, and then takes the DOWN with it.
	w.called(slurmsim.Suspend, w.a, 1)
	w.reasonIs(w.a, "")
	w.set(w.a, slurm.SetResume, "")
	w.is(w.a, "IDLE+POWERED_DOWN")
}

func rebootsThatTimeOut(w *world) {
	w.boot(w.b)
	w.settle()
	w.powerUp(w.a)
	w.must(w.admin("reboot", "asap", w.a+","+w.b))
	w.becomes(w.b, "DOWN+DRAIN+REBOOT_ISSUED")
	w.killSlurmd(w.b)
	w.becomes(w.a, "DOWN+POWERED_DOWN+REBOOT_ISSUED")
	w.set(w.a, slurm.SetResume, "")
	w.is(w.a, "IDLE+POWERED_DOWN")
	w.becomes(w.b, w.byRelease("DOWN", "DOWN+DRAIN", "DOWN+DRAIN"))
	w.reasonIs(w.b, "Reboot ASAP : reboot issued : reboot timed out")
}
