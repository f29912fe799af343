// Package problem names the conditions that need attention, and keeps those that stand.
package problem

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Name is a problem's word in the status, the metrics and the manual.
type Name string

// The problems.
const (
	Credentials         Name = "credentials_rejected"
	Cloud               Name = "cloud_unreadable"
	CloudInPart         Name = "zone_unreadable"
	Template            Name = "template_unreadable"
	Throttled           Name = "throttled"
	Slurm               Name = "slurm_unreadable"
	UnreadableNodes     Name = "nodes_unreadable"
	Reservation         Name = "reservation_failed"
	NotAController      Name = "not_a_controller"
	SyncHalted          Name = "sync_halted"
	Reload              Name = "reload_failed"
	Inbox               Name = "inbox_file_rejected"
	StateLost           Name = "state_lost"
	StateUnwritable     Name = "state_unwritable"
	Relabel             Name = "relabel_failed"
	Addresses           Name = "reserve_ips_failed"
	LeftoverAddresses   Name = "leftover_addresses"
	Policies            Name = "policy_cleanup_failed"
	MIGs                Name = "instance_group_cleanup_failed"
	LeftoverMIGs        Name = "leftover_instance_groups"
	LeftoverVMs         Name = "leftover_vms"
	LeftoversUnreadable Name = "leftovers_unreadable"
	UnclaimedResources  Name = "unclaimed_resources"
	ChangePending       Name = "change_pending"
	Paused              Name = "paused"
	Dormant             Name = "dormant"
	Benched             Name = "benched"
	Rollout             Name = "rollout_halted"
	Resting             Name = "resting"
	Breaker             Name = "breaker_open"
	Shadow              Name = "shadow"
	TwoMasters          Name = "two_masters"
	Unusable            Name = "unusable"
	SetAside            Name = "set_aside"
	NotCalled           Name = "not_called"
	Stranded            Name = "stranded"
	NodesFailed         Name = "nodes_failed"
	LedgerLost          Name = "ledger_lost"
	LedgerUnwritable    Name = "ledger_unwritable"
	Unpriced            Name = "unpriced"
	BudgetNear          Name = "budget_near"
	BudgetSpent         Name = "budget_spent"
	SpendingLimit       Name = "spending_limit"
)

// Kind is what all problems of one name have in common.
type Kind struct {
	Advice   string
	Blocking bool           // the daemon cannot do its job
	Explains []fleet.Reason // failures that are only its symptoms
	HiddenBy []Name         // causes of which it is only a symptom
	lifetime time.Duration  // it ends if it has not been raised for this long
	ofHost   bool           // it outlasts standing by
}

func classes(all ...gce.Class) (reasons []fleet.Reason) {
	for _, class := range all {
		reasons = append(reasons, fleet.Reason(class))
	}
	return reasons
}

// RenewCredentials is the advice for a problem, and for the failures that it leads to.
const RenewCredentials = "renew compute.credentials_file or this VM's service account; no restart is needed"

