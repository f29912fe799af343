# shellcheck shell=bash
# Sets the controller up as its metadata says. It follows node/google.sh, and runs at each boot and at each "tofu apply".
#
#   controller.sh [apply REVISION | destroy]
set -euo pipefail

kept=/srv/cluster # on the disk that outlives the VM
config=/etc/slurm-gcpd/config.toml
work=/run/slurm-gcpd-deploy

has_revision() { [ "$(attribute slurm-gcpd-revision)" = "$1" ]; }

download() { fetch_as_vm "https://storage.googleapis.com/$1" --output "$work/slurm-gcpd.deb"; }

# This comes before the disk is mounted, so that no service starts on the cluster's state without its key and its hooks.
install_programs() {
	local object digest installed=/var/cache/slurm-gcpd-package.sha256
	# Its package starts it at once, and with no exports it would fail the I/O of jobs that wait for /home.
	install -D -m 0644 /dev/stdin /etc/systemd/system/nfs-server.service.d/exports.conf <<<$'[Unit]\nConditionPathExists=/etc/exports.d/cluster.exports'
	install_missing slurmctld:slurmctld scontrol:slurm-client munged:munge nft:nftables nscd:nscd exportfs:nfs-kernel-server
	object=$(attribute slurm-gcpd-package)
	digest=$(basename "$object" .deb)
	if ! grep -qsx "$digest" $installed; then
		keep_trying 600 download "$object" # a new grant takes some minutes to work
		sha256sum --check --quiet <<<"$digest  $work/slurm-gcpd.deb"
		apt_get install --yes --reinstall --allow-downgrades -o Dpkg::Options::=--force-confold "$work/slurm-gcpd.deb"
		rm "$work/slurm-gcpd.deb"
		echo "$digest" >$installed
	fi
	systemctl enable --now slurm-gcpd-guard nscd
}

# Only a disk on which blkid finds nothing at all is formatted.
format_if_new() {
	local found=0
	[ -b "$1" ] || { echo "$1 is not attached" >&2 && return 1; }
	blkid --probe "$1" >/dev/null || found=$?
	[ $found != 2 ] || mkfs.ext4 -q -m 0 "$1"
}

mount_disks() {
	local disks=/dev/disk/by-id/google unit
	format_if_new $disks-state
	format_if_new $disks-home
	set_mounts <<-END
		$disks-state $kept ext4 nofail
		$disks-home /home ext4 nofail,nosuid,nodev
		$kept/slurm /etc/slurm none bind,nofail,x-systemd.requires-mounts-for=$kept
		$kept/slurm-gcpd /var/lib/slurm-gcpd none bind,nofail,x-systemd.requires-mounts-for=$kept
	END
	mount_point $kept
	install -d -m 0755 $kept/slurm
	install -d -m 0700 $kept/key
	install -d -m 0750 -o slurm -g slurm $kept/slurmctld $kept/slurm-gcpd
	for unit in /home /etc/slurm /var/lib/slurm-gcpd; do
		mount_point $unit
	done
	resize2fs $disks-home >/dev/null 2>&1 || echo "/home could not be grown to the size of its disk" >&2
	for unit in slurmctld slurm-gcpd; do
		install -D -m 0644 /dev/stdin /etc/systemd/system/$unit.service.d/disk.conf <<<$'[Unit]\nRequiresMountsFor=/etc/slurm /var/lib/slurm-gcpd'
	done
	systemctl daemon-reload
}

# The key is made here, and so is in neither OpenTofu's state nor any metadata.
make_munge_key() {
	if [ ! -s $kept/key/munge.key ]; then
		(umask 077 && head -c 128 /dev/urandom >$kept/key/new)
		sync $kept/key/new
		mv $kept/key/new $kept/key/munge.key
	fi
	install_munge_key $kept/key/munge.key
}

# "secure" admits only ports below 1024, which no user's process can have. Root makes people's homes on the login VM.
share_files() {
	local range
	range=$(attribute slurm-share-range)
	install -D -m 0644 /dev/stdin /etc/exports.d/cluster.exports <<-END
		/home $range(rw,secure,no_root_squash,no_subtree_check,mountpoint)
		$kept/key $range(ro,secure,no_root_squash,no_subtree_check)
		$kept/slurm $range(ro,secure,no_subtree_check)
	END
	install -D -m 0644 /dev/stdin /etc/nfs.conf.d/cluster.conf <<<$'[nfsd]\nthreads=64'
	systemctl enable --now nfs-server
	rpc.nfsd 64
	exportfs -r
}

# put FILE PATH renames it into place, since a hook may read it at any moment.
put() { install -m 0644 "$1" "$2.new" && mv "$2.new" "$2"; }

# Its advice is for an install by hand.
reads_templates() { slurm-gcpd slurm-conf --config "$work/config.toml" >/dev/null 2>"$work/said" || { tail -n 1 "$work/said" >&2 && false; }; }

# Files that are refused are not left for the next restart to find.
apply_config() {
	local first=false
	[ -e /etc/slurm/cloud.conf ] || first=true
	attribute slurm-gcpd-config >"$work/config.toml"
	attribute slurm-conf >"$work/slurm.conf"
	slurm-gcpd check --offline --config "$work/config.toml"
	if $first; then
		keep_trying 300 reads_templates
		sed -i '/^Include cloud.conf$/d' "$work/slurm.conf" # Slurm waits a minute for a missing file, and apply adds the line
	fi

	cp $config "$work/old.toml"
	$first || cp /etc/slurm/slurm.conf "$work/old.conf"
	put /dev/stdin /etc/slurm/cgroup.conf <<<$'ConstrainCores=yes\nConstrainDevices=yes\nConstrainRAMSpace=yes'
	put "$work/config.toml" $config
	put "$work/slurm.conf" /etc/slurm/slurm.conf
	if ! slurm-gcpd apply --yes; then
		$first || go_back
		return 1
	fi
	systemctl --quiet enable slurmctld slurm-gcpd
	# What jobs hold up is finished when they have ended.
	systemd-run --quiet --collect --unit=slurm-gcpd-finish slurm-gcpd apply --yes --wait
}

go_back() {
	echo "Going back to the earlier config and slurm.conf" >&2
	put "$work/old.conf" /etc/slurm/slurm.conf
	# A new controller has only the package's example to go back to.
	if grep -q '^# Written by OpenTofu' "$work/old.toml"; then
		put "$work/old.toml" $config
		slurm-gcpd apply --yes
	fi
}

# An order that was on its way can bring VMs after the first look.
destroy() {
	grep -qs '^# Written by OpenTofu' $config || return 0
	systemctl disable --now slurm-gcpd
	slurm-gcpd destroy --all --force --yes
	sleep 30
	slurm-gcpd destroy --all --force --yes
}

main() {
	mkdir -p $work
	exec 9>$work/lock
	flock --nonblock 9 || { echo "Waiting for the set-up that began at boot, which takes some minutes" && flock 9; }
	systemctl stop slurm-gcpd-finish 2>/dev/null || true # it rarely runs
	if [ "${1:-}" = destroy ]; then
		destroy
		return
	fi
	if [ "${1:-}" = apply ] && ! keep_trying 60 has_revision "$2"; then
		echo "The controller's metadata is not that of this run. Apply again." >&2
		return 1
	fi
	install_programs
	mount_disks
	make_munge_key
	share_files
	apply_config
	slurm-gcpd check || echo "The cluster is set up, but fix what is listed above. A new grant can take some minutes to show."
}

# Over SSH, stdin is this script.
main "$@" </dev/null
