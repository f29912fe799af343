#!/bin/bash
# A startup script that makes a stock Debian VM join a Slurm cluster. docs/nodes.md lists the metadata that it reads.
# It is generated from the files in node/. After an edit of those, run: make examples/startup-script.sh
set -euo pipefail

install -D -m 0755 /dev/stdin /usr/local/libexec/slurm-gcpd/join <<'END_OF_FILE'
#!/bin/bash
# Makes this VM a node of a Slurm cluster, or a login VM. It runs at every boot.
set -Eeuo pipefail
here=${0%/*}
. "$here/google.sh"
. "$here/slurm.sh"

# Until it has the munge key, a VM can say this only on its console.
give_up() {
	trap - ERR
	echo "This VM cannot join Slurm: $1" >&2
	[ ! -e "$node_dir/settings" ] || report_unfit "$(metadata id)" "$1" || true
	exit 1
}
trap '((BASH_SUBSHELL)) || give_up "its startup script has failed in ${FUNCNAME[0]:-main}"' ERR

read_metadata() {
	node=$(metadata name)
	role=$(attribute slurm-role node)
	controller=$(attribute slurm-controller)
	secret=$(attribute slurm-munge-secret)
	share=$(attribute slurm-munge-share)
	fstab=$(attribute slurm-mounts)
	open=$(attribute slurm-metadata-for-jobs false)
	checks=$(attribute slurm-health-checks 'mounts disk gpus')
	signal=$(attribute slurm-preemption-signal URG)
	mapfile -t mounts < <(awk 'NF && $1 !~ /^#/ { sub("/+$", "", $2); print $2 }' <<<"$fstab")
	open=${open,,} checks=${checks//,/ } checks=${checks/#none/} signal=${signal#SIG}

	[[ $role =~ ^(node|login)$ ]] || give_up "slurm-role must be node or login"
	[[ $role = login || $controller =~ ^[][[:alnum:].:-]+$ ]] || give_up "slurm-controller must be the controller's name or address"
	[ -n "$secret$share" ] || give_up "set slurm-munge-share or slurm-munge-secret in its metadata"
	[[ $open =~ ^(true|false)$ ]] || give_up "slurm-metadata-for-jobs must be true or false"
	[[ $open = false || -z $secret ]] || give_up "jobs with metadata could read slurm-munge-secret; use slurm-munge-share, and an account that can read no key"
	[[ $checks =~ ^(\ |mounts|disk|gpus)*$ ]] || give_up "slurm-health-checks must be none, or some of: mounts disk gpus"
	kill -l "$signal" >/dev/null || give_up "slurm-preemption-signal must name a signal, such as USR1"
	awk 'NF && $1 !~ /^#/ && (NF < 3 || $2 !~ /^\//) { exit 1 }' <<<"$fstab" || give_up "each line of slurm-mounts must be: SOURCE PATH TYPE OPTIONS"
}

install_programs() {
	local wanted=(munged:munge scontrol:slurm-client)
	[ "$role" = login ] || wanted+=(slurmd:slurmd)
	$open || wanted+=(nft:nftables)
	# OS Login looks names up from inside a user's own process. nscd does that for them, as root.
	$open || ! grep -q oslogin /etc/nsswitch.conf || wanted+=(nscd:nscd)
	[[ -z $share && $fstab != *nfs* ]] || wanted+=(mount.nfs:nfs-common)
	install_missing "${wanted[@]}"
}

guard_metadata() {
	if $open; then
		systemctl disable --now slurm-gcpd-guard
	else
		systemctl enable slurm-gcpd-guard
		systemctl reload-or-restart slurm-gcpd-guard
		! command -v nscd >/dev/null || systemctl start nscd
	fi
}

# Only root can use the low port that the share asks for. The controller may still be setting itself up.
fetch_munge_key() {
	local dir=$node_dir/munge
	install -d -m 0700 "$dir" "$dir/share"
	if [ -n "$share" ]; then
		keep_trying 1200 timeout 30 mount -t nfs -o ro,soft,retry=0 "$share" "$dir/share"
		cp "$dir/share/munge.key" "$dir/key"
		umount "$dir/share"
	else
		fetch_as_vm "${SECRET_MANAGER_URL:-https://secretmanager.googleapis.com}/v1/$secret/versions/latest:access" | json_field data | base64 --decode >"$dir/key"
	fi
	install_munge_key "$dir/key"
	rm "$dir/key"
}

# What Slurm expects, or what the machine shows if that is more.
count_gpus() {
	local device found=0 defined
	for device in /sys/bus/pci/devices/*; do
		! grep -qsx 0x10de "$device/vendor" || ! grep -qs ^0x03 "$device/class" || found=$((found + 1))
	done
	defined=$(scontrol show node "$node" | sed -nE 's/^ *Gres=gpu:([0-9]+)(\(.*)?$/\1/p') || defined=0
	echo $((defined > found ? defined : found))
}

write_settings() {
	export SLURM_CONF_SERVER=$controller
	gpus=$(count_gpus)
	{
		printf 'export PATH=%q SLURM_CONF_SERVER=%q GCE_METADATA_HOST=%q\n' "$PATH" "$controller" "${GCE_METADATA_HOST:-}"
		printf 'node=%q checks=%q gpus=%q signal=%q time_to_save=100 console=/dev/console\n' "$node" "$checks" "$gpus" "$signal"
		echo "mounts=(${mounts[*]@Q})"
	} >"$node_dir/settings"
}

mount_shared_files() {
	local path
	set_mounts <<<"$fstab"
	for path in "${mounts[@]}"; do
		keep_trying 60 mount_point "$path" || give_up "$path cannot be mounted"
	done
}

run_setup_script() {
	(umask 077 && attribute slurm-setup-script >"$node_dir/setup")
	[ -s "$node_dir/setup" ] || return 0
	chmod u+x "$node_dir/setup"
	"$node_dir/setup" || give_up "its setup script has failed"
}

start_slurmd() {
	local faults
	faults=$("$here/health-check" --report) || give_up "$faults"
	echo "SLURMD_OPTIONS=\"--conf-server $controller -N $node\"" >/etc/default/slurmd
	touch "$node_dir/ready"
	systemctl restart slurmd slurm-gcpd-preemption slurm-gcpd-health.timer
	forget_unfit || true
}

mkdir -p "$node_dir"
systemctl daemon-reload
read_metadata
install_programs
guard_metadata
fetch_munge_key
[ "$role" = login ] || write_settings
mount_shared_files
run_setup_script
[ "$role" = login ] || start_slurmd
echo "$node has joined Slurm"
END_OF_FILE

install -D -m 0755 /dev/stdin /usr/local/libexec/slurm-gcpd/guard <<'END_OF_FILE'
#!/bin/bash
# Keeps ordinary users from the metadata server, where any process could get the VM's token.
#
#   guard start|stop|print
#
# /etc/default/slurm-gcpd-guard may set ADDRESSES, and USERS: local names or ids that are let through beside the daemon.
set -euo pipefail

table='inet slurm-gcpd-guard'
ADDRESSES='169.254.169.254 fd20:ce::254'
USERS=
daemon=$(systemctl show --property=User --value slurm-gcpd.service 2>/dev/null) || daemon=
[ ! -e /etc/default/slurm-gcpd-guard ] || . /etc/default/slurm-gcpd-guard

# In one transaction with what follows, so that there is no gap.
clear_table() { printf 'add table %s\ndelete table %s\n' "$table" "$table"; }

rules() {
	local user id address family
	clear_table
	echo "add table $table"
	echo "add chain $table output { type filter hook output priority 0; }"
	for user in $daemon $USERS; do
		id=$user
		if [[ $id =~ ^[0-9]+$ ]] || id=$(getent --service=files passwd "$user" | cut -d: -f3); then
			echo "add rule $table output meta skuid $id accept"
		else
			echo "guard: $user is not in /etc/passwd, and so gets through only if USERS has its number" >&2
		fi
	done
	# Port 53 is the VM's DNS. A dropped connection would cost OS Login five seconds for each name.
	for address in $ADDRESSES; do
		[[ $address == *:* ]] && family=ip6 || family=ip
		echo "add rule $table output $family daddr $address meta skuid >= 1000 tcp dport != 53 reject with tcp reset"
	done
}

case ${1:-} in
start) rules | nft --file - ;;
stop) clear_table | nft --file - ;;
print) rules ;;
*) echo "usage: guard start|stop|print" >&2 && exit 2 ;;
esac
END_OF_FILE

install -D -m 0755 /dev/stdin /usr/local/libexec/slurm-gcpd/health-check <<'END_OF_FILE'
#!/bin/bash
# Drains this node if its VM is bad, and lifts that drain if the fault passes. It suits Slurm's HealthCheckProgram.
#
#   health-check            as Slurm runs it
#   health-check --timer    the same, unless Slurm has lately run it
#   health-check --report   only prints the faults, and fails if there is one
set -uo pipefail
. "${0%/*}/slurm.sh"
declare checks gpus console
declare -a mounts
load_settings

least_free_mib=256
# These need a reset of the GPU or worse. A job's own bug raises others, such as 13, 31 and 43.
fatal_xids='48|62|64|74|79|95|119|120|140|143'

# Slurm gives the whole check a minute, and a lost file server or GPU can hang a program for ever.
briefly() { timeout --signal=KILL 20 "$@"; }

# Each check prints a line for each fault. What cannot be checked is one.

check_mounts() {
	local path
	for path in "${mounts[@]}"; do
		if ! findmnt --mountpoint "$path" --nocanonicalize >/dev/null; then
			echo "$path is not mounted"
		elif ! briefly stat --file-system "$path" >/dev/null; then
			echo "$path does not answer"
		fi &
	done
	wait
}

check_disk() {
	local path free
	for path in / /tmp /var; do
		if ! free=$(briefly df --block-size=1M --output=avail "$path" | tail -n 1); then
			echo "df cannot read $path"
		elif ((free < least_free_mib)); then
			echo "$path has only $((free)) MiB free"
		fi
	done
}

check_gpus() {
	local rows log index errors
	((gpus > 0)) || return 0
	if ! command -v nvidia-smi >/dev/null; then
		echo "nvidia-smi is missing, so the GPUs cannot be checked"
	elif ! rows=$(briefly nvidia-smi --query-gpu=index,ecc.errors.uncorrected.volatile.total --format=csv,noheader,nounits 2>&1); then
		echo "nvidia-smi has failed: ${rows%%$'\n'*}"
	elif (($(grep -c '^[0-9]*,' <<<"$rows") < gpus)); then
		echo "only $(grep -c '^[0-9]*,' <<<"$rows") of $gpus GPUs answer"
	else
		while IFS=', ' read -r index errors; do
			case $errors in
			0 | '[N/A]' | '[Not Supported]') ;;
			*[!0-9]*) echo "GPU $index says $errors" ;;
			*) echo "GPU $index has $errors uncorrected ECC errors" ;;
			esac
		done < <(grep '^[0-9]*,' <<<"$rows")
	fi
	if log=$(briefly journalctl --dmesg --output=cat --no-pager); then
		sed -nE "s/^NVRM: Xid \(([^)]*)\): ($fatal_xids),.*/GPU \1 has had XID \2/p" <<<"$log" | sort -u
	else
		echo "journalctl cannot read the kernel's log, so XIDs cannot be checked"
	fi
}

