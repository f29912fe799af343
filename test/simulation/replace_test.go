package simulation

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (w *world) replace(nodes string) {
	must(w.t, errOf(w.daemon().Replace(w.t.Context(), control.Replace{Nodes: nodes})))
}

func TestReplaceCommandTriesANewVMAfterTheFirstBatch(t *testing.T) {
	for name, c := range map[string]struct {
		nodes         string
		mute, restart bool
		left, created int
	}{
		"some, and a restart before the trial": {nodes: "c-n-[0-5]", mute: true, restart: true, left: 9},
		"all, from a broken image":             {nodes: "c-n-[0-9]", mute: true, left: 9},
		"some, from a broken image":            {nodes: "c-n-[0-5]", mute: true, left: 9},
		"some":                                 {nodes: "c-n-[0-5]", left: 4, created: 1},
		"one, which needs no trial":            {nodes: "c-n-0", left: 9},
	} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset("")
			s.slurm.SuspendTime = slurm.Infinite
			simulate(t, s, func(w *world) {
				old := w.warm()
				w.set(func(s *switches) { s.mute = c.mute })
				w.replace(c.nodes)
				if c.restart {
					w.hosts[0].kill()
					w.hosts[0].start()
				}
				time.Sleep(30 * time.Minute)
				w.hosts[0].kill()
				w.hosts[0].start()
				time.Sleep(30 * time.Minute)
				equal(w, "old VMs", w.remaining(old), c.left)
				if equal(w, "halted", w.status().Nodesets[0].Rollout.Halted != "", c.mute); !c.mute {
					equal(w, "new VMs", len(w.nodeVMs())-c.left, c.created)
				}
			})
		})
	}
}

func TestVMThatBootsDuringTheReplaceCommandIsNoProof(t *testing.T) {
	for _, nodes := range []string{"c-n-[0-8]", "c-n-[0-9]"} {
		t.Run(nodes, func(t *testing.T) {
			s := oneNodeset("")
			s.slurm.SuspendTime = slurm.Infinite
			simulate(t, s, func(w *world) {
				w.admin("c-n-[0-8]", "power_up")
				time.Sleep(2 * time.Minute)
				old := w.nodeVMs()
				w.admin("c-n-9", "power_up")
				w.await(time.Minute, "a VM boots", func() bool { return w.status().Nodesets[0].Nodes[control.Booting] == 1 })
				w.set(func(s *switches) { s.mute = true })
				w.replace(nodes)
				time.Sleep(30 * time.Minute)
				equal(w, "old VMs", w.remaining(old), 8)
			})
		})
	}
}

func TestRestoredConfigLeavesTheReplaceCommandHalted(t *testing.T) {
	s := oneNodeset("")
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.set(func(s *switches) { s.mute = true })
		w.replace("c-n-[0-5]")
		w.awaitProblem(20*time.Minute, "rollout_halted")
		w.edit(triggered)
		time.Sleep(20 * time.Minute)
		w.edit("")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
		w.set(func(s *switches) { s.mute = false })
		w.await(2*time.Hour, "the marked VMs are replaced", func() bool { return w.remaining(old) == 4 })
	})
}

func TestReplacingOneSliceNeedsNoTrial(t *testing.T) {
	s := twoSlices("")
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		w.admin("c-n-[0-7]", "power_up")
		time.Sleep(5 * time.Minute)
		old := w.nodeVMs()
		w.replace("c-n-[0-3]")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 4)
		equal(w, "all VMs", len(w.nodeVMs()), 4)
	})
}
