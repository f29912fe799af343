package gce

import (
	"slices"
	"strings"
)

// Identity tells apart clusters that have the same name. It is empty on what the
// first release made.
type Identity string

const (
	// IdentityLabel is the label whose value begins with the stamp of an Identity.
	IdentityLabel = "slurm_gcpd_labels"
	// IdentityLength is how many characters an Identity has, of a-z and 2-7.
	IdentityLength = 8

	// stampVersion begins a stamp. Version 1 of each mark had none, and no hyphen in its place.
	stampVersion = "v2-"
	// StampLength is how much of a label's value a stamp takes.
	StampLength = len(stampVersion) + IdentityLength
)

// Stamp returns a label's value with this identity in place of any other.
func (id Identity) Stamp(value string) string {
	if _, value = Unstamp(value); id == "" {
		return value
	}
	return stampVersion + string(id) + value
}

// Unstamp splits a label's value. Any later version begins in the same way.
func Unstamp(value string) (id Identity, rest string) {
	_, rest, _ = strings.Cut(value, "-")
	if len(rest) < IdentityLength || value[0] != 'v' || strings.Trim(rest[:IdentityLength], "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return "", value
	}
	return Identity(rest[:IdentityLength]), rest[IdentityLength:]
}

// markPrefix begins the description of an address or a policy that we make; the
// cluster, the owner and a stamp follow. A policy takes no labels, and an address
// only in a second call, which a crash could leave out.
const markPrefix = "slurm-gcpd:"

func mark(cluster, owner string, id Identity) string {
	return stamped(markPrefix+cluster+":"+owner, id)
}

func stamped(description string, id Identity) string {
	return strings.TrimSuffix(description+":"+id.Stamp(""), ":")
}

func readMark(description string) (cluster, owner string, id Identity) {
	if rest, marked := strings.CutPrefix(description, markPrefix); marked {
		cluster, rest, _ = strings.Cut(rest, ":")
		owner, rest, _ = strings.Cut(rest, ":")
		id, _ = Unstamp(rest)
	}
	return cluster, owner, id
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
