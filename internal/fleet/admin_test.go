package fleet

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestSlurmsDrainStaysItsOwnWhenARegistrationWipesTheReason(t *testing.T) {
	var n Node
	n.fleet = &Fleet{journal: newJournal()}
	for _, reason := range []string{"Low RealMemory", "", ""} {
		if n.observeAdmin(&View{Known: true, Node: slurm.Node{Base: slurm.Idle, Flags: slurm.Drain, Reason: reason}}); n.AdminHolds() {
			t.Fatalf("with %q it is taken for an administrator's", reason)
		}
	}
}

func TestWhoseStateItIsAroundAReboot(t *testing.T) {
	const off, issued, requested = slurm.PoweredDown, slurm.RebootIssued, slurm.RebootRequested
	for _, c := range []struct {
		base   slurm.Base
		flags  slurm.Flags
		reason string
		theirs bool
	}{
		{slurm.Down, issued, "kernel : reboot issued", false},
		{slurm.Down, issued | slurm.Drain, "Reboot ASAP : reboot issued", false},
		{slurm.Down, issued | slurm.Drain, "Not responding : reboot issued", false},
		{slurm.Down, issued | off, "reboot issued", false},
		{slurm.Down, issued | off, "kernel : ResumeTimeout reached : reboot issued", false},
		{slurm.Down, off, "", false},
		{slurm.Down, slurm.PowerDownRequested, "", false},
		{slurm.Down, 0, "kernel : reboot issued : reboot timed out", false},
		{slurm.Down, slurm.Drain, "reboot requested : reboot issued : reboot timed out", false},
		{slurm.Down, slurm.Drain, "kernel : reboot issued : reboot timed out", true},
		{slurm.Down, issued, "bad DIMM", true},
		{slurm.Allocated, requested | slurm.Drain, "bad DIMM", true},
		{slurm.Idle, slurm.Drain, "Not responding", true},
	} {
		v := &View{Known: true, Node: slurm.Node{Base: c.base, Flags: c.flags, Reason: c.reason}}
		if theirs := AdminStateOf(v).State != ""; theirs != c.theirs {
			t.Errorf("%s (%s): an administrator's is %t, want %t", v.State(), c.reason, theirs, c.theirs)
		}
	}
}

func TestSecondRebootInTheWordsOfTheFirstIsStillSlurms(t *testing.T) {
	const first = "Reboot ASAP : reboot issued"
	var n Node
	n.adminState(&View{Known: true, Node: slurm.Node{Base: slurm.Idle, Reason: first}})
	timedOut := &View{Known: true, Node: slurm.Node{Base: slurm.Down, Flags: slurm.Drain, Reason: first + " : reboot timed out"}}
	if theirs := n.adminState(timedOut); theirs != nil {
		t.Errorf("it is taken for an administrator's %+v", *theirs)
	}
}

func TestUnexpectedRebootDoesNotMakeADrainAnAdministrators(t *testing.T) {
	for name, c := range map[string]struct {
		before slurm.Node
		want   string
	}{
		"our power-down has cancelled the reboot": {slurm.Node{Base: slurm.Down, Flags: slurm.Drain | slurm.RebootIssued, Reason: "Reboot ASAP : reboot issued"}, ""},
		"it is theirs all the same":               {slurm.Node{Base: slurm.Idle, Flags: slurm.Drain, Reason: "bad DIMM"}, "bad DIMM"},
	} {
		n := Node{fleet: &Fleet{journal: newJournal()}}
		n.observeAdmin(&View{Known: true, Node: c.before})
		n.dismiss(false)
		n.observeAdmin(&View{Known: true, Node: slurm.Node{Base: slurm.Down, Flags: slurm.Drain | slurm.PowerDownRequested, Reason: "Node unexpectedly rebooted"}})
		if got := n.Admin().Reason; got != c.want {
			t.Errorf("%s: the reason to restore is %q, want %q", name, got, c.want)
		}
	}
}

func TestSilenceAfterAWipedReasonLeavesADrainWhoseItWas(t *testing.T) {
	for reason, want := range map[string]string{slurm.OwnPrefix + "maintenance": "", "bad DIMM": "bad DIMM"} {
		n := Node{fleet: &Fleet{journal: newJournal()}}
		for _, shown := range []slurm.Node{
			{Base: slurm.Idle, Flags: slurm.Drain | slurm.PoweredDown, Reason: reason},
			{Base: slurm.Idle, Flags: slurm.Drain},
			{Base: slurm.Down, Flags: slurm.Drain | slurm.NotResponding, Reason: "Not responding"},
			{Base: slurm.Down, Flags: slurm.Drain | slurm.PoweredDown, Reason: "Not responding"},
		} {
			n.observeAdmin(&View{Known: true, Node: shown})
		}
		if got := n.Admin().Reason; got != want {
			t.Errorf("drained for %q: the administrator's reason is %q, want %q", reason, got, want)
		}
	}
}

func TestInvalidRegistrationThatWipesAReasonLiftsNothing(t *testing.T) {
	n := Node{fleet: &Fleet{journal: newJournal()}}
	n.observeAdmin(&View{Known: true, Node: slurm.Node{Base: slurm.Idle, Flags: slurm.Drain | slurm.PoweredDown, Reason: "bad DIMM"}})
	// They have changed their drain to DOWN.
	if n.observeAdmin(&View{Known: true, Node: slurm.Node{Base: slurm.Down, Flags: slurm.InvalidReg}}); !n.AdminHolds() {
		t.Error("the node is no longer taken as an administrator's")
	}
}
