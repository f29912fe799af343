package fleet

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Reason names why something is done. A gce.Class is one too.
type Reason = store.Reason

// The reasons, which docs/reasons.md explains.
const (
	OK Reason = "ok" // a result in the metrics

	Resume     Reason = "resume"
	Suspend    Reason = "suspend"
	ResumeFail Reason = "resume_fail"

	Address      Reason = "address"
	Stranded     Reason = "stranded"
	AdminState   Reason = "admin_state"
	Withdrawn    Reason = "withdrawn"
	Timeout      Reason = "timeout"
	UnknownNode  Reason = "unknown_node"
	NameTaken    Reason = "name_taken"
	Held         Reason = "held"
	KeepFailed   Reason = "keep_failed"
	Protected    Reason = "protected"
	Adopted      Reason = "adopted"
	FreshBoot    Reason = "fresh_boot"
	Rollback     Reason = "rollback"
	Unregistered Reason = "unregistered"

	Unlisted          Reason = "unlisted"
	OtherCluster      Reason = "other_cluster"
	Unclaimed         Reason = "unclaimed"
	NotInSlurm        Reason = "not_in_slurm"
	NotInConfig       Reason = "not_in_config"
	NodeRemoved       Reason = "node_removed"
	Duplicate         Reason = "duplicate"
	Orphan            Reason = "orphan"
	ReturnToPool      Reason = "return_to_pool"
	MinNodes          Reason = "min_nodes"
	SpareNodes        Reason = "spare_nodes"
	Idle              Reason = "idle"
	UnfinishedFailure Reason = "unfinished_failure"
	MissedResume      Reason = "missed_resume"
	Preempted         Reason = "preempted"
	Vanished          Reason = "vanished"
	Stopped           Reason = "stopped"
	HostError         Reason = "host_error"
	InvalidReg        Reason = "invalid_registration"
	DrainedBySlurm    Reason = "drained_by_slurm"
	Unfit             Reason = "unfit"
	Unhealthy         Reason = "unhealthy"
	SlurmdDead        Reason = "slurmd_dead"
	StuckOn           Reason = "stuck_on"
	Registered        Reason = "registered"
	Trial             Reason = "trial"

	Paused        Reason = "paused"
	SpendingLimit Reason = "spending_limit"
	Redefined     Reason = "redefined"

	Stale      Reason = "stale"
	Labels     Reason = "labels"
	JobLabels  Reason = "job_labels"
	Missing    Reason = "missing"
	Dropped    Reason = "dropped"
	Placement  Reason = "placement"
	ReserveIPs Reason = "reserve_ips"

	SliceUp       Reason = "slice_up"
	SliceIdle     Reason = "slice_idle"
	SliceBroken   Reason = "slice_broken"
	Expiring      Reason = "expiring"
	Maintenance   Reason = "maintenance"
	Faulty        Reason = "faulty"
	InstanceGroup Reason = "instance_group"
)

// NotRegistered is the detail of a boot that has run into ResumeTimeout.
const NotRegistered = "the VM was created, but its slurmd did not register within ResumeTimeout"

// SlurmReason is the text that we leave in Slurm.
func SlurmReason(reason Reason, detail string) string {
	// Google's code can be the same word as our class.
	lead := string(reason) + ": "
	return slurm.CleanText(slurm.OwnPrefix + lead + strings.TrimPrefix(detail, lead))
}

// InWords says why a node has failed, for somebody who does not know the reasons, and then names the reason.
func InWords(reason Reason) string {
	words := map[Reason]string{
		Reason(gce.Stockout):    "Compute Engine had no capacity",
		Reason(gce.Quota):       "a Compute Engine quota was used up",
		Reason(gce.Reservation): "the Compute Engine reservation was full or unusable",
		Reason(gce.IPExhausted): "the subnetwork had no address left",
		Reason(gce.Queued):      "the wait in the flex-start queue ran out",
		Reason(gce.Invalid):     "Compute Engine refused the settings of a VM",
		Reason(gce.Denied):      "Compute Engine denied a permission",
		Timeout:                 "a VM took too long to create",
		Unregistered:            "a VM ran but did not join Slurm",
		Unfit:                   "a new VM failed its health check",
		InvalidReg:              "a VM was smaller than its node in Slurm",
		Preempted:               "Compute Engine took back a Spot VM",
		HostError:               "a VM's host failed",
		Stopped:                 "a VM was stopped",
		Vanished:                "a VM was deleted",
		SlurmdDead:              "slurmd stopped answering",
		DrainedBySlurm:          "Slurm drained a node",
		Unhealthy:               "a health check drained a node",
		Paused:                  "the nodeset was paused",
		SpendingLimit:           "a spending limit left no room",
		Expiring:                "the VMs would end before one of the jobs on them",
		SliceBroken:             "the TPU slice lacked a host",
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(words[reason], "a node could not have its VM"), reason)
}

// ReasonFor names a hook's request.
func ReasonFor(kind inbox.Kind) Reason {
	switch kind {
	case inbox.Resume:
		return Resume
	case inbox.ResumeFail:
		return ResumeFail
	}
	return Suspend
}

// ReasonOfWork names work on a host.
func ReasonOfWork(work store.Work) Reason {
	if work.Fault != nil {
		return Faulty
	}
	return Maintenance
}
