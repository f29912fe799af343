package config

import (
	"slices"
	"strings"
)

// The keys Slurm knows on each kind of line. An unknown key stops slurmctld, so
// a near miss is refused; any other passes, as a newer Slurm may know it.
const (
	nodeKeys = "BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CpuSpecList Feature Features Gres " +
		"MemSpecLimit NodeAddr NodeHostname Parameters Port Procs RealMemory Reason RestrictedCoresPerGPU Sockets " +
		"SocketsPerBoard SuspendTime ThreadsPerCore TmpDisk Topology TRESWeights Weight"
	partitionKeys = "AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime DefCpuPerGPU " +
		"DefMemPerCPU DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs Exclusive ExclusiveTopo " +
		"ExclusiveUser GraceTime Hidden LLN MaxCPUsPerNode MaxCPUsPerSocket MaxMemPerCPU MaxMemPerNode MaxNodes " +
		"MaxTime MinNodes OverSubscribe OverTimeLimit PowerDownOnIdle PreemptMode Priority PriorityJobFactor " +
		"PriorityTier QOS ReqResv ResumeTimeout RootOnly SelectTypeParameters Shared State SuspendTime " +
		"SuspendTimeout Topology TRESBillingWeights"
	gresKeys = "AutoDetect Cores Count CPUs File Files Flags Link Links MultipleFiles Name Type"
)

// Lookup returns a key's value. As in Slurm, the key's case does not matter.
func Lookup(settings []Setting, key string) (string, bool) {
	for _, s := range settings {
		if strings.EqualFold(s.Key, key) {
			return s.Value, true
		}
	}
	return "", false
}

// readSettings reads pairs that go on one of Slurm's lines. The owned keys are
// those that only slurm-conf may write.
func readSettings(t *table, slurmKeys string, owned ...string) []Setting {
	var settings []Setting
	known := strings.Fields(slurmKeys)
	seen := map[string]string{}
	for _, key := range t.names() {
		value := strings.Join(t.items(key), ",")
		if yes, ok := t.value(key).(bool); ok {
			value = map[bool]string{true: "YES", false: "NO"}[yes]
		}
		guess := nearest(key, known)
		switch twin := seen[strings.ToLower(key)]; {
		case slices.ContainsFunc(owned, func(own string) bool { return strings.EqualFold(own, key) }):
			t.fail(key, "slurm-conf writes this key itself; remove it")
		case key == "" || !madeOf(key, letters+digits) || guess != "" && !strings.EqualFold(guess, key):
			t.suggest(key, "Slurm has no such key, and would refuse to start", func() string { return guess })
		case twin != "":
			t.fail(key, "repeats %s, as Slurm ignores case; keep one", twin)
		case value == "":
			t.fail(key, "is empty; give it a value or remove it")
		case !FitsSlurmConf(value):
			t.fail(key, "%s holds a line break, #, quote or backslash, which would break Slurm's line", quote(value))
		}
		seen[strings.ToLower(key)] = key
		settings = append(settings, Setting{key, value})
	}
	return settings
}
