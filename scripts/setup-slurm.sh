#!/bin/sh
# Installs what the real-Slurm tests need, if it is missing and we may.
# Otherwise it prints how, and succeeds: those tests then skip.
set -eu

PATH=$PATH:/usr/sbin:/sbin
for program in slurmctld slurmd scontrol munged ip curl; do
	if ! command -v "$program" >/dev/null; then
		"$(dirname "$0")/apt-install.sh" slurmctld slurmd slurm-client munge iproute2 curl || echo "The real-Slurm tests will skip." >&2
		break
	fi
done