// Kinds describes every problem. Those without advice are found, and worded, by package status.
func Kinds() map[Name]Kind {
	const (
		check     = `run "slurm-gcpd check"`
		eachSync  = "it is tried again at each sync"
		afterEdit = `; after an edit of cluster, project or region, "slurm-gcpd destroy --leftovers"`
	)
	cloud, limit := []Name{Credentials, Cloud}, []fleet.Reason{fleet.SpendingLimit}
	return map[Name]Kind{
		Credentials:         {Advice: RenewCredentials, Blocking: true, Explains: classes(gce.Credentials)},
		Cloud:               {Advice: check + "; requests wait, and nothing is deleted meanwhile", Blocking: true, Explains: append(classes(gce.Unavailable, gce.Denied), fleet.Timeout)},
		CloudInPart:         {Advice: "nothing in that zone is deleted or failed until it answers"},
		Template:            {Advice: check, Explains: classes(gce.NotFound), HiddenBy: cloud},
		Throttled:           {Advice: "creates wait their turn; raise the API quota if this lasts", Explains: classes(gce.RateLimit), lifetime: time.Minute},
		Slurm:               {Advice: `try "scontrol ping" as the daemon's user, and check slurm.conf and slurm.bin_dir in the config`, Blocking: true},
		UnreadableNodes:     {Advice: "those nodes are left alone; please report the line as a bug"},
		Reservation:         {Advice: "jobs may still be sent to a nodeset in back-off, or run into host maintenance", HiddenBy: []Name{Slurm}},
		NotAController:      {Advice: "set slurm.controller to this host's SlurmctldHost name", Blocking: true, ofHost: true},
		SyncHalted:          {Advice: `check that Slurm has its state and the config its project; "slurm-gcpd reset --sync" lets it go on now`},
		Reload:              {Advice: "the old config stays in use; fix the file and reload", ofHost: true},
		Inbox:               {Advice: "the sync serves its nodes from Slurm's state", lifetime: time.Hour},
		StateLost:           {Advice: "only history is lost; the rest is read from Slurm and the cloud", lifetime: time.Hour},
		StateUnwritable:     {Advice: "free space in daemon.state_dir; the daemon works from memory meanwhile"},
		LedgerLost:          {Advice: "reports lack what was spent until now, and so does monthly_budget after a restart; lower it by that much for this month", lifetime: time.Hour},
		LedgerUnwritable:    {Advice: "free space in daemon.state_dir; costs are kept in memory meanwhile", HiddenBy: []Name{StateUnwritable}},
		Unpriced:            {Advice: "with a spending limit, such VMs are not bought; " + check},
		BudgetNear:          {Advice: `once it is spent no VM is bought; "slurm-gcpd cost" says where it goes`},
		BudgetSpent:         {Advice: `running jobs go on; to buy more, raise cost.monthly_budget and run "slurm-gcpd apply"`, Explains: limit},
		SpendingLimit:       {Advice: `they go on when there is room; to make some, raise the limit in [cost] and run "slurm-gcpd apply"`, Explains: limit, HiddenBy: []Name{BudgetSpent}},
		Relabel:             {Advice: eachSync, lifetime: 5 * time.Minute},
		Policies:            {Advice: eachSync, HiddenBy: cloud, lifetime: 2 * time.Minute},
		MIGs:                {Advice: eachSync, HiddenBy: cloud, lifetime: 2 * time.Minute},
		Addresses:           {Advice: check, HiddenBy: cloud},
		LeftoverAddresses:   {Advice: `"slurm-gcpd destroy NAME" releases them` + afterEdit},
		LeftoverMIGs:        {Advice: `"slurm-gcpd destroy NAME" deletes them` + afterEdit},
		LeftoverVMs:         {Advice: `a node's VM goes when Slurm powers the node down; "slurm-gcpd destroy --leftovers" deletes them all, or restore the config`},
		LeftoversUnreadable: {Advice: "an earlier config has left something there; let the daemon read that project until it is gone", HiddenBy: cloud},
		UnclaimedResources:  {Advice: `if they are this cluster's, run "slurm-gcpd claim", with their identity if they have one; if not, give this cluster a name of its own`},
		ChangePending:       {Advice: `run "slurm-gcpd apply"`, Explains: []fleet.Reason{fleet.Redefined}},
		Shadow:              {Advice: "restart the daemon without --shadow when it is to take over", ofHost: true},
		TwoMasters:          {Advice: `to take over, run "systemctl disable --now slurmcmd.timer" and point Slurm's three hooks at slurm-gcpd; else stop this daemon`},

		Paused: {}, Dormant: {}, Benched: {}, Rollout: {}, Resting: {}, Breaker: {}, Unusable: {}, SetAside: {}, NotCalled: {}, Stranded: {}, NodesFailed: {},
		Name(fleet.Held): {}, Name(fleet.Protected): {}, Name(fleet.NameTaken): {}, Name(fleet.Duplicate): {}, Name(fleet.Unclaimed): {},
		Name(fleet.OtherCluster): {}, Name(fleet.Dropped): {}, Name(fleet.NotInConfig): {}, Name(fleet.NotInSlurm): {}, Name(fleet.Missing): {},
		Name(fleet.Unhealthy): {},
	}
}
