# shellcheck shell=bash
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
