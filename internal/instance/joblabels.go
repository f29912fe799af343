package instance

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const maxLabelValue = 63

// JobLabels returns the labels that bill a VM and its disks to a job. They are
// valid whatever the text.
func JobLabels(id slurm.JobID, user, account string) map[string]string {
	return map[string]string{
		config.JobIDLabel:      strconv.FormatUint(uint64(id), 10),
		config.JobUserLabel:    labelValue(user),
		config.JobAccountLabel: labelValue(account),
	}
}

// Rebilled returns the changes, for gce.Relabel, that leave these JobLabels or none.
func Rebilled(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{config.JobIDLabel: "", config.JobUserLabel: "", config.JobAccountLabel: ""}
	}
	return gce.AsChanges(labels)
}

// BilledTo returns the job that a VM's labels name, or 0.
func (vm VM) BilledTo() slurm.JobID {
	for key, value := range vm.Labels.All() {
		if key == config.JobIDLabel {
			id, _ := strconv.ParseUint(value, 10, 32) // what is no job's id names none
			return slurm.JobID(id)
		}
	}
	return 0
}

// labelValue lowers the case and writes _ for what a label cannot hold. Text
// that loses more than case and punctuation ends in a hash, to keep bills apart.
func labelValue(text string) string {
	lossy := false
	value := strings.Map(func(r rune) rune {
		switch {
		case r > unicode.MaxASCII:
			lossy = true
		case r == '-' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return '_'
	}, text)
	if !lossy && len(value) <= maxLabelValue {
		return value
	}
	tail := "-" + shortHash(text, widestHash)
	return value[:min(len(value), maxLabelValue-len(tail))] + tail
}
