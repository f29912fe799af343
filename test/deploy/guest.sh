#!/bin/bash
# Runs as root in the guest of boot.sh, and nowhere else. The guest is the controller.
[ "$0" = /test/guest.sh ] || { echo "guest.sh rewrites the machine it runs on; use: make test-deploy-vms" >&2 && exit 2; }
# shellcheck source=test/packages/lib.sh
. /test/lib.sh
cd /tmp || exit
export HOME=/root SYSTEMD_COLORS=0
node=hpc-cpu-0 home=/home/user
trap '[ $? = 0 ] || show_logs' EXIT

show_logs() {
	journalctl --no-pager -n 30 -u 'slurm*' -u startup-script -u simulator || true
	on $node journalctl --no-pager -n 30 || true
}

# on VM COMMAND...
on() {
	local vm=$1
	shift
	if [ "$vm" = hpc-controller ]; then
		"$@"
	else
		nsenter --all --target "$(pgrep --parent "$(systemctl show --property=MainPID --value "vm-$vm")" --exact systemd)" "$@"
	fi
}
as() { on "$1" setpriv --reuid="$2" --regid=100 --clear-groups --reset-env "${@:3}"; }
submit() { as hpc-login user sbatch --parsable --chdir=$home "$@"; }
job_is() { says "JobState=$1" scontrol show job "$2"; }
node_is() { says "^$1\$" sinfo --noheader --nodes=$node --format=%t; }
vm_id() { cat /vms/$node/root/metadata/id; }
has_a_new_vm() { [ "$(vm_id)" != "$1" ]; }
no_vm() { says notFound curl --silent http://127.0.0.1:8080/compute/v1/projects/my-project/zones/us-central1-{a,b,c}/instances/$node && ! systemctl is-active vm-$node; }
get_token() { as "$1" "$2" curl --silent --show-error --max-time 20 --header 'Metadata-Flavor: Google' "$3/computeMetadata/v1/instance/service-accounts/default/token"; }
checked() { GCE_METADATA_HOST=$1 slurm-gcpd check; }

# tofu apply|destroy [RUN] is what OpenTofu does on its own machine, with SSH leading here.
tofu() {
	[ -z "${2:-}" ] || cp /test/"$2"/* /metadata/attributes
	PATH=/test/bin:$PATH PROJECT=my-project ZONE=us-central1-b CONTROLLER=hpc-controller CLUSTER=hpc ACCOUNTS=node \
		REVISION=$(cat /metadata/attributes/slurm-gcpd-revision) /test/deploy/scripts/remote.sh "$1"
}

power_on() {
	modprobe --all overlay veth bridge nfsv4 nft_reject_inet
	mkdir -p /dev/disk/by-id /vms/image /test/bin
	ln -s /dev/vdb /dev/disk/by-id/google-state
	ln -s /dev/vdc /dev/disk/by-id/google-home
	mount -o ro,noload /dev/vdd /vms/image
	# shellcheck disable=SC2016 # for that script
	install /dev/stdin /test/bin/gcloud <<<'#!/bin/bash
[[ ${*: -1} != --command=* ]] || { command=${*: -1} && exec bash -c "${command#*=}"; }'
	printf hpc-controller >/metadata/name
	printf 10.0.0.2 >/metadata/ip
	cp -r /test/"$1" /metadata/attributes
	systemctl start google
	systemd-run --quiet --unit=simulator /test/slurm-gcpd --config /test/second/slurm-gcpd-config simulate --on-boot "$2" --on-death '/test/vm.sh die'
}

guarded() {
	local url
	for url in http{,s}://{127.0.0.254,'[fd00::254]'}; do
		check "$1: a user is refused at $url" says 'curl: \(7\)' get_token "$1" user "$url"
		check "$1: root is not" says a-token get_token "$1" root "$url"
	done
	check "$1: a user's names resolve" as "$1" user getent -s dns hosts metadata.google.internal
	check "$1: over TCP too" as "$1" user env RES_OPTIONS=use-vc getent -s dns hosts metadata.google.internal
	check "$1: nscd asks OS Login for users" on "$1" systemctl is-active nscd
	check "$1: a user cannot read the munge key" not as "$1" user cat /etc/munge/munge.key
	check "$1: which is the cluster's" cmp <(on "$1" cat /etc/munge/munge.key) /srv/cluster/key/munge.key
}

set_up() {
	power_on first '/test/vm.sh create'
	systemctl start --no-block startup-script
	check "the first apply sets the controller up, beside its startup script" tofu apply
	check "which has worked too" systemctl start startup-script
	guarded hpc-controller
	check "the daemon's user gets a token" says a-token get_token hpc-controller slurm http://127.0.0.254
	check "a user cannot read the key on the disk" not as hpc-controller user cat /srv/cluster/key/munge.key
	check "check finds nothing" says '0 errors, 0 warnings' checked 127.0.0.254
	systemctl restart nftables
	eventually "the rules return after a flush by nftables.service" says '0 errors, 0 warnings' checked '[fd00::254]:80'
	systemctl stop slurm-gcpd-guard
	check "check reports a controller without them" says 'no rule of the guard closes 127.0.0.254' checked 127.0.0.254
	systemctl start slurm-gcpd-guard

	eventually "the node that stays on registers" node_is idle
	VM_ID=$(vm_id) /test/vm.sh bake
	VM_NAME=hpc-login VM_IP=10.0.0.3 VM_ID=1 /test/vm.sh create
	guarded $node
	eventually "the login VM joins" on hpc-login systemctl is-active startup-script
	guarded hpc-login
	check "root makes a home there" on hpc-login install -d -o user $home
	check "a low port is needed for the key" says 'denied|not permitted' on $node mount -t nfs -o ro,noresvport,vers=4.0 10.0.0.2:/srv/cluster/key /mnt
}

jobs_run() {
	check "srun works from the login VM" says "^$node\$" as hpc-login user srun --chdir=$home hostname
	# shellcheck disable=SC2016 # for the job
	check "a job is in its own cgroup, and has its memory as the limit" says '^209715200$' \
		as hpc-login user srun --chdir=$home --mem=200 sh -c 'cat "/sys/fs/cgroup$(sed "s/^0:://; s|/step_.*||" /proc/self/cgroup)/memory.max"'
	check "a job is refused a token" says 'curl: \(7\)' as hpc-login user srun --chdir=$home curl --silent --show-error 127.0.0.254

	install -o user /dev/stdin $home/job <<'END'
#!/bin/bash
[ ! -e saved ] || { touch finished && exit; }
trap 'touch saved' URG
touch started
while :; do sleep 2; done
END
	job=$(submit $home/job)
	eventually "a batch job starts, in the shared home" test -e $home/started
}

changes() {
	local vm
	vm=$(vm_id)
	check "a change that Slurm would not take fails" says 'knows no key Nonsense' tofu apply refused
	check "and the earlier config is back" cmp /test/first/slurm-gcpd-config /etc/slurm-gcpd/config.toml
	check "a second apply adds a nodeset" tofu apply second
	check "under the job" says 'Restarts=0' scontrol show job "$job"
	check "on its VM" not has_a_new_vm "$vm"
	submit --nodelist=hpc-open-0 --output=open --wrap="ls /set-up; cat /etc/munge/munge.key
		curl --silent --header 'Metadata-Flavor: Google' 127.0.0.254/computeMetadata/v1/instance/service-accounts/default/token" >/dev/null
}

preemption() {
	local vm
	vm=$(vm_id)
	printf TRUE >/vms/$node/root/metadata/preempted
	eventually "a notice makes the job save its work" test -e $home/saved
	check "the node has drained itself" says 'Reason=slurm-gcpd: preempted' scontrol show node $node
	eventually "the daemon tells the job" says 'AdminComment=.*has given notice' scontrol show job "$job"
	eventually "the job is requeued" says 'Restarts=1' scontrol show job "$job"
	eventually "the node gets a new VM" has_a_new_vm "$vm"
	eventually "and the job finishes" job_is COMPLETED "$job"
	check "from what it had saved" test -e $home/finished

	eventually "a job with metadata has got a token" grep -q a-token $home/open
	check "but not the key" grep -q 'munge.key: Permission denied' $home/open
	check "and its nodeset's script has run" grep -qx /set-up $home/open
	scontrol update nodename=hpc-open-0 state=power_down
}

health() {
	local vm
	eventually "the node is in service" node_is idle
	vm=$(vm_id)
	check "Slurm runs the health check" on $node test -e /run/slurm-gcpd-node/run-by-slurm
	on $node umount --lazy /home
	eventually "a lost mount ends in a new VM" has_a_new_vm "$vm"
	check "the history says why" says 'unhealthy.*/home is not mounted' slurm-gcpd explain $node
	eventually "and the node is in service" node_is idle
	check "and takes a job" as hpc-login user srun --chdir=$home --nodelist=$node true
}

reboot_without_home() {
	exportfs -u "$(cat /metadata/attributes/slurm-share-range):/home"
	VM_NAME=$node /test/vm.sh die
	VM_NAME=$node VM_ID=$(vm_id) /test/vm.sh boot
	eventually "a rebooted VM waits for its mounts" says 'mount.nfs' on $node journalctl --boot -u startup-script
	check "with the guard up" on $node nft list table inet slurm-gcpd-guard
	check "and no slurmd" not on $node systemctl is-active slurmd
	exportfs -r
	eventually "until they are there" on $node systemctl is-active slurmd
}

first_controller() {
	set_up
	jobs_run
	changes
	preemption
	health
	reboot_without_home
	submit --hold --job-name=kept --wrap=true >/dev/null
	sha256sum /srv/cluster/key/munge.key >/home/key.sha256
	check "destroy works" tofu destroy
	eventually "and leaves no VM" no_vm
	systemctl stop slurmctld
	sync
}

next_controller() {
	power_on second true
	check "a new controller takes up the old one's disks" systemctl start startup-script
	check "it serves NFS only once it has its exports" says 'ConditionPathExists' journalctl --boot --unit nfs-server
	check "with its munge key" sha256sum --check /home/key.sha256
	check "which is in use" cmp /srv/cluster/key/munge.key /etc/munge/munge.key
	check "its queue" says kept squeue
	check "its history" says unhealthy slurm-gcpd explain $node
	check "and the homes" test -e $home/finished
}

"$STORY"
summary guest
