#!/bin/bash
# A startup script that makes a stock Debian VM join a Slurm cluster. The
# controller must run the same Slurm release, with enable_configless.
#
# It reads these metadata keys:
#   slurm-controller         the controller's name or address, and perhaps :PORT
#   slurm-munge-secret       the munge key's secret, as projects/P/secrets/NAME
#   slurm-preemption-signal  what jobs get when Google preempts the VM; default URG.
#                            A job that does not handle URG runs on, and is requeued
#                            with its node. USR1 or TERM would end it as FAILED.
set -euo pipefail

metadata_url=http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1
secrets_url=${SECRET_MANAGER_URL:-https://secretmanager.googleapis.com}/v1

fetch() { curl --silent --show-error --fail --connect-timeout 10 --retry 5 --retry-connrefused "$@"; }
metadata() { fetch --header 'Metadata-Flavor: Google' "$metadata_url/instance/$1"; }
# Both answers are small, and have the field once.
json_field() { tr -d '\n' | sed -nE "s/.*\"$1\": *\"([^\"]*)\".*/\1/p"; }

# At the first boot the image's own updaters may hold apt's locks, for which "update" does not wait.
apt_get() {
	for _ in {1..20}; do
		apt-get "$@" && return
		sleep 5
	done
	return 1
}

install_slurm() {
	[ ! -x /usr/sbin/slurmd ] || return 0 # a custom image, which boots faster
	export DEBIAN_FRONTEND=noninteractive
	apt_get update
	apt_get install --yes --no-install-recommends slurmd slurm-client munge
}

# The token and the key stay out of command lines and of this script's output,
# which goes to the serial console.
install_munge_key() {
	local secret token
	secret=$(metadata attributes/slurm-munge-secret)
	token=$(metadata service-accounts/default/token | json_field access_token)
	install -m 0600 -o munge -g munge /dev/null /etc/munge/munge.key.new
	echo "Authorization: Bearer $token" | fetch --header @- "$secrets_url/$secret/versions/latest:access" |
		json_field data | base64 --decode >/etc/munge/munge.key.new
	mv /etc/munge/munge.key.new /etc/munge/munge.key
	systemctl restart munge
}

# A Spot VM has 30 seconds from the notice. The daemon requeues its jobs afterwards.
watch_for_preemption() {
	local signal
	signal=$(metadata attributes/slurm-preemption-signal 2>/dev/null) || signal=URG
	cat >/usr/local/sbin/slurm-preemption-notice <<'END'
#!/bin/bash
url=$1 node=$2 signal=$3
# The wait returns at a change, so a notice that came earlier needs a plain read.
preempted() { [ "$(curl --silent --fail --header 'Metadata-Flavor: Google' "$url/instance/preempted$1")" = TRUE ]; }
until preempted '' || preempted '?wait_for_change=true&timeout_sec=60'; do sleep 1; done
echo "Preempted; sending $signal to the jobs on $node"
squeue --noheader --nodelist="$node" --states=running --format=%A | xargs --no-run-if-empty scancel --full --signal="$signal"
END
	chmod 755 /usr/local/sbin/slurm-preemption-notice
	systemctl stop slurm-preemption-notice 2>/dev/null || true # in case this is run again
	systemd-run --collect --unit=slurm-preemption-notice /usr/local/sbin/slurm-preemption-notice "$metadata_url" "$node" "$signal"
}

start_slurmd() {
	echo "SLURMD_OPTIONS=\"--conf-server $controller -N $node\"" >/etc/default/slurmd
	# Debian 12's unit wants a slurm.conf, and a configless node has none.
	mkdir -p /etc/systemd/system/slurmd.service.d
	printf '[Unit]\nConditionPathExists=\n[Service]\nRestart=on-failure\nRestartSec=5\n' >/etc/systemd/system/slurmd.service.d/configless.conf
	systemctl daemon-reload
	systemctl restart slurmd
}

trap 'echo "This VM cannot join Slurm: line $LINENO of its startup script failed." >&2' ERR
set -o errtrace
node=$(metadata name)
controller=$(metadata attributes/slurm-controller)
install_slurm
install_munge_key
# Mount shared file systems here: jobs arrive as soon as slurmd has registered.
watch_for_preemption
start_slurmd
echo "Started slurmd as $node"