find_faults() {
	local check
	for check in $checks; do
		"check_$check"
	done
}

# The daemon keeps the end of the console when it deletes the VM.
show_evidence() {
	echo "slurm-gcpd health check: $faults"
	timeout --signal=KILL 5 df --local --human-readable / /tmp
	timeout --signal=KILL 5 journalctl --dmesg --priority=warning --lines=12 --output=cat --no-pager
}

case ${1:-} in
--timer) [ -z "$(find "$node_dir" -name run-by-slurm -mmin -3)" ] || exit 0 ;;
'') [ -z "${SLURMD_NODENAME:-}" ] || touch "$node_dir/run-by-slurm" ;;
--report) ;;
*) echo "usage: health-check [--timer|--report]" >&2 && exit 2 ;;
esac

faults=$(find_faults | paste --serial --delimiters=';' | sed 's/;/; /g')
[ -z "$faults" ] || show_evidence >>"$console" 2>&1
if [ "${1:-}" = --report ]; then
	echo "${faults:-healthy}"
elif [ -n "$faults" ]; then
	echo "$faults"
	touch "$node_dir/unhealthy"
	drain unhealthy "$faults"
elif [ -e "$node_dir/unhealthy" ]; then # so a sound node never calls slurmctld
	undrain unhealthy && rm "$node_dir/unhealthy"
