package gce

import "strings"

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
