# shellcheck shell=bash
# What a node says of itself in Slurm. The daemon knows these reasons by their first words.

# Only a VM that has joined in this boot has this directory, and no other machine is ever drained.
node_dir=${SLURM_GCPD_NODE_DIR:-/run/slurm-gcpd-node}

# load_settings sets what "join" has found out.
load_settings() {
	[ -e "$node_dir/settings" ] || exit 0
	# shellcheck source=/dev/null
	. "$node_dir/settings"
}

# read_node sets state, as in +IDLE+CLOUD+, reason and comment.
read_node() {
	local shown
	shown=$(scontrol show node "${node:?}") || return
	state=+$(sed -nE 's/^ *State=([^ ]*).*/\1/p' <<<"$shown" | tr -d '*')+
	reason=$(sed -n 's/^ *Reason=//p' <<<"$shown")
	comment=$(sed -n 's/^ *Comment=//p' <<<"$shown")
}

# is FLAG... reports whether the state has one of them.
is() {
	local flag
	for flag; do
		[[ $state != *+$flag+* ]] || return 0
	done
	return 1
}

as_reason() { printf 'slurm-gcpd: %s' "$1" | tr -c ' -~' ' ' | tr -d "\"\\\\" | cut -c1-200; }

# drain WORD TEXT fails unless the node is then drained. Somebody else's reason stays, and so does
# a node that is booting: Slurm would end the job that waits for it.
drain() {
	read_node && is CLOUD || return
	is DRAIN && return
	! is DOWN FAIL POWERING_UP POWERING_DOWN POWERED_DOWN REBOOT_REQUESTED REBOOT_ISSUED || return
	scontrol update nodename="$node" state=drain reason="$(as_reason "$1: $2")"
}

# undrain WORD lifts only a drain with that word. Slurm 24.11 keeps the reason until the next job.
undrain() {
	read_node || return
	if [[ $reason == "slurm-gcpd: $1: "* ]] && is DRAIN && ! is DOWN POWERING_DOWN POWERED_DOWN; then
		scontrol update nodename="$node" state=undrain
	fi
}

# report_unfit ID TEXT has the daemon fail a booting node at once, and tell its job why. Slurm keeps no
# reason for a node in service, so this is its Comment, unless the site has put its own there.
report_unfit() {
	if read_node && is POWERING_UP && [[ -z $comment || $comment == 'slurm-gcpd: '* ]]; then
		scontrol update nodename="$node" comment="$(as_reason "unfit: VM $1: $2") [/slurm-gcpd]"
	fi
}

# forget_unfit takes away what an earlier VM has reported.
forget_unfit() { ! read_node || [[ $comment != 'slurm-gcpd: '* ]] || scontrol update nodename="$node" comment=; }