fi
[ -z "$faults" ]
END_OF_FILE

install -D -m 0755 /dev/stdin /usr/local/libexec/slurm-gcpd/preemption-watch <<'END_OF_FILE'
#!/bin/bash
# Waits for Google's notice that it takes this Spot VM back. Then it drains the node, signals the
# jobs, and requeues the batch jobs that the signal makes fail or that still run near the end.
set -uo pipefail
. "${0%/*}/google.sh"
. "${0%/*}/slurm.sh"
declare signal time_to_save
load_settings

# A VM without the two minutes gets its notice as it begins to shut down, and at most 30 seconds more.
time_in_a_shutdown=15
stopping=false
trap 'stopping=true' TERM

# The ETag keeps a change between two requests from being missed. Only "wait" lets the trap in.
await_notice() {
	local etag=0 reply=$node_dir/preempted
	until $stopping; do
		curl --silent --fail --include --max-time 330 --header 'Metadata-Flavor: Google' \
			"$metadata_url/preempted?wait_for_change=true&timeout_sec=300&last_etag=$etag" >"$reply" &
		wait $! && [ "$(tail -n 1 "$reply")" = TRUE ] && return
		etag=$(sed -nE 's/^etag: *([[:alnum:]]+).*/\1/Ip' "$reply")
		etag=${etag:-0}
		$stopping || sleep 1
	done
	[ "$(timeout 3 curl --silent --header 'Metadata-Flavor: Google' "$metadata_url/preempted")" = TRUE ]
}

