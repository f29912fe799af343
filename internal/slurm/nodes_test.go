package slurm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestNodes(t *testing.T) {
	for _, release := range releases() {
		table, err := answering(fixture(t, release, "nodes-o.txt")).Nodes(t.Context())
		must(t, err)
		same(t, len(table.Nodes), 21)
		same(t, table.Unreadable, nil)
		for name, want := range map[string]string{
			"asap":    "ALLOCATED+CLOUD+POWER_DOWN+DRAIN: POWER_DOWN_ASAP",
			"bootjob": "ALLOCATED+CLOUD+POWERING_UP+NOT_RESPONDING: ",
			"down":    `DOWN+CLOUD: VM preempted: zone="us-central1-a" State=IDLE`,
			"downoff": "DOWN+CLOUD+POWERED_DOWN: quota 'CPUS' exceeded; limit=24 [x@y] | #1",
			"drained": "IDLE+CLOUD+DRAIN: line one\nline two\ttab é back\\slash",
			"idle":    "IDLE+CLOUD: ",
			"invalid": "IDLE+CLOUD+DRAIN+INVALID_REG: gres/gpu count reported lower than configured (0 < 1)",
			"reboot":  "ALLOCATED+CLOUD+REBOOT_REQUESTED: reboot requested",
		} {
			same(t, table.Nodes[name].State()+": "+table.Nodes[name].Reason, want)
		}
		same(t, table.Nodes["off"], slurm.Node{
			Cores: 2, Name: "off", Base: slurm.Idle, Flags: slurm.Cloud | slurm.PoweredDown, Addr: "127.0.0.1",
			Partitions: []string{"p", "q"}, CPUs: 2, RealMemory: 1000,
		})
		same(t, table.Nodes["invalid"].Gres, "gpu:1")
		same(t, table.Nodes["idle"].BootTime.Year(), 2026)
	}
}

func nodeLine(name, os, tail string) string {
	return "NodeName=" + name + " CPUTot=2 Gres=(null) NodeAddr=10.0.0.1 OS=" + os + "  RealMemory=1 AllocMem=0 FreeMem=1 " +
		"Sockets=1 Boards=1 State=IDLE ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A BootTime=100 " +
		"SlurmdStartTime=None LastBusyTime=Unknown CfgTRES=cpu=2,mem=1M AllocTRES= CurrentWatts=0 AveWatts=0" + tail + "\n"
}

func TestFreeTextIsNoKey(t *testing.T) {
	const fake = " RealMemory=9 State=DOWN BootTime=5 NodeAddr=x Reason=fake"
	for _, test := range []struct{ os, tail, reason string }{
		{"Linux" + fake, "", ""},
		{"", " Comment=" + fake + " [root@1]", ""},
		{"Linux", " Extra=a\nState=DOWN", ""},
		{"Linux", " Reason=a" + fake + " [root@1]", "a" + fake},
		{"Linux", " Reason=a Comment=b [root@1] Comment=c [root@2]", "a Comment=b"},
		{"Linux", " Reason=a [root@1]        b State=DOWN        c Extra=d", "a\nb State=DOWN\nc"},
		{"Linux", " Reason=no stamp Comment=c", "no stamp"},
	} {
		table, err := answering(nodeLine("n", test.os, test.tail)).Nodes(t.Context())
		must(t, err)
		same(t, table, slurm.NodeTable{Nodes: map[string]slurm.Node{"n": {
			Name: "n", Base: slurm.Idle, Addr: "10.0.0.1", CPUs: 2, RealMemory: 1, BootTime: time.Unix(100, 0), Reason: test.reason,
		}}})
	}
}

func TestFactsFollowFreeText(t *testing.T) {
	for tail, want := range map[string]string{
		" Topology=t:a": "||t:a",
		" InstanceId=1 InstanceType=c2 ReservationName=r":         "|c2|",
		" Reason=a InstanceType=x Topology=y [root@1]":            "a InstanceType=x Topology=y||",
		" Reason=a [root@1]        b Topology=t:a":                "a\nb||t:a",
		" Comment=InstanceType=x y InstanceType=c2":               "|c2|",
		" Extra=a InstanceType=x\nb InstanceType=c2 Topology=t:a": "|c2|t:a",
	} {
		table, err := answering(nodeLine("n", "Linux", tail)).Nodes(t.Context())
		must(t, err)
		node := table.Nodes["n"]
		same(t, node.Reason+"|"+node.InstanceType+"|"+node.Topology, want)
	}
}

func TestUnreadableLinesStopNothing(t *testing.T) {
	twice := nodeLine("twice", "Linux", "")
	table, err := answering("noise\nNodeName=short CPUTot=2\n" + twice + twice + twice + nodeLine("good", "Linux", "")).Nodes(t.Context())
	must(t, err)
	same(t, table.Unreadable, []string{"noise", "short", "twice"})
	same(t, len(table.Nodes), 1)
}

func TestIncompleteAnswersAreErrors(t *testing.T) {
	line := nodeLine("n", "Linux", "")
	for _, test := range []struct {
		runner canned
		want   error
	}{
		{canned{outputs: []string{line + line[:40]}}, slurm.ErrCutOutput},
		{canned{outputs: []string{line}, err: failure("Unable to contact slurm controller")}, slurm.ErrUnreachable},
		{canned{outputs: []string{"No nodes in the system\n"}}, slurm.ErrNoNodes},
		{canned{}, slurm.ErrNoNodes},
	} {
		if table, err := slurm.New(&test.runner).Nodes(t.Context()); !errors.Is(err, test.want) || table.Nodes != nil {
			t.Errorf("got %v, %v; want %v", table, err, test.want)
		}
	}
}

func FuzzFreeText(f *testing.F) {
	f.Add("Linux 6.1 #1 SMP", "bad disk", "State=DOWN")
	f.Fuzz(func(t *testing.T, os, reason, comment string) {
		const maxUname = 3 * 65
		if len(os) > maxUname || strings.Contains(os+reason+comment, "\n") {
			t.Skip()
		}
		table, err := answering(nodeLine("n", os, " Reason="+reason+" [root@1] Comment="+comment)).Nodes(t.Context())
		must(t, err)
		node := table.Nodes["n"]
		same(t, fmt.Sprint(node.State(), node.Addr, node.RealMemory, node.BootTime.Unix()), "IDLE10.0.0.11 100")
		if !strings.Contains(reason, "@") {
			same(t, node.Reason, reason)
		}
	})
}

func BenchmarkNodes(b *testing.B) {
	var output strings.Builder
	for i := range 10000 {
		output.WriteString(nodeLine(fmt.Sprint("n", i), "Linux 6.1 #1 SMP", ""))
	}
	b.ReportAllocs()
	for b.Loop() {
		_, err := answering(output.String()).Nodes(b.Context())
		must(b, err)
	}
}
