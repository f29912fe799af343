package gce

import (
	"slices"
	"strings"
)

// markPrefix begins the description of an address or a policy that we make; the
// cluster and the owner follow. A policy takes no labels, and an address only
// in a second call, which a crash could leave out.
const markPrefix = "slurm-gcpd:"

func mark(cluster, owner string) string { return markPrefix + cluster + ":" + owner }

func readMark(description string) (cluster, owner string) {
	if rest, marked := strings.CutPrefix(description, markPrefix); marked {
		cluster, owner, _ = strings.Cut(rest, ":")
	}
	return cluster, owner
}

// readToolkitName reads CLUSTER-slurmgcp-managed-NODESET-JOB-PART, which is the
// only mark that Cluster Toolkit's scripts give a policy.
func readToolkitName(name string) (cluster, nodeset string, ok bool) {
	cluster, rest, _ := strings.Cut(name, "-slurmgcp-managed-")
	words := strings.Split(rest, "-")
	if len(words) != 3 || slices.Contains(words, "") || strings.Trim(words[1]+words[2], "0123456789") != "" {
		return "", "", false
	}
	return cluster, words[0], true
}
