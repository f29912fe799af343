package instance

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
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
