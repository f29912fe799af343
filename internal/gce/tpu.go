package gce

import (
	"strconv"
	"strings"
)

// TPU reads a machine type such as ct6e-standard-4t: the word that its VM
// family ends in, and its chips. Any other machine type has no chips.
func TPU(machineType string) (family string, chips int) {
	series, _, _ := strings.Cut(machineType, "-")
	count, isCount := strings.CutSuffix(machineType[strings.LastIndexByte(machineType, '-')+1:], "t")
	chips, err := strconv.Atoi(count)
	if !isCount || err != nil {
		return "", 0
	}
	return strings.ToUpper(series), chips
}
