#!/bin/bash
# What Compute Engine does for a VM, in the guest of boot.sh. Nodes and the login VM are containers
# there, each with its own systemd, firewall and boot time, on a bridge that leads nowhere else.
#
#   vm.sh create|boot|die|bake    with VM_NAME, VM_IP and VM_ID set
#   vm.sh network                 inside a VM
[ "$0" = /test/vm.sh ] || { echo "vm.sh is for the guest; use: make test-deploy-vms" >&2 && exit 2; }
set -euo pipefail
vm=/vms/${VM_ID:-}

case $1 in
network)
	if ip link show host0 &>/dev/null; then link=host0; else link=bridge && ip link add $link type bridge; fi
	ip link set $link up
	ip address add "$(cat /metadata/ip)/16" dev $link
	ip address add fd00::254 dev lo nodad
	dnsmasq --no-resolv --bind-interfaces --listen-address=127.0.0.254 --host-record=metadata.google.internal,storage.googleapis.com,127.0.0.254 \
		--host-record="$(cat /metadata/name),$(cat /metadata/ip)"
	/test/google 127.0.0.254 fd00::254 &
	until curl --silent --output /dev/null 127.0.0.254; do sleep 0.5; done
	;;
create)
	kind=${VM_NAME#hpc-}
	mkdir -p "$vm"/{changes,work,root}
	lower=/vms/image
	[ ! -d /vms/baked ] || lower=/vms/baked:$lower
	mount -t overlay -o "lowerdir=$lower,upperdir=$vm/changes,workdir=$vm/work" overlay "$vm/root"
	cp -r "/test/${kind%-*}" "$vm/root/metadata/attributes"
	for pair in "name=$VM_NAME" "id=$VM_ID" "ip=$VM_IP" preempted=FALSE; do
		printf %s "${pair#*=}" >"$vm/root/metadata/${pair%=*}"
	done
	ln -sfn "$vm" "/vms/$VM_NAME"
	"$0" boot
	;;
boot)
	systemd-run --quiet --collect --unit="vm-$VM_NAME" --property=Delegate=yes --property=KillMode=mixed --property=TimeoutStopSec=25 \
		unshare --time --boottime "-$(cut -d. -f1 /proc/uptime)" systemd-nspawn --boot --quiet --keep-unit --register=no --directory="$vm/root" \
		--machine="vm$RANDOM" --hostname="$VM_NAME" --network-bridge=bridge --resolv-conf=off --link-journal=no --capability=all --system-call-filter=bpf \
		systemd.wants=startup-script.service systemd.show_status=0 systemd.mask=console-getty.service
	;;
bake) # an image of this VM, so that later ones need install nothing
	cp -a "$vm/changes" /vms/baking
	rm -rf /vms/baking/{metadata,etc/{machine-id,fstab,munge/munge.key},var/log/journal} /vms/baking/var/lib/slurm/slurmd/*
	mv /vms/baking /vms/baked
	;;
die) systemctl stop "vm-$VM_NAME" ;;
esac
