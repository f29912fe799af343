#!/bin/bash
# Runs as root in the guest of boot.sh, and nowhere else. The guest is both the
# controller and its one node, which joins through the example startup script.
[ "$0" = /test/guest.sh ] || { echo "guest.sh rewrites the machine it runs on; use: make test-packages" >&2 && exit 2; }
# shellcheck source=test/packages/lib.sh
. /test/lib.sh
# shellcheck source=test/packages/takeover.sh
. /test/takeover.sh
cd /tmp || exit
export HOME=/root DEBIAN_FRONTEND=noninteractive
config=/etc/slurm-gcpd/config.toml state=/var/lib/slurm-gcpd node=hpc-cpu-0
trap '[ $? = 0 ] || SYSTEMD_COLORS=0 journalctl --no-pager -n 80 -u "slurm*" -u simulator' EXIT

unit() { systemctl show --property="$1" --value slurm-gcpd; }
restarted_since() { systemctl is-active slurm-gcpd && [ "$(unit MainPID)" != "$1" ]; }
owns_state() { [ "$(stat -c %U:%a $state)" = "$1:750" ]; }
job_is() { says "JobState=$1" scontrol show job "$2"; }
# Not a list, whose first page may be empty.
get_vm() { curl --silent http://127.0.0.1:8080/compute/v1/projects/my-project/zones/us-central1-a/instances/$node; }
vm_id() { get_vm | grep -Eo '"id": *"[0-9]+"' | tr -dc 0-9; }
no_vm() { says notFound get_vm; }
same_vm() { [ "$(vm_id)" = "$vm" ]; }

configure() {
	sed -i -e 's/^max_nodes.*/max_nodes = 1\nzones = ["us-central1-a"]/' -e '/^\[compute\]/a endpoint = "http://127.0.0.1:8080"' \
		-e '/^\[slurm\]/a suspend_time = "1h"' $config
	cp $config /test/config.toml
}

before_slurm_has_a_user() {
	usermod --login elsewhere slurm
	check "the .deb installs without a slurm user" dpkg --install /test/old/*.deb
	check "and makes none" not id slurm
	usermod --login slurm elsewhere
	check "nothing is started or enabled" test "$(unit ActiveState) $(unit UnitFileState)" = "inactive disabled"
	check "systemd accepts the units" not says 'slurm-gcpd' systemd-analyze verify --man=no slurm-gcpd{,-inbox,-guard}.service
}

start_cluster() {
	ip address add 127.0.0.2/8 dev lo # Slurm's getaddrinfo wants a second address
	cp /etc/munge/munge.key /test
	echo ADDRESSES=127.0.0.254 >/etc/default/slurm-gcpd-guard
	systemd-run --quiet --unit=google systemd-socket-activate --listen=127.0.0.1:8081 --accept --inetd /test/google.sh
	# This machine booted long before the resume call, which -b hides.
	mkdir -p /etc/systemd/system/slurmd.service.d
	# shellcheck disable=SC2016 # for systemd
	printf '[Service]\nExecStart=\nExecStart=/usr/sbin/slurmd -D -b $SLURMD_OPTIONS\n' >/etc/systemd/system/slurmd.service.d/boot.conf
	# Copies, so that the cloud outlives the package.
	cp /usr/bin/slurm-gcpd /usr/share/slurm-gcpd/examples/startup-script.sh /test
	configure
	systemd-run --quiet --unit=simulator --setenv=GCE_METADATA_HOST=127.0.0.1:8081 --setenv=SECRET_MANAGER_URL=http://127.0.0.1:8081 \
		/test/slurm-gcpd --config /test/config.toml simulate \
		--on-boot 'rm /etc/munge/munge.key && bash /test/startup-script.sh' --on-death 'systemctl stop slurmd'
	eventually "the simulator answers" no_vm

	cat >/etc/slurm/slurm.conf <<END
ClusterName=hpc
SlurmctldHost=controller
SlurmUser=slurm
SlurmctldParameters=enable_configless
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
MailProg=/bin/true
SlurmdParameters=config_overrides
SlurmdPidFile=/run/slurmd-%n.pid
NodeName=own NodeAddr=127.0.0.1 Port=7001
PartitionName=own Nodes=own
END
	check "apply installs the cluster" slurm-gcpd apply --yes
	check "slurmctld answers" sinfo
	check "the daemon is enabled, and runs" test "$(unit ActiveState) $(unit UnitFileState)" = "active enabled"
	check "a second apply has nothing to do" says '^Nothing to do' slurm-gcpd apply
	systemctl stop slurm-gcpd slurmctld
	rm -r $state
	systemctl start slurmctld
	eventually "slurmctld answers again" sinfo
	check "starting it made the state directory" owns_state slurm
	systemd-run --quiet --unit=slurmd-own slurmd -D -N own
	check "the prolog is on by default" says '^PrologSlurmctld.*slurm-gcpd-prolog' scontrol show config
}

first_job() {
	cat >job.sh <<'END'
#!/bin/bash
touch /tmp/started
until [ -e /tmp/finish ]; do sleep 1; done
END
	job=$(sbatch --parsable job.sh)
	eventually "a hook writes to the inbox while the daemon is stopped" says '\.resume$' ls $state/inbox
	check "the daemon starts" systemctl enable --now slurm-gcpd
	check "as slurm" test "$(stat -c %U "/proc/$(unit MainPID)")" = slurm
	eventually "the job runs" test -e started
	vm=$(vm_id)
	check "the node has the munge key from the secret" cmp /test/munge.key /etc/munge/munge.key
	check "check finds nothing" says '0 errors, 0 warnings' slurm-gcpd check
	eventually "systemctl status has a status line" says 'Status: "active, 1 up"' systemctl status slurm-gcpd
	check "the exposure is 2.0 or less" systemd-analyze security --threshold=20 slurm-gcpd
	systemd-analyze security --no-pager slurm-gcpd | tail -n 1
	check "the process metrics survive the sandbox" says '^process_start_time_seconds' curl --silent http://127.0.0.1:10847/metrics
	check "an ordinary user may ask" runuser -u nobody slurm-gcpd status
	check "but not reload" not runuser -u nobody slurm-gcpd reload
	check "the startup script has loaded the guard" says 'daddr 127.0.0.254 .* reject' nft list table inet slurm-gcpd-guard
	echo "USERS='nobody nosuch'" >>/etc/default/slurm-gcpd-guard
	check "USERS does not lock the daemon out" says "skuid $(id -u slurm) accept" /usr/libexec/slurm-gcpd/guard print
	check "and a slip in it is named" says 'nosuch is not in' /usr/libexec/slurm-gcpd/guard print
	eventually "with no HealthCheckProgram, a timer checks the node" says 'Finished slurm-gcpd-health' journalctl -u slurm-gcpd-health
}

# Each change is made under the running job.
changes() {
	local pid
	pid=$(systemctl show --property=MainPID --value slurmctld)
	printf '[nodeset.more]\ninstance_template = "more"\nmax_nodes = 2\nnode_conf.Nonsense = 1\n' >>$config
	sed -i "s/^instance_template = \"more\"/$(grep -m1 ^instance_template $config)/" $config
	check "apply refuses what Slurm would not start on" says 'knows no key Nonsense' slurm-gcpd apply --yes
	check "and slurmctld runs on" test "$(systemctl show --property=MainPID --value slurmctld)" = "$pid"
	sed -i /Nonsense/d $config
	check "apply adds a nodeset" slurm-gcpd apply --yes
	check "which Slurm has" scontrol show node hpc-more-1
	check "and the daemon too" says '^more ' slurm-gcpd status

	sed '/^max_nodes/a node_conf.CPUs = 4' /test/config.toml >$config
	check "apply puts off what would end the job" says "waiting for 1 job \\($job\\)" slurm-gcpd apply --yes
	check "and has removed the nodeset" not scontrol show node hpc-more-1
	check "status says that a change is pending" says 'change_pending' slurm-gcpd status
	sed '/^\[daemon\]/a listen = "127.0.0.1:10848"' /test/config.toml >$config
	check "apply restarts the daemon if it must" says 'restarting the daemon' slurm-gcpd apply --yes
	cp /test/config.toml $config
	check "apply goes back" slurm-gcpd apply --yes
	check "the job has run throughout" says 'Restarts=0' scontrol show job "$job"
	check "and still does" job_is RUNNING "$job"
	check "on its VM" same_vm
}

supervision() {
	local pid
	pid=$(unit MainPID)
	check "a reload works" systemctl reload slurm-gcpd
	echo 'mistake = 1' >>$config
	check "a reload of a bad config fails" not systemctl reload slurm-gcpd
	eventually "and the journal says why" says 'config.toml.*mistake' journalctl -u slurm-gcpd
	check "the daemon runs on" test "$(unit ActiveState) $(unit MainPID)" = "active $pid"
	cp /test/config.toml $config
	check "the next reload works" systemctl reload slurm-gcpd

	kill -KILL "$pid"
	eventually "a killed daemon is restarted" restarted_since "$pid"
	pid=$(unit MainPID)
	kill -STOP "$pid"
	eventually "the watchdog notices a hung one" says 'Watchdog timeout' journalctl -u slurm-gcpd
	eventually "and it is restarted" restarted_since "$pid"
}

# upgrade COMMAND... checks an upgrade under the running job.
upgrade() {
	local pid
	pid=$(unit MainPID)
	check "the upgrade works" "$@"
	check "it restarts the daemon" restarted_since "$pid"
	check "which stays enabled" systemctl is-enabled slurm-gcpd
	check "the config is kept" cmp /test/config.toml $config
	check "so is the VM" same_vm
	check "and the job" job_is RUNNING "$job"
}

# removal COMMAND... checks a removal under the running job.
removal() {
	check "the removal works" "$@"
	check "the daemon is stopped" not systemctl is-active slurm-gcpd
	check "and disabled" test ! -L /etc/systemd/system/multi-user.target.wants/slurm-gcpd.service
	check "the hooks are gone" test ! -L /usr/bin/slurm-gcpd-resume
	check "the state is kept" says '\.db$' ls $state
	check "and the VM" same_vm
	check "a job still runs on a node of the site's own" timeout 600 srun --partition=own true
	check "and the prolog would let one onto ours" env SLURM_JOB_ID=9 SLURM_JOB_NODELIST=$node /etc/slurm/slurm-gcpd-prolog
}

deb() {
	upgrade dpkg --install /test/new/*.deb
	eventually "and the history" says 'resume' slurm-gcpd explain $node
	removal dpkg --remove slurm-gcpd
	check "and the config" cmp /test/config.toml $config
	check "a purge works" dpkg --purge slurm-gcpd
	check "and drops state and config" test ! -e $state -a ! -e /etc/slurm-gcpd
	check "but not the VM" same_vm
}

# Debian's rpm has an empty database, which lacks even /bin/sh.
rpm_package() {
	check "the .rpm installs" rpm --install --nodeps /test/old/*.rpm
	check "rpm verifies it" rpm --verify --nodeps slurm-gcpd
	check "the hooks have their directory" owns_state slurm
	cp /test/config.toml $config
	check "the daemon starts" systemctl enable --now slurm-gcpd
	upgrade rpm --upgrade --nodeps /test/new/*.rpm
	removal rpm --erase slurm-gcpd
	check "the config is saved" cmp /test/config.toml $config.rpmsave
	systemctl stop slurmd-own
}

# The drop-in is that of docs/operations.md.
another_user_and_path() {
	check "the .deb installs again" dpkg --install /test/old/*.deb
	check "an upgrade starts no stopped daemon" dpkg --install /test/new/*.deb
	check "which is still stopped" not systemctl is-active slurm-gcpd
	touch finish
	eventually "the job completes" job_is COMPLETED "$job"

	useradd --system slurmadm
	install -d -o slurmadm -m 0750 /srv/slurm-gcpd
	export SLURM_GCPD_CONFIG=/etc/slurm/gcpd.toml
	sed '/^\[daemon\]/a state_dir = "/srv/slurm-gcpd"' /test/config.toml >$SLURM_GCPD_CONFIG
	mkdir /etc/systemd/system/slurm-gcpd.service.d
	cat >/etc/systemd/system/slurm-gcpd.service.d/override.conf <<END
[Service]
User=slurmadm
Environment=SLURM_GCPD_CONFIG=$SLURM_GCPD_CONFIG
ReadWritePaths=/srv/slurm-gcpd
END
	systemctl daemon-reload
	systemctl stop slurmctld
	sed -i s/SlurmUser=slurm/SlurmUser=slurmadm/ /etc/slurm/slurm.conf
	chown -R slurmadm /var/lib/slurm/slurmctld
	check "apply starts both, with a drop-in" slurm-gcpd apply --yes
	check "and reloads" systemctl reload slurm-gcpd
	eventually "slurmctld answers" sinfo
	scontrol update nodename=$node state=power_down_force
	eventually "a suspend deletes the VM" no_vm
	eventually "the daemon's scontrol returns the node to the pool" says '^idle~$' sinfo --noheader --format=%t
	slurm-gcpd check --smoke || fail "the smoke test"
	pass "the smoke test passes"
}

before_slurm_has_a_user
start_cluster
first_job
changes
supervision
deb
rpm_package
another_user_and_path
take_over
summary guest
