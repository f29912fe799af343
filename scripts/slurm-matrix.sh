#!/bin/bash
# Runs static test binaries against newer Slurm releases, each in a cached Debian root.
#
#   slurm-matrix.sh [TEST-BINARY...] [-- TEST-FLAG...]
#
# With no binary it only builds the roots. It needs root and debootstrap.
#
#   SLURM_SUITES       Debian suites; default "trixie sid" (Slurm 24.11 and 26.05)
#   SLURM_GCPD_BINARY  what the tests find under that name; default bin/slurm-gcpd, if built
#   CHURN, CHURN_SEED  passed on to the tests
#
# The repository is mounted read-only at /src. A binary named NAME.test runs in
# /src/test/NAME if there is one, so that it finds its files as under "go test".
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

repo=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/slurm-gcpd

die() {
	echo "slurm-matrix: $*" >&2
	exit 1
}

# isolated runs a command whose mounts and processes end with it.
isolated() {
	unshare --mount --pid --fork --kill-child --propagation private "$@"
}

run() {
	local root=$cache/$1 binary=$2 dir
	shift 2
	dir=test/$(basename "$binary" .test)
	[ -d "$repo/$dir" ] || dir=.
	# shellcheck disable=SC2016 # expanded by the inner shell
	isolated --net bash -euc '
		root=$1 repo=$2 dir=$3 binary=$4 product=$5
		shift 5
		# The tests make namespaces of their own, for which / has to be a mount point.
		mount --bind "$root" "$root"
		mkdir -p "$root/src"
		mount -t proc proc "$root/proc"
		mount -t sysfs -o ro sysfs "$root/sys"
		mount --rbind /dev "$root/dev"
		mount -t tmpfs tmpfs "$root/tmp"
		mount -t tmpfs -o mode=755 tmpfs "$root/opt"
		mount --bind -o ro "$repo" "$root/src"
		install -m 755 "$binary" "$root/opt/test"
		settings=(PATH=/usr/sbin:/usr/bin HOME=/tmp CI=true "CHURN=${CHURN:-}" "CHURN_SEED=${CHURN_SEED:-}")
		if [ -n "$product" ]; then
			install -m 755 "$product" "$root/opt/slurm-gcpd"
			settings+=(SLURM_GCPD_BINARY=/opt/slurm-gcpd)
		fi
		exec chroot "$root" env -i -C "/src/$dir" "${settings[@]}" /opt/test "$@"
	' run "$root" "$repo" "$dir" "$binary" "$product" "$@"
}

binaries=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
	[ -x "$1" ] || die "$1 is no test binary: make one with go test -c, and put flags after --"
	binaries+=("$1")
	shift
done
[ $# -eq 0 ] || shift

product=${SLURM_GCPD_BINARY:-}
if [ -z "$product" ] && [ -x "$repo/bin/slurm-gcpd" ]; then
	product=$repo/bin/slurm-gcpd
fi

[ "$(id -u)" = 0 ] || die "debootstrap and chroot need root: run this with sudo"

failed=()
for suite in ${SLURM_SUITES:-trixie sid}; do
	[[ $suite =~ ^[a-z]+$ ]] || die "SLURM_SUITES: $suite is no Debian suite name"
	"$repo/scripts/debian-root.sh" "$suite" "$suite" slurmctld slurmd slurm-client munge iproute2 curl >/dev/null
	version=$(chroot "$cache/$suite" dpkg-query -W -f '${Version}' slurmctld)
	for binary in "${binaries[@]}"; do
		echo "== Slurm $version ($suite): $(basename "$binary")"
		run "$suite" "$binary" "$@" || failed+=("$suite/$(basename "$binary")")
	done
done
[ ${#failed[@]} -eq 0 ] || die "failed: ${failed[*]}"
