package slurm

import "strings"

// flagNames holds Slurm's word for each of the Flags, by bit.
func flagNames() [16]string {
	return [...]string{
		"CLOUD", "POWERED_DOWN", "POWER_UP", "POWERING_UP", "POWER_DOWN", "POWERING_DOWN", "NOT_RESPONDING",
		"DRAIN", "FAIL", "COMPLETING", "INVALID_REG", "REBOOT_REQUESTED", "REBOOT_ISSUED", "DYNAMIC_NORM",
		"RESERVED", "MAINTENANCE",
	}
}

func parseFlag(word []byte) Flags {
	for bit, name := range flagNames() {
		if string(word) == name {
			return 1 << bit
		}
	}
	if string(word) == "DYNAMIC_FUTURE" || string(word) == "DYNAMIC" {
		return Dynamic
	}
	return 0
}

// String spells the flags as Slurm does, joined by "+".
func (f Flags) String() string {
	var words []string
	for bit, name := range flagNames() {
		if f&(1<<bit) != 0 {
			words = append(words, name)
		}
	}
	return strings.Join(words, "+")
}

// State spells the base and flags as Slurm does, such as IDLE+CLOUD+POWERED_DOWN.
func (n Node) State() string {
	if n.Flags == 0 {
		return string(n.Base)
	}
	return string(n.Base) + "+" + n.Flags.String()
}