# send_signal ID BATCH. With --full, a job that has no batch script gets nothing.
send_signal() {
	local whom=()
	[ "$2" = 0 ] || whom=(--full)
	echo "Sending $signal to job $1"
	scancel "${whom[@]}" --signal="$signal" "$1" && signalled[$1]=1
}

requeue() { echo "Requeuing job $1" && scontrol requeue "$1" && requeued[$1]=1; }

# Slurm holds a requeued job for two minutes from when its processes have ended. These can skip that.
lift_holds() {
	local id
	for id in "${!requeued[@]}"; do
		case $(squeue --noheader --jobs="$id" --format=%T) in
		*COMPLETING*) continue ;;
		PENDING*) scontrol update jobid="$id" starttime=now ;;
		esac
		unset "requeued[$id]"
	done
	[ ${#requeued[@]} = 0 ]
}

# tend_jobs succeeds once no job is left to tend. A job that has been requeued is no longer
# listed for this node, so its next run is left alone even if it spanned several preempted VMs.
tend_jobs() {
	local jobs id job_state batch requeueable left=0
	jobs=$(squeue --noheader --all --states=all --nodelist="$node" --Format='JobArrayID:|,State:|,BatchFlag:|,Requeue:|') || return
	while IFS='| ' read -r id job_state batch requeueable; do
		id=${id%+*} # a heterogeneous job goes as one
		case $job_state in
		RUNNING | SUSPENDED | CONFIGURING)
			left=1
			if [ "$job_state" = RUNNING ] && [ -z "${signalled[$id]:-}" ]; then
				send_signal "$id" "$batch"
			elif ((SECONDS >= deadline)) && [ "$batch$requeueable" = 11 ]; then
				requeue "$id"
			fi
			;;
		COMPLETING) left=1 ;;
		FAILED) [ "${signalled[$id]:-}$batch$requeueable" != 111 ] || requeue "$id" || left=1 ;;
		esac
	done <<<"$jobs"
	lift_holds && return $left
}

await_notice || exit 0
echo "Compute Engine is taking this VM back"
declare -A signalled=() requeued=()
SECONDS=0 deadline=$time_to_save drained=false
while :; do
	! $stopping || deadline=$((deadline < time_in_a_shutdown ? deadline : time_in_a_shutdown))
	$drained || ! drain preempted "Compute Engine has given notice" || drained=true
	tend_jobs && { $drained || $stopping; } && exit
	sleep $((SECONDS < deadline && deadline - SECONDS < 5 ? deadline - SECONDS : 5)) &
	wait $!
done
END_OF_FILE

install -D -m 0644 /dev/stdin /usr/local/libexec/slurm-gcpd/google.sh <<'END_OF_FILE'
# What a startup script needs of Google and of Debian.

metadata_url=http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance

fetch() { curl --silent --show-error --fail --connect-timeout 10 --retry 5 --retry-connrefused "$@"; }
metadata() { fetch --header 'Metadata-Flavor: Google' "$metadata_url/$1"; }

# attribute KEY [DEFAULT] looks in the list first, so that a failed read is never taken for an unset key.
attribute() {
	local keys
	keys=$(metadata attributes/) || return
	if grep -Fxq "$1" <<<"$keys"; then metadata "attributes/$1"; else printf %s "${2:-}"; fi
}

# json_field NAME is for small answers that have the field once.
json_field() { tr -d '\n' | sed -nE "s/.*\"$1\": *\"([^\"]*)\".*/\1/p"; }

# fetch_as_vm URL keeps the token out of command lines, and out of the output, which goes to the serial console.
fetch_as_vm() {
	local token
	token=$(metadata service-accounts/default/token | json_field access_token) || return
	echo "Authorization: Bearer $token" | fetch --header @- "$@"
}

