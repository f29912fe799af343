#!/bin/bash
# Runs where OpenTofu does, and has the controller take a change or delete its VMs.
#
#   remote.sh apply|destroy
#
# The module sets PROJECT, ZONE, CONTROLLER, CLUSTER, ACCOUNTS, REVISION and, for a larger /home, GROW_TO.
set -euo pipefail
here=$(dirname "$0")

fail() {
	echo "$*" >&2
	exit 1
}

over_ssh() { gcloud compute ssh "$CONTROLLER" --project="$PROJECT" --zone="$ZONE" --tunnel-through-iap --quiet --command="$1"; }
on_controller() { cat "$here/../../node/google.sh" "$here/controller.sh" | over_ssh "sudo bash -s -- $*"; }

# A new VM, and a new grant, take some minutes to work.
reach_controller() {
	local said
	gcloud compute instances start "$CONTROLLER" --project="$PROJECT" --zone="$ZONE" --quiet || return
	for _ in {1..30}; do
		said=$(over_ssh 'sudo -n true' 2>&1 </dev/null) && return
		sleep 10
	done
	echo "$said" >&2
	return 1
}

# By their account, since another cluster may have this one's name.
vms_left() {
	local account
	for account in $ACCOUNTS; do
		gcloud compute instances list --project="$PROJECT" --format='value(name)' --verbosity=error \
			--filter="labels.slurm_cluster_name=$CLUSTER AND serviceAccounts.email=$account" || return
	done
}

command -v gcloud >/dev/null || fail "gcloud is missing. Install it, run \"gcloud auth login\", and try again."
case ${1:-} in
apply)
	reach_controller || fail "$CONTROLLER cannot be reached. gcloud must be logged in as an owner of $PROJECT. Then apply again."
	[ -z "${GROW_TO:-}" ] || gcloud compute disks resize "$CLUSTER-home" --size="$GROW_TO" --project="$PROJECT" --zone="$ZONE" --quiet
	on_controller apply "$REVISION"
	;;
destroy)
	if reach_controller; then
		on_controller destroy || fail "The login VM is gone and the daemon is off; the controller and its disks stay. Fix what is said above and destroy again, or go back with \"tofu apply\"."
	fi
	left=$(vms_left)
	[ -z "$left" ] || fail "These VMs are left: ${left//$'\n'/ }. Delete them, or fix the controller with \"tofu apply\"; then destroy again."
	;;
*) fail "usage: remote.sh apply|destroy" ;;
esac
