package slurm

import (
	"strconv"
	"strings"
	"time"
)

// Our part of a job's AdminComment lies between these. The rest is the site's.
const (
	OwnPrefix = "slurm-gcpd: "
	ownSuffix = " [/slurm-gcpd]"
)

// These remarks in our part are also our only record of what they say, so that it
// outlasts a crash, a lost state directory and a change of controller.
const (
	// ReleaseRemark is part of what a job that we hold is told.
	ReleaseRemark = "scontrol release"
	waitsRemark   = "; a job that has not begun waits, although it has --no-requeue"
	limitRemark   = "; minutes given in place of no limit: "
)

// adminComment is a job's AdminComment, cut around our part.
type adminComment struct{ before, ours, after string }

func parseComment(text string) adminComment {
	start := strings.Index(text, OwnPrefix)
	if start < 0 {
		return adminComment{before: text}
	}
	ours, after, _ := strings.Cut(text[start:], ownSuffix)
	return adminComment{strings.TrimSuffix(text[:start], " "), ours, after}
}

// with returns the comment with our part replaced.
func (a adminComment) with(ours string) string {
	if a.before != "" {
		a.before += " "
	}
	return a.before + OwnPrefix + strings.ReplaceAll(strings.TrimPrefix(ours, OwnPrefix), ownSuffix, "") + ownSuffix + a.after
}

// givenLimit returns the time limit that we gave a job without one, or 0.
func (a adminComment) givenLimit() time.Duration {
	earlier, _ := a.wait()
	_, number, _ := strings.Cut(earlier, limitRemark)
	minutes, _ := strconv.Atoi(number) // 0 without the remark
	return time.Duration(minutes) * time.Minute
}

// waitMark begins why a job waits for us. That follows whatever else our part says, and goes when the wait ends.
const waitMark = "waiting: "

// wait splits our part.
func (a adminComment) wait() (earlier, why string) {
	if why, alone := strings.CutPrefix(a.ours, OwnPrefix+waitMark); alone {
		return "", why
	}
	earlier, why, _ = strings.Cut(a.ours, " | "+waitMark)
	return earlier, why
}

// withWait returns the comment with our part made of those two, of which either may be empty.
func (a adminComment) withWait(earlier, why string) string {
	switch {
	case earlier == "" && why == "":
		return a.before + a.after
	case earlier == "":
		return a.with(waitMark + why)
	case why == "":
		return a.with(earlier)
	}
	return a.with(earlier + " | " + waitMark + why)
}
