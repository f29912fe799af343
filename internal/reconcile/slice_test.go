package reconcile

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// The next slice waits for the old one to go, and that for the work.
func TestHostWorkWaitsOnlyForJobsOnTheSliceItTakesDown(t *testing.T) {
	for name, c := range map[string]struct {
		other store.Node
		flags slurm.Flags
		want  Verb
	}{
		"a job runs":                     {store.Node{Boot: &store.Boot{}}, 0, Nothing},
		"beside work that goes on":       {store.Node{Boot: &store.Boot{}, Work: &store.Work{Stage: store.WorkDone}}, 0, Nothing},
		"a job waits for this slice":     {store.Node{Boot: &store.Boot{}}, slurm.PoweringUp, Nothing},
		"a job waits for the next slice": {store.Node{Request: &store.Request{Kind: inbox.Resume}}, slurm.PoweringUp, SendWork},
	} {
		s := Slice{Actions: []Action{{Verb: SendWork}, {}}, Hosts: []*Node{
			{Node: store.Node{Work: &store.Work{}}, Slurm: &View{Known: true, Node: slurm.Node{Base: slurm.Idle, Flags: slurm.PoweredDown}}},
			{Node: c.other, Slurm: &View{Known: true, Node: slurm.Node{Base: slurm.Allocated, Flags: c.flags}}},
		}}
		if s.Couple(&World{}); s.Actions[0].Verb != c.want {
			t.Errorf("%s: verb %d, want %d", name, s.Actions[0].Verb, c.want)
		}
	}
}
