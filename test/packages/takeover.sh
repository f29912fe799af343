# shellcheck shell=bash disable=SC2154,SC2034 # guest.sh has the variables
# Part of guest.sh: the commands of docs/migrating.md, as written, on a stand-in for a Cluster Toolkit controller.

# steps N prints the manual's Nth block of commands.
steps() { awk -v n="$1" '/^```/ { inside = $0 == "```sh" && ++seen == n; next } inside' /test/migrating.md; }

# follow N runs them. The import learns of the simulator, and pgrep is to find nothing.
follow() {
	# shellcheck disable=SC2016 # for the inner shell
	bash -ec 'pgrep() { ! command pgrep "$@"; }; eval "$1"' follow "$(steps "$1" | sed '/import toolkit/a cat /test/endpoint.toml >>config.toml')"
}

stand_in_toolkit() {
	local api=http://127.0.0.1:8080/compute/v1/projects/my-project
	systemctl stop slurm-gcpd slurmctld
	dpkg --purge slurm-gcpd >/dev/null
	rm -r /etc/systemd/system/slurm-gcpd.service.d /var/lib/slurm/slurmctld/* finish started
	unset SLURM_GCPD_CONFIG
	chown slurm /var/lib/slurm/slurmctld
	sed -i s/SlurmUser=slurmadm/SlurmUser=slurm/ /etc/slurm/slurm.conf
	mkdir -p /slurm/scripts /usr/local/etc
	ln -s /etc/slurm /usr/local/etc/slurm
	ln -s /usr/bin/{scontrol,squeue,sinfo,srun} /usr/sbin/slurmctld /usr/local/bin
	printf '[compute]\nendpoint = "http://127.0.0.1:8080"\n' >/test/endpoint.toml
	cat >/slurm/scripts/config.yaml <<END
slurm_cluster_name: hpc
slurm_bin_dir: /usr/local/bin
project: my-project
enable_expedited_requeue: true
nodeset:
  cpu:
    nodeset_name: cpu
    node_count_static: 0
    node_count_dynamic_max: 1
    instance_template: projects/my-project/global/instanceTemplates/hpc-compute
    subnetwork: projects/my-project/regions/us-central1/subnetworks/default
    zone_policy_allow: [us-central1-a]
partitions:
  main: {partition_name: main, partition_nodeset: [cpu], partition_conf: {Default: "YES"}}
END
	cat >/slurm/scripts/resume_wrapper.sh <<END
#!/bin/sh
curl --silent --json '{"name": "'\$1'", "labels": {"slurm_cluster_name": "hpc", "slurm_instance_role": "compute"}}' \
	'$api/zones/us-central1-a/instances?sourceInstanceTemplate=projects/my-project/global/instanceTemplates/hpc-compute'
END
	printf '#!/bin/sh\ncurl --silent --request DELETE %s/zones/us-central1-a/instances/"$%s"\n' $api 1 >/slurm/scripts/suspend_wrapper.sh
	chmod 755 /slurm/scripts/*.sh
	cat >/etc/slurm/cloud.conf <<END
PrivateData=cloud
SlurmctldParameters=cloud_dns,enable_configless,idle_on_node_suspend
ResumeProgram=/slurm/scripts/resume_wrapper.sh
ResumeFailProgram=/slurm/scripts/suspend_wrapper.sh
SuspendProgram=/slurm/scripts/suspend_wrapper.sh
ResumeRate=0
ResumeTimeout=300
SuspendRate=0
SuspendTimeout=300
NodeName=$node State=CLOUD RealMemory=1000 CPUs=1
PartitionName=main Nodes=$node Default=YES SuspendTime=3600
END
	printf '[Service]\nType=oneshot\nExecStart=/bin/true\n' >/etc/systemd/system/slurmcmd.service
	printf '[Timer]\nOnActiveSec=30\nOnUnitActiveSec=30\n[Install]\nWantedBy=timers.target\n' >/etc/systemd/system/slurmcmd.timer
	systemctl daemon-reload
	systemctl enable --quiet --now slurmcmd.timer
	systemctl start slurmctld
	eventually "the Toolkit's slurmctld answers" sinfo
}

take_over() {
	stand_in_toolkit
	job=$(sbatch --parsable job.sh)
	eventually "a job runs on the scripts' VM" test -e started
	vm=$(vm_id)
	check "the .deb installs there" dpkg --install /test/new/*.deb

	check "the steps to import work" follow 1
	check "and would cost no VM" not says '"(replace|delete)"' slurm-gcpd plan --json

	systemd-run --quiet --unit=shadow bash -ec "$(steps 2)"
	eventually "the shadow would label the VM" says 'would have acted.*relabel' journalctl -u shadow
	check "and has not" not says slurm_gcpd_spec get_vm
	systemctl stop shadow

	check "the steps to switch work" follow 3
	eventually "the VM is adopted" says slurm_gcpd_spec get_vm
	eventually "the daemon is the only master" not says two_masters slurm-gcpd status
	check "the job has run throughout" says 'Restarts=0' scontrol show job "$job"
	check "on its VM" same_vm
	touch finish
	eventually "and completes" job_is COMPLETED "$job"
	scontrol update nodename="$node" state=power_down
	eventually "the daemon deletes the scripts' VM" no_vm
	eventually "and the node is free" says '^idle~$' sinfo --noheader --format=%t
	rm finish started
	job=$(sbatch --parsable job.sh)
	eventually "the next job runs on a VM of the daemon's" test -e started
	vm=$(vm_id)

	check "the steps to go back work" follow 4
	check "the job runs on" job_is RUNNING "$job"
	check "on that VM" same_vm
	touch finish
	eventually "and completes too" job_is COMPLETED "$job"
	scontrol update nodename="$node" state=power_down
	eventually "the scripts delete the daemon's VM" no_vm
}
