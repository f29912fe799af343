package contract

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func returningToThePool(w *world) {
	for _, name := range []string{w.a, w.b} {
		w.set(name, slurm.SetDown, "r")
		w.set(name, slurm.SetPowerDownForce, "")
		w.becomes(name, "DOWN+POWERING_DOWN")
	}
	w.set(w.a, slurm.SetIdle, "")
	marked := func(name string) string { return fmt.Sprint(w.node(name).Has(slurm.NotResponding)) }
	for _, name := range []string{w.a, w.b} {
		w.set(name, slurm.SetResume, "")
		w.is(name, "IDLE+POWERED_DOWN")
	}
	w.equal("the mark after idle and resume", marked(w.a), "false")
	w.equal("the mark after resume alone", marked(w.b), w.byRelease("true", "true", "false"))

	w.must(w.admin("reconfigure"))
	whole, doubted := w.job(slurmsim.JobSpec{}, w.a), w.job(slurmsim.JobSpec{}, w.b)
	w.jobBecomes(whole, slurm.Configuring)
	if !w.version.AtLeast(26, 5) {
		w.settle()
		w.jobIs(doubted, slurm.Pending)
		w.set(w.b, slurm.SetPowerDown, "")
		w.becomes(w.b, "IDLE+POWERING_DOWN")
		w.set(w.b, slurm.SetResume, "")
	}
	w.jobBecomes(doubted, slurm.Configuring)
}

func lateRegistration(w *world) {
	w.set(w.a, slurm.SetPowerUp, "")
	w.becomes(w.a, "DOWN+POWERED_DOWN")
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "DOWN")
	w.reasonIs(w.a, w.byRelease("", "ResumeTimeout reached", ""))
}

func suspendedJob(w *world) {
	w.boot(w.a)
	id := w.job(slurmsim.JobSpec{Exclusive: true}, w.a)
	w.jobBecomes(id, slurm.Running)
	w.settle()
	w.must(w.admin("suspend", id.String()))
	// Later releases can show MIXED. The simulator keeps to IDLE, which is harsher.
	state := func() string { return strings.Replace(w.state(w.a), "MIXED", w.byRelease("MIXED", "IDLE", "IDLE"), 1) }
	w.eventually(w.a, "IDLE", state)
	w.holds(id, "SUSPENDED "+w.a)
	w.set(w.a, slurm.SetPowerDown, "")
	w.settle()
	w.equal(w.a, state(), "IDLE+POWER_DOWN")
}

func noRequeueCanBeLifted(w *world) {
	id := w.job(slurmsim.JobSpec{NoRequeue: true}, w.a)
	ref := slurm.JobRef(id.String())
	flag := func() string {
		jobs, err := w.client.Jobs(w.Context())
		w.must(err)
		w.equal("the job to spare", string(jobs[slices.IndexFunc(jobs, func(job slurm.Job) bool { return job.ID == id })].Unrequeueable), string(ref))
		set, err := w.noRequeue(id)
		w.must(err)
		return strconv.FormatBool(set)
	}
	w.becomes(w.a, "MIXED+POWERING_UP")
	w.must(w.client.TellJobs(w.Context(), []slurm.Notice{{Job: id, Text: "x", Failing: true}}))
	w.must(w.admin("update", "jobid="+id.String(), "requeue=1"))
	w.equal("the lifted flag", flag(), "false")
	w.must(w.client.RestoreNoRequeue(w.Context()))
	w.equal("the restored flag", flag(), "true")

	nodes := []string{w.a}
	w.must(w.client.UpdateNodesSparing(w.Context(), []slurm.JobRef{ref},
		slurm.NodeUpdate{Nodes: nodes, State: slurm.SetDown, Reason: "r"}, slurm.NodeUpdate{Nodes: nodes, State: slurm.SetPowerDownForce}))
	w.becomes(w.a, "DOWN+POWERING_DOWN")
	w.jobIs(id, slurm.Pending)
	w.set(w.a, slurm.SetResume, "")
	w.must(w.client.StartAfter(w.Context(), []slurm.JobID{id}, 0))
	w.jobBecomes(id, slurm.Configuring)
	w.equal("the flag on its next try", flag(), "true")
}

func tasksAreToldAlone(w *world) {
	last, err := w.submit(slurmsim.JobSpec{Partition: w.partition, Nodes: 1, Tasks: 2, Exclusive: true})
	w.must(err)
	w.becomes(w.a, "ALLOCATED+POWERING_UP")
	w.becomes(w.b, "ALLOCATED+POWERING_UP")
	jobs, err := w.client.Jobs(w.Context())
	w.must(err)
	first := jobs[slices.IndexFunc(jobs, func(job slurm.Job) bool { return strings.HasPrefix(job.Nodes[0], w.partition) && job.ID != last })].ID
	comment := func() string {
		_, text, err := w.history(first)
		w.must(err)
		return text
	}
	w.must(w.client.TellJobs(w.Context(), []slurm.Notice{{Job: last, Text: "x"}}))
	w.equal("the other task's comment", comment(), "(null)")
	w.must(w.admin("update", "jobid="+last.String(), "admincomment=all"))
	w.equal("that, after a comment by the plain id", comment(), "all")
}

func addresses(w *world) {
	nowhere := slurm.Settings{}.Nowhere()
	w.powerUp(w.a)
	w.powerUp(w.b)
	w.must(w.client.UpdateNodes(w.Context(), slurm.NodeUpdate{Nodes: []string{w.a, w.b}, Addrs: []string{nowhere, nowhere}}))
	w.equal("the address", w.node(w.b).Addr, nowhere)
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "IDLE")
	w.equal("the address after a registration", w.node(w.a).Addr, "127.0.0.1")
	w.set(w.b, slurm.SetPowerDownForce, "")
	w.becomes(w.b, "IDLE+POWERING_DOWN")
	w.set(w.b, slurm.SetResume, "")
	w.equal("the address after a power-down", w.node(w.b).Addr, w.b)
}
