#!/bin/sh
# Installs those of some Debian packages that are missing, or fails and says how.
set -eu

missing=
for package; do
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

advise() {
	echo "This needs: sudo apt-get install --no-install-recommends$missing" >&2
	exit 1
}

command -v apt-get >/dev/null || advise
if [ "$(id -u)" != 0 ]; then
	sudo -n true 2>/dev/null || advise
	exec sudo -n sh "$0" "$@"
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
apt-get -qq install --no-install-recommends $missing >/dev/null || advise
