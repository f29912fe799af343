package slurm

import (
	"slices"
	"strings"
)

// These need no look-up, and the kernel refuses to connect to them before any packet leaves. A
// loopback address would reach a slurmd on the controller, which would answer for the node.
const (
	nowhere   = "255.255.255.255"
	nowhereV6 = "ff0e::1"
)

// IsNowhere reports whether a NodeAddr is one that Settings.Nowhere gives.
func IsNowhere(addr string) bool { return addr == nowhere || addr == nowhereV6 }

// Nowhere returns a NodeAddr at which slurmctld gives up at once.
func (s Settings) Nowhere() string {
	if hasWord(s.CommunicationParameters, "DisableIPv4") {
		return nowhereV6
	}
	return nowhere
}

// KeepsAddresses reports whether Slurm sets a cloud node's NodeAddr when it registers, and
// resets it to the node's name at the end of a power-down.
func (s Settings) KeepsAddresses() bool {
	return s.Version.AtLeast(23, 11) || hasWord(s.SlurmctldParameters, "cloud_reg_addrs")
}

func hasWord(list []string, word string) bool {
	return slices.ContainsFunc(list, func(have string) bool { return strings.EqualFold(have, word) })
}
