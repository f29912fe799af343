package status

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

const readConsole = `read the VM's console with "sudo slurm-gcpd explain NODE"; `

// adviceFor says what a person can do about a failure, or nothing if there is no need.
func adviceFor(reason fleet.Reason) string {
	switch gce.Class(reason) {
	case gce.Stockout:
		return "wait for stock, or give the nodeset more zones, a fallback or a reservation"
	case gce.Queued:
		return "wait for flex-start capacity; a job of fewer nodes or a shorter time limit tends to get it sooner"
	case gce.Quota:
		return "ask Google for more of that quota, or lower max_nodes to fit it"
	case gce.Reservation:
		return `the reservation is full or does not match the VM; "slurm-gcpd check" compares them`
	case gce.IPExhausted:
		return "widen the subnet, or give the nodeset a fallback in another"
	case gce.AddressInUse:
		return "free the address, or change static_ips"
	case gce.Exists:
		return "delete what has the name; it is usually a disk that outlived its VM"
	case gce.RateLimit:
		return "raise the API quota, or ResumeTimeout"
	case gce.Unavailable:
		return "check this host's route to Compute Engine, and Google's status page"
	case gce.Internal, gce.Unknown:
		return "if it recurs, give Google's support the name of the operation"
	case gce.Credentials:
		return problem.RenewCredentials
	case gce.Denied:
		return `run "slurm-gcpd check", and grant the permission that is missing`
	case gce.Invalid, gce.NotFound:
		return `run "slurm-gcpd check", and fix the config or the template`
	}
	switch reason {
	case fleet.Unregistered:
		return readConsole + "check the startup script, the munge key and the firewall, or raise ResumeTimeout; keep_failed lets you log in to such a VM"
	case fleet.InvalidReg:
		return `compare "slurmd -C" on such a VM with its line in cloud.conf, and correct node_conf`
	case fleet.Timeout:
		return "raise ResumeTimeout if such VMs take this long to create"
	case fleet.Preempted:
		return `Spot VMs can be taken at any time; let the job checkpoint, or use provisioning = "standard"`
	case fleet.Stopped, fleet.Vanished:
		return "Google's audit log says who stopped or deleted the VM; a startup script can shut it down too"
	case fleet.DrainedBySlurm:
		return `fix the Prolog, the Epilog or whatever else Slurm's reason names; slurmd's log on such a VM says more`
	case fleet.Unfit, fleet.Unhealthy:
		return `if new VMs fail too, fix the image, the file server or the check; "sudo slurm-gcpd explain NODE" shows the evidence`
	case fleet.SlurmdDead:
		return `look for a lack of memory or a lost network; "slurm-gcpd hold" keeps such a VM for debugging`
	case fleet.NotInConfig, fleet.NotInSlurm:
		return `run "slurm-gcpd apply", which names any jobs that it waits for`
	case fleet.UnknownNode:
		return `make Slurm's nodes and the config's agree; "slurm-gcpd check" shows where they differ`
	case fleet.Expiring:
		return "give the job that is too long a shorter time limit, or the nodeset a longer flex_start.run_duration"
	case fleet.SpendingLimit:
		return `wait, or ask for fewer nodes; an administrator can raise the limit in [cost] and run "slurm-gcpd apply"`
	case fleet.SliceBroken:
		return `a slice needs all its hosts; "sinfo -R" shows which is out of use`
	case fleet.NameTaken:
		return "rename or delete the other VM"
	case fleet.Held:
		return `"slurm-gcpd release" lets the VM go`
	case fleet.Protected:
		return "remove the VM's deletion protection"
	case fleet.Unclaimed, fleet.Dropped:
		return `if they are this cluster's, "slurm-gcpd destroy" deletes them`
	}
	return ""
}
