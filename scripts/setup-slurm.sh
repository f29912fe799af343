#!/bin/sh
# Installs what the real-Slurm tests need, if it is missing and we may.
# Otherwise it prints how, and succeeds: those tests then skip.
set -eu

packages="slurmctld slurmd slurm-client munge iproute2"
PATH=$PATH:/usr/sbin:/sbin

missing=
for program in slurmctld slurmd scontrol munged ip; do
	command -v "$program" >/dev/null || missing=yes
done
[ -n "$missing" ] || exit 0

advise() {
	echo "The real-Slurm tests need: sudo apt-get install --no-install-recommends $packages" >&2
	exit 0
}

command -v apt-get >/dev/null || advise
if [ "$(id -u)" != 0 ]; then
	sudo -n true 2>/dev/null || advise
	exec sudo -n sh "$0"
fi

# Debian starts a service when it is installed, unless this file forbids it.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
	trap 'rm -f "$policy"' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' >"$policy"
	chmod 755 "$policy"
fi

export DEBIAN_FRONTEND=noninteractive
# One broken source fails the update; the install says whether that matters.
apt-get -qq update || true
# shellcheck disable=SC2086 # a list of words
apt-get -qq install --no-install-recommends $packages >/dev/null || advise
