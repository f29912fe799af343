#!/bin/bash
# Builds a Debian root file system in the user's cache, once, and prints its path.
#
#   debian-root.sh NAME SUITE PACKAGE... [-- PACKAGE...]
#
# Those after "--" are only downloaded, to its /srv/packages.
# It needs root and debootstrap. To start afresh, delete the directory.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "debian-root: $*" >&2
	exit 1
}

# mirror prints the Debian archive that this host's apt uses.
mirror() {
	# shellcheck disable=SC2016 # apt's own placeholder
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

build() {
	local url
	command -v debootstrap >/dev/null || die "debootstrap is missing: apt-get install debootstrap"
	url=$(mirror)
	[ -n "$url" ] || die "apt knows no Debian mirror: run apt-get update, on a Debian host"
	echo "Building $root (a few minutes, once)" >&2
	rm -rf --one-file-system "$root"
	# The mounts and processes end with the inner shell.
	# shellcheck disable=SC2016 # expanded by the inner shell
	unshare --mount --pid --fork --kill-child --propagation private --mount-proc bash -euc '
		suite=$1 root=$2 url=$3
		shift 3
		installed=()
		while [ $# -gt 0 ] && [ "$1" != -- ]; do installed+=("$1") && shift; done
		debootstrap --variant=minbase "$suite" "$root" "$url"
		printf "#!/bin/sh\nexit 101\n" >"$root/usr/sbin/policy-rc.d"
		chmod 755 "$root/usr/sbin/policy-rc.d"
		cp /etc/hosts "$root/etc/hosts"
		mount -t proc proc "$root/proc"
		DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y --no-install-recommends "${installed[@]}"
		chroot "$root" apt-get clean
		if [ $# -gt 1 ]; then
			mkdir -p "$root/srv/packages/partial"
			chroot "$root" apt-get install -y --no-install-recommends --download-only -o Dir::Cache::archives=/srv/packages "${@:2}"
		fi
	' build "$suite" "$root" "$url" "$@" >"$root.log" 2>&1 || die "building $root failed: see $root.log"
	echo "$suite $*" >"$root/.complete"
}

[ $# -ge 3 ] || die "usage: debian-root.sh NAME SUITE PACKAGE..."
[[ $1 =~ ^[a-z][-a-z]*$ && $2 =~ ^[a-z]+$ ]] || die "$1 and $2 must be a plain name and a Debian suite"
[ "$(id -u)" = 0 ] || die "debootstrap and chroot need root: run this with sudo"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/slurm-gcpd
root=$cache/$1 suite=$2
shift 2

mkdir -p "$cache"
exec 9>"$root.lock"
flock 9
# An empty mark says nothing of what was asked for, and is taken as it is.
if [ ! -e "$root/.complete" ] || { [ -s "$root/.complete" ] && [ "$(cat "$root/.complete")" != "$suite $*" ]; }; then
	build "$@"
fi
echo "$root"
