#!/bin/bash
# Boots stock Debian in QEMU, with no network card, as the module's controller, and runs guest.sh there.
# A second, fresh guest then gets the first one's disks. It needs root, and an amd64 host.
#
#   boot.sh RENDERED-DIR DEB
cd "$(dirname "$0")/../.." || exit
. test/packages/lib.sh
rendered=$1 deb=$2

base=$(scripts/debian-root.sh deploy trixie systemd systemd-sysv systemd-container udev dbus linux-image-cloud-amd64 iproute2 curl ca-certificates \
	sudo procps e2fsprogs dnsmasq-base -- slurmctld slurmd slurm-client munge nfs-kernel-server nftables nscd)
work=$(mktemp -d "$base.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

# The files are links to the cached ones, so one is removed before it is written.
put() { rm -f "$root$1" && install -D -m 0644 /dev/stdin "$root$1"; }

# What Google's image has: its network, a metadata server that is also the DNS, users, and a runner for the startup script.
make_image() {
	cp -al "$base" "$root"
	rm -rf "$root"/usr/sbin/policy-rc.d "$root"/etc/{hostname,machine-id} "$root"/var/lib/apt/lists/* "$root"/var/cache/apt/*.bin
	mkdir -p "$root"/{test,metadata,vms}
	cp -r test/packages/lib.sh test/deploy/{guest,vm}.sh bin/slurm-gcpd "$rendered"/* "$root/test"
	cp "$deb" "$root/test/slurm-gcpd.deb"
	cp --parents node/google.sh deploy/scripts/* "$root/test"
	go build -o "$root/test/google" ./test/deploy/google
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=stand-in -keyout "$root/test/google.key" -out "$root/test/google.crt" \
		-addext 'subjectAltName=DNS:storage.googleapis.com,IP:127.0.0.254,IP:fd00::254' 2>/dev/null
	put /etc/ssl/certs/ca-certificates.crt <"$root/test/google.crt"
	env -C "$root/srv/packages" dpkg-scanpackages . 2>/dev/null | put /srv/packages/Packages
	echo 'deb [trusted=yes] file:/srv/packages ./' | put /etc/apt/sources.list
	echo force-unsafe-io | put /etc/dpkg/dpkg.cfg.d/quick
	echo update_initramfs=no | put /etc/initramfs-tools/update-initramfs.conf
	put /etc/machine-id </dev/null
	echo '127.0.0.1 localhost' | put /etc/hosts
	echo 'nameserver 127.0.0.254' | put /etc/resolv.conf
	echo "ADDRESSES='127.0.0.254 fd00::254'" | put /etc/default/slurm-gcpd-guard
	sed '/^passwd:/s/$/ oslogin/' "$base/etc/nsswitch.conf" | put /etc/nsswitch.conf
	{ cat "$base/etc/passwd" && echo 'user:x:2000000000:100::/home/user:/bin/bash'; } | put /etc/passwd
	put /etc/systemd/system/google.service <<END
[Unit]
Before=network-online.target network.target
[Service]
Type=forking
ExecStart=/test/vm.sh network
END
	put /etc/systemd/system/startup-script.service <<END
[Unit]
Requires=google.service
After=google.service multi-user.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/bash /metadata/attributes/startup-script
END
	put /etc/systemd/system/guest.service <<END
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/test/guest.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
END
	mkfs.ext4 -q -d "$root" "$work/image" 6G >/dev/null
}

# The image is also the last disk, for the VMs that the guest runs as containers.
boot() {
	timeout --foreground 60m qemu-system-x86_64 -accel tcg -smp 2 -m 8G -nic none -display none -monitor none -serial stdio -no-reboot \
		-smbios 'type=1,product=Google Compute Engine' -kernel "$base"/boot/vmlinuz-* -initrd "$base"/boot/initrd.img-* \
		-drive "file=$work/image,format=raw,if=virtio,snapshot=on" -drive "file=$work/state,format=raw,if=virtio,cache=unsafe" \
		-drive "file=$work/home,format=raw,if=virtio,cache=unsafe" -drive "file=$work/image,format=raw,if=virtio,readonly=on" \
		-append "root=/dev/vda rw console=ttyS0 quiet loglevel=2 panic=-1 mitigations=off systemd.show_status=0 systemd.hostname=hpc-controller \
			systemd.mask=serial-getty@ttyS0.service systemd.wants=guest.service systemd.setenv=STORY=$1" </dev/null | tee "$work/console"
	grep -q '^guest: [0-9]* passed, 0 failed' "$work/console" || fail "the guest's checks did not all pass"
}

make_image
truncate --size=1G "$work"/{state,home}
boot first_controller
boot next_controller
