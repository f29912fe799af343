package slurmconf

import (
	"strconv"
	"strings"
	"time"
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
		r.note("flex-start and TPU nodesets need a ResumeTimeout of %s; set that on their partitions in slurm.conf, or give them a [partition] section", seconds(needed))
	}
	r.scalar("SuspendTimeout", seconds(s.SuspendTimeout), s.Explicit.SuspendTimeout)
	r.suspending()
	if !r.Version.AtLeast(23, 2) {
		r.extend(privateDataKey, "cloud") // else powered-down nodes are hidden, even from us
	}
	if !r.Version.AtLeast(23, 11) && !r.Site.CloudDNS() {
		r.extend("SlurmctldParameters", "cloud_reg_addrs") // later releases always do this
	}
	// While the daemon is down, ResumeTimeout would end a --no-requeue job that has never run. That is too rare to ask for an edit.
	if _, own := r.Site.Value("SchedulerParameters"); r.Version.AtLeast(25, 5) && (own == nil || !own.Late) {
		r.extend("SchedulerParameters", "requeue_on_resume_failure")
	}
	r.treeWidth()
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
	have, added := map[string]bool{}, []string{value}
	for item := range strings.SplitSeq(strings.ToLower(value), ",") {
		have[item] = true
	}
	for _, item := range items {
		if lower := strings.ToLower(item); !have[lower] {
			have[lower], added = true, append(added, item)
		}
	}
	if value = strings.TrimPrefix(strings.Join(added, ","), ","); len(added) == 1 || strings.Contains(","+theirs+",", ","+strings.Join(items, ",")+",") {
		return
	}
	if own != nil && own.Late {
		r.noteLate(own, key)
	}
	r.conf.WriteString(line(key, value).String())
}

// CloudDNS reports whether the site has told Slurm that the names of cloud nodes resolve.
func (s *Site) CloudDNS() bool {
	parameters, _ := s.Value("SlurmctldParameters")
	return listHas(parameters, "cloud_dns")
}

func listHas(list, item string) bool {
	for have := range strings.SplitSeq(list, ",") {
		if strings.EqualFold(have, item) {
			return true
		}
	}
	return false
}

// treeWidth has each message sent to each node directly. Before 23.11 a slurmd that passes one on
// must look the other nodes up, and only slurmctld knows their addresses.
func (r *renderer) treeWidth() {
	const usual, widest = 50, 65533
	dynamic, _ := r.Site.Value("MaxNodeCount")
	needed := min(max(len(nodesOf(r.Config.Nodesets))+len(r.keptNodes(true))+len(r.site.nodes), line("n", dynamic).number("n")), widest)
	switch theirs, own := r.Site.Value("TreeWidth"); {
	case r.Version.AtLeast(23, 11):
	case own == nil && needed > usual:
		r.scalar("TreeWidth", strconv.Itoa(needed), false)
	case own != nil && pairs(own.Settings).number("TreeWidth") < needed:
		r.find(Finding{
			Level: Cost, Place: own.Place.String(), Fix: "remove the line, or raise it to " + strconv.Itoa(needed),
			Problem: "before Slurm 23.11, a job on more nodes than TreeWidth=" + theirs + " fails to launch unless the cloud nodes can look each other up",
		})
	}
}
