package slurmconf

import (
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

func (r *renderer) powerSaving() error {
	if err := r.hooks(); err != nil {
		return err
	}
	r.prolog()
	// A limit would split one job's nodes over several calls.
	r.scalar("ResumeRate", "0", false)
	r.scalar("SuspendRate", "0", false)
	s := r.Config.Slurm
	needed := r.Config.ResumeTimeoutOf(r.Config.Unpartitioned(), r.plainResumeTimeout())
	if !r.scalar("ResumeTimeout", seconds(needed), s.Explicit.ResumeTimeout) && needed > r.plainResumeTimeout() {
		r.note("flex-start and TPU nodesets need a ResumeTimeout of %s; set that on their partitions in slurm.conf, or give them a [partition] table", seconds(needed))
	}
	r.scalar("SuspendTimeout", seconds(s.SuspendTimeout), s.Explicit.SuspendTimeout)
	r.scalar("SuspendTime", seconds(s.SuspendTime), s.Explicit.SuspendTime)

	var spared []string
	if program, own := r.Site.Value("SuspendProgram"); own == nil || s.HookDir != "" || strings.HasPrefix(filepath.Base(program), hookPrefix) {
		// SuspendTime covers every node, and our hooks could never wake the site's own.
		spared = r.permanent
	}
	for _, set := range r.Config.Nodesets {
		if set.SliceSize > 1 {
			spared = append(spared, set.Nodes...) // Slurm would suspend them singly, so the daemon does it
		} else {
			spared = append(spared, set.Nodes[:set.MinNodes]...)
		}
	}
	if len(spared) > 0 {
		r.extend("SuspendExcNodes", hostlist.Compress(spared))
	}
	if !r.Version.AtLeast(23, 2) {
		r.extend("PrivateData", "cloud") // else powered-down nodes are hidden, even from us
	}
	if parameters, _ := r.Site.Value("SlurmctldParameters"); !r.Version.AtLeast(23, 11) && !listHas(parameters, "cloud_dns") {
		r.extend("SlurmctldParameters", "cloud_reg_addrs") // later releases always do this
	}
	r.extend("GresTypes", r.gresTypes...)
	return nil
}

func seconds(d time.Duration) string { return strconv.Itoa(int(d / time.Second)) }

// plainResumeTimeout returns the ResumeTimeout for VMs that are made at once.
func (r *renderer) plainResumeTimeout() time.Duration {
	theirs, own := r.Site.Value("ResumeTimeout")
	if n, err := strconv.Atoi(theirs); own != nil && err == nil && !r.Config.Slurm.Explicit.ResumeTimeout {
		return time.Duration(n) * time.Second
	}
	return r.Config.Slurm.ResumeTimeout
}

// scalar writes a key, unless the site sets it and our config does not. It
// reports whether it did.
func (r *renderer) scalar(key, value string, explicit bool) bool {
	theirs, own := r.Site.Value(key)
	if own != nil && !explicit {
		r.conf.WriteString("# " + key + " is set in slurm.conf.\n")
		return false
	}
	if own != nil && own.Late && theirs != value {
		r.noteLate(own, key)
	}
	r.conf.WriteString(line(key, value).String())
	return true
}

// extend adds items to a list. The last line for a key wins whole, so ours
// repeats the site's items. They come first, as SuspendExcNodes requires of
// those with a count.
func (r *renderer) extend(key string, items ...string) {
	theirs, own := r.Site.Value(key)
	value := strings.Trim(theirs, ",")
	added := false
	for _, item := range items {
		if !listHas(value, item) {
			value, added = strings.TrimPrefix(value+","+item, ","), true
		}
	}
	if !added {
		return
	}
	if own != nil && own.Late {
		r.noteLate(own, key)
	}
	r.conf.WriteString(line(key, value).String())
}

func (r *renderer) noteLate(own *Line, key string) {
	r.note("%s: this %s comes after %s and replaces the one there; move the Include below it", own.Place, key, CloudConf)
}

func listHas(list, item string) bool {
	for have := range strings.SplitSeq(list, ",") {
		if strings.EqualFold(have, item) {
			return true
		}
	}
	return false
}
