package contract

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (w *world) owners(ids ...slurm.JobID) map[slurm.JobID]slurm.Owner {
	w.Helper()
	found, err := w.client.JobOwners(w.Context(), ids)
	w.must(err)
	return found
}

func (w *world) ownPartition() slurm.Partition {
	w.Helper()
	s, err := w.client.Settings(w.Context())
	w.must(err)
	return s.Partitions[slices.IndexFunc(s.Partitions, func(p slurm.Partition) bool { return p.Name == w.partition })]
}

func owners(w *world) {
	alone := w.job(slurmsim.JobSpec{Exclusive: true, Account: "physics"}, w.a)
	odd := fmt.Sprintf("é|x\n%-11dno      eve\n%s", alone, strings.Repeat("y", 300))
	sharing := w.job(slurmsim.JobSpec{Account: odd}, w.b)
	waiting := w.job(slurmsim.JobSpec{}, w.a)
	w.jobBecomes(sharing, slurm.Configuring)
	w.equal("the owners", fmt.Sprint(w.owners(alone, sharing, waiting, 999999)), fmt.Sprint(map[slurm.JobID]slurm.Owner{
		alone:   {User: "root", Account: "physics", Exclusive: true},
		sharing: {User: "root", Account: odd[:128]},
		waiting: {User: "root"},
	}))
	w.equal("an unknown job's owner", fmt.Sprint(w.owners(999999)), "map[]")
	w.equal("the partition's sharing", fmt.Sprint(w.ownPartition().Exclusive, w.ownPartition().Oversubscribes), "false false")
}

func exclusivePartition(w *world) {
	id := w.job(slurmsim.JobSpec{}, w.a)
	w.becomes(w.a, "ALLOCATED+POWERING_UP")
	w.equal("the job's and the partition's exclusiveness", fmt.Sprint(w.owners(id)[id].Exclusive, w.ownPartition().Exclusive), "true true")
}

// heldJobs holds one job before its requeue and one after.
func heldJobs(w *world) {
	hold := func(jobs ...slurm.JobID) {
		var notices []slurm.Notice
		for _, job := range jobs {
			notices = append(notices, slurm.Notice{Job: job, Text: "held", Hold: true})
		}
		w.must(w.client.TellJobs(w.Context(), notices))
	}
	early, late := w.job(slurmsim.JobSpec{}, w.a), w.job(slurmsim.JobSpec{}, w.b)
	w.called(slurmsim.Resume, w.a, 1)
	w.called(slurmsim.Resume, w.b, 1)
	hold(early, 999999)
	w.jobIs(early, slurm.Configuring)
	w.set(w.a, slurm.SetDown, "quota")
	w.set(w.b, slurm.SetDown, "quota")
	w.jobBecomes(early, slurm.Pending)
	w.jobBecomes(late, slurm.Pending)
	hold(late)
	hold(999999)
	for _, node := range []string{w.a, w.b} {
		w.set(node, slurm.SetPowerDownForce, "")
		w.becomes(node, "DOWN+POWERING_DOWN")
		w.set(node, slurm.SetResume, "")
	}
	w.must(w.client.StartAfter(w.Context(), []slurm.JobID{early, late}, 0))
	w.settle()
	w.jobIs(early, slurm.Pending)
	w.jobIs(late, slurm.Pending)
	w.must(w.admin("release", late.String()))
	w.jobBecomes(late, slurm.Configuring)
	w.jobIs(early, slurm.Pending)
}

func instanceType(w *world) {
	describe := func(value string, nodes ...string) error {
		return w.client.Describe(w.Context(), []slurm.NodeFacts{{Nodes: nodes, InstanceType: value}, {Nodes: nodes}})
	}
	w.powerUp(w.a)
	if err := describe("c2-standard-60", w.a, w.b); !w.version.HasInstanceType() {
		w.equal("whether it was refused", fmt.Sprint(err != nil), "true")
		return
	}
	w.set(w.b, slurm.SetDrain, "a InstanceType=b")
	w.equal("the types", w.node(w.a).InstanceType+" "+w.node(w.b).InstanceType, "c2-standard-60 c2-standard-60")
	w.reasonIs(w.b, "a InstanceType=b")
	w.must(describe("a,b[1-2] state=down\nquit", w.a))
	w.equal("the odd type", w.node(w.a).InstanceType, "a_b_1-2__state_down_quit")
	w.set(w.a, slurm.SetPowerDownForce, "")
	w.becomes(w.a, "IDLE+POWERING_DOWN")
	w.set(w.a, slurm.SetResume, "")
	w.equal("the type after a power-down", w.node(w.a).InstanceType, "")
}
