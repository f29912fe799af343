#!/bin/bash
# Boots Debian with its systemd and Slurm in QEMU, with no network, and runs
# guest.sh there on the packages in dist/. It needs root, and an amd64 host.
#
#   boot.sh NFPM
cd "$(dirname "$0")/../.." || exit
. test/packages/lib.sh
nfpm=$1

[ "$(dpkg --print-architecture)" = amd64 ] || fail "the guest is amd64, and so must the host be"
scripts/apt-install.sh debootstrap qemu-system-x86 e2fsprogs
base=$(scripts/debian-root.sh systemd bookworm systemd systemd-sysv udev dbus linux-image-cloud-amd64 slurmctld slurmd slurm-client munge iproute2 rpm curl sudo procps nftables)
work=$(mktemp -d "$base.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

# The files are links to the cached ones, so one is removed before it is written.
cp -al "$base" "$root"
rm -f "$root"/usr/sbin/policy-rc.d "$root"/etc/{hosts,hostname,resolv.conf} "$root"/etc/systemd/system/multi-user.target.wants/slurm{d,ctld}.service
echo controller >"$root/etc/hostname"
echo '127.0.0.1 localhost controller hpc-cpu-0' >"$root/etc/hosts"
mkdir -p "$root/test/old"
cp test/packages/*.sh docs/migrating.md dist/*amd64.deb dist/*x86_64.rpm "$root/test"
mkdir "$root/test/new"
scripts/package.sh "$nfpm" bin/slurm-gcpd amd64 v9999.0.0 "$root/test/new" >/dev/null
mv "$root"/test/*.{deb,rpm} "$root/test/old"
cat >"$root/etc/systemd/system/guest.service" <<END
[Unit]
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/test/guest.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
END
mkfs.ext4 -q -d "$root" "$work/disk" 2G >/dev/null

timeout --foreground 40m qemu-system-x86_64 -accel tcg -smp 2 -m 2G -nic none -display none -monitor none -serial stdio -no-reboot \
	-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" -kernel "$base"/boot/vmlinuz-* -initrd "$base"/boot/initrd.img-* \
	-append 'root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.show_status=0 systemd.mask=serial-getty@ttyS0.service systemd.wants=guest.service' \
	</dev/null | tee "$work/console"
grep -q '^guest: [0-9]* passed, 0 failed' "$work/console" || fail "the guest's checks did not all pass"
