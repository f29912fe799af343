package store

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// everyField is what testdata/format-1-every-field.db holds.
func everyField() (State, []Event) {
	at := func(minute int) time.Time { return time.Date(2026, 1, 2, 3, minute, 5, 6, time.UTC) }
	vm := gce.Ref{Project: "my-project", Zone: "us-central1-a", Name: "n1", ID: 1<<63 + 1}
	operation := &gce.Operation{Project: "my-project", Zone: "us-central1-a", Region: "us-central1", Name: "operation-1"}
	state := NewState()
	state.Nodes["n1"] = &Node{
		Request: &Request{
			Kind: inbox.ResumeFail, At: at(1), Jobs: []slurm.JobID{7}, Missed: true, Attempt: "request-1",
			Tries: 2, Tried: []string{"0/us-central1-b"}, MayFit: true, PassedOver: []slurm.JobID{8},
		},
		Boot:      &Boot{VM: vm, Nodeset: "n", Spot: true, Asked: at(2), Since: at(3), Jobs: []slurm.JobID{9}, Registered: true},
		Admin:     &Admin{State: slurm.SetFail, Reason: "bad disk", Restore: true, OverDown: true},
		Notice:    &Notice{Reason: "quota", Detail: "too few CPUs", Jobs: []slurm.JobID{10}},
		Replace:   1<<63 + 2,
		Replacing: true,
		Member:    &Member{Zone: "us-central1-c", Address: "10.0.0.5", RequestID: "request-2", Doomed: 1<<63 + 3, Made: at(4)},
		Work: &Work{
			HostWork: gce.HostWork{VM: vm, RequestID: "request-3", Fault: &gce.Fault{Behavior: "PERFORMANCE", Description: "slow"}, Operation: operation},
			Stage:    WorkSent, Sent: at(5),
		},
		Summoned: true,
	}
	state.Nodes["n2"] = &Node{Request: &Request{Kind: inbox.Suspend}, Admin: &Admin{State: slurm.SetDown}, Work: &Work{Stage: WorkDrained}}
	state.Nodes["n3"] = &Node{Work: &Work{Stage: WorkDone}}
	state.Attempts["request-1"] = &Attempt{
		Order: gce.Order{
			RequestID: "request-1", Project: "my-project", Region: "us-central1", Zones: []string{"us-central1-a"}, Names: []string{"n1"},
			Together: true, Single: true, Address: "10.0.0.6",
			MIGs: []gce.MIG{{Name: "group-1", Project: "my-project", Zone: "us-central1-a", Cluster: "hpc", Nodeset: "n", Rung: 3, Names: []string{"n1"}, Created: at(6)}},
		},
		Nodeset: "n", Job: 7, Rung: 4, Policies: map[string]int{"policy-1": 5}, InParts: true, Started: at(7), Operation: operation,
	}
	state.Health["n"] = &Health{Failures: 2, FailedJobs: []slurm.JobID{11}, Strikes: 3, Rests: 4, Breaker: true, Until: at(8), Cause: "unregistered", Detail: "no slurmd"}
	return state, []Event{{At: at(9), Nodes: "n[1-3]", Jobs: []slurm.JobID{7}, Reason: "stockout", Message: "node failed", Console: "login:", Failure: true}}
}

// The files are never made anew: every later release must read them.
func TestReadsFormat1(t *testing.T) {
	for name, holds := range map[string]func() (State, []Event){"format-1.db": sample, "format-1-every-field.db": everyField} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile("testdata/" + name)
			must(t, err)
			s := open(t, withFile(t, data))
			state, events := holds()
			wantStored(t, s, state, events)

			must(t, s.Commit(State{Nodes: map[string]*Node{"n1": nil}}, nil))
			delete(state.Nodes, "n1")
			wantStored(t, s, state, events)
		})
	}
}

// Fields that format 1 has gained are optional, so a release on either side reads the other's file.
func TestLaterFieldsOfFormat1KeepTheirNames(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	var node Node
	var health Health
	must(t, json.Unmarshal([]byte(`{"withheld":true,"replace_at":1767323045,"halt":{"spec":"v1-a","why":"mute"},"drained":"why","boot":{"ordered":"2026-01-02T03:04:05Z"}}`), &node))
	must(t, json.Unmarshal([]byte(`{"drains":2,"stalls":[{"jobs":[7],"wasted":3,"at":"2026-01-02T03:04:05Z"}]}`), &health))
	if diff := cmp.Diff(Node{Withheld: true, ReplaceAt: slurm.StampOf(at), Halt: &Halt{Spec: "v1-a", Why: "mute"}, Drained: "why", Boot: &Boot{Ordered: at}}, node) +
		cmp.Diff(Health{Drains: 2, Stalls: []Stall{{Jobs: []slurm.JobID{7}, Wasted: 3, At: at}}}, health); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