# keep_trying SECONDS COMMAND...
keep_trying() {
	local end=$((SECONDS + $1))
	shift
	until "$@"; do
		[ $SECONDS -lt $end ] || return 1
		sleep 5
	done
}

# At the first boot the image's own updaters may hold apt's locks, for which "update" does not wait.
apt_get() { DEBIAN_FRONTEND=noninteractive keep_trying 180 apt-get "$@"; }

# install_missing PROGRAM:PACKAGE... does nothing on an image that has them all.
install_missing() {
	local pair packages=()
	for pair; do
		command -v "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
	done
	[ ${#packages[@]} -gt 0 ] || return 0
	if ! command -v apt-get >/dev/null; then
		echo "This image lacks what Debian calls ${packages[*]}. Put that into the image." >&2
		return 1
	fi
	apt_get update
	apt_get install --yes --no-install-recommends "${packages[@]}"
}

# install_munge_key FILE
install_munge_key() {
	if ! cmp --silent "$1" /etc/munge/munge.key; then
		install -m 0600 -o munge -g munge "$1" /etc/munge/munge.key
		systemctl restart munge
	fi
	systemctl start munge
}

# set_mounts replaces our lines of /etc/fstab with those on stdin: SOURCE PATH TYPE OPTIONS.
set_mounts() {
	{
		sed '/,x-slurm-gcpd /d' /etc/fstab
		awk 'NF && $1 !~ /^#/ { print $1, $2, $3, ($4 ? $4 : "defaults") ",x-slurm-gcpd", 0, 0 }'
	} >/etc/fstab.new
	mv /etc/fstab.new /etc/fstab
	systemctl daemon-reload
}

mount_point() { mkdir -p "$1" && { mountpoint --quiet "$1" || timeout 60 mount "$1"; }; }
END_OF_FILE

install -D -m 0644 /dev/stdin /usr/local/libexec/slurm-gcpd/slurm.sh <<'END_OF_FILE'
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
END_OF_FILE

install -D -m 0644 /dev/stdin /etc/systemd/system/slurm-gcpd-guard.service <<'END_OF_FILE'
[Unit]
Description=Keep ordinary users from the metadata server
# It starts before anybody can log in or run a job, and stays through a shutdown.
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target systemd-user-sessions.service ssh.service sshd.service slurmd.service
# That service flushes every table.
After=local-fs.target nftables.service
PartOf=nftables.service
ReloadPropagatedFrom=nftables.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/libexec/slurm-gcpd/guard start
ExecReload=/usr/local/libexec/slurm-gcpd/guard start
ExecStop=/usr/local/libexec/slurm-gcpd/guard stop

[Install]
WantedBy=multi-user.target nftables.service
END_OF_FILE

install -D -m 0644 /dev/stdin /etc/systemd/system/slurm-gcpd-health.service <<'END_OF_FILE'
[Unit]
Description=Check this node's health

[Service]
Type=oneshot
ExecStart=/usr/local/libexec/slurm-gcpd/health-check --timer
TimeoutStartSec=2min
END_OF_FILE

install -D -m 0644 /dev/stdin /etc/systemd/system/slurm-gcpd-preemption.service <<'END_OF_FILE'
[Unit]
Description=Give jobs time to save their work when this Spot VM is preempted
# In a shutdown, all of these outlast it. The jobs are in the scope, whose name depends on how Slurm was built.
After=network-online.target remote-fs.target munge.service slurmd.service slurmstepd.scope %l_slurmstepd.scope

[Service]
ExecStart=/usr/local/libexec/slurm-gcpd/preemption-watch
Restart=on-failure
RestartSec=2
KillMode=mixed
TimeoutStopSec=25
END_OF_FILE

install -D -m 0644 /dev/stdin /etc/systemd/system/slurm-gcpd-health.timer <<'END_OF_FILE'
# Slurm has one HealthCheckProgram for all nodes. Where that is the site's own, or none, this runs ours.
[Unit]
Description=Check this node's health every minute

[Timer]
OnActiveSec=1min
OnUnitInactiveSec=1min
AccuracySec=1s
END_OF_FILE

install -D -m 0644 /dev/stdin /etc/systemd/system/slurmd.service.d/slurm-gcpd.conf <<'END_OF_FILE'
# slurmd waits for "join" at every boot, so that a VM cannot register before its mounts are there.
# Debian's unit wants a slurm.conf instead, and a configless node has none.
[Unit]
ConditionPathExists=
ConditionPathExists=/run/slurm-gcpd-node/ready

[Service]
Restart=on-failure
RestartSec=5
END_OF_FILE

exec /usr/local/libexec/slurm-gcpd/join
