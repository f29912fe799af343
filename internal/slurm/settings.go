package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Infinite stands for Slurm's INFINITE. It is a century, so that it can be added to safely.
const Infinite = 100 * 365 * 24 * time.Hour

// Settings is the running controller's configuration, as far as power saving goes.
type Settings struct {
	Version     Version
	ClusterName string
	Primary     string // the first SlurmctldHost, without its address
	SlurmUser   string // the name alone

	ResumeProgram, SuspendProgram, ResumeFailProgram string   // empty if unset
	Prologs                                          []string // each PrologSlurmctld

	ResumeRate, SuspendRate       int // nodes a minute; 0 is no limit
	ResumeTimeout, SuspendTimeout time.Duration
	SlurmdTimeout                 time.Duration
	PrologTimeout                 time.Duration // which holds for PrologSlurmctld too
	SuspendTime                   time.Duration // Infinite if nodes are not suspended by default
	MinJobAge                     time.Duration // for which it remembers a job that has ended
	SchedulesMemory               bool

	SuspendExcNodes         string // as written: hostlists, each perhaps with ":count"
	SuspendExcParts         []string
	SuspendExcStates        []string
	SlurmctldParameters     []string
	CommunicationParameters []string
	PrivateData             []string
	SlurmdParameters        []string
	Partitions              []Partition

	Files Files
}

// Files says whether the controller runs on the slurm.conf, with its includes, that is on this host.
type Files int

// The answers. With DebugFlags=NO_CONF_HASH there is none.
const (
	FilesUnknown Files = iota
	FilesTaken
	FilesDiffer
)

// ChecksHardware reports whether Slurm refuses a slurmd that has less than its node's definition.
func (s Settings) ChecksHardware() bool { return !hasWord(s.SlurmdParameters, "config_overrides") }

// PartitionState says whether a partition takes jobs, and whether it runs them.
type PartitionState string

// The states.
const (
	PartitionUp       PartitionState = "UP"
	PartitionDown     PartitionState = "DOWN"
	PartitionDrain    PartitionState = "DRAIN"
	PartitionInactive PartitionState = "INACTIVE"
)

// Partition is a partition's own settings. A nil time means that the global one applies.
type Partition struct {
	Name                                       string
	Nodes                                      string // a hostlist
	State                                      PartitionState
	Default                                    bool
	ResumeTimeout, SuspendTimeout, SuspendTime *time.Duration
	PowerDownOnIdle                            bool
	Exclusive                                  bool // every job gets whole nodes
	Oversubscribes                             bool // jobs may share a CPU
}

// ResumeTimeoutFor returns how long Slurm waits for a node that is in these partitions: the
// largest timeout that they set, or the global one if none sets any.
func (s Settings) ResumeTimeoutFor(partitions []string) time.Duration {
	largest, found := s.ResumeTimeout, false
	for _, p := range s.Partitions {
		if p.ResumeTimeout != nil && slices.Contains(partitions, p.Name) && (!found || *p.ResumeTimeout > largest) {
			largest, found = *p.ResumeTimeout, true
		}
	}
	return largest
}

// PowersDownOnIdle reports whether one of these partitions has PowerDownOnIdle.
func (s Settings) PowersDownOnIdle(partitions []string) bool {
	return slices.ContainsFunc(s.Partitions, func(p Partition) bool { return p.PowerDownOnIdle && slices.Contains(partitions, p.Name) })
}

// Settings asks the controller for its configuration.
func (c *Client) Settings(ctx context.Context) (Settings, error) {
	values := map[string]string{}
	err := c.read(ctx, func(line []byte) {
		key, value, ok := strings.Cut(string(line), "=")
		key = strings.TrimSpace(key)
		if _, seen := values[key]; ok && !seen { // plugins' sections follow the main one
			values[key] = orEmpty(strings.TrimSpace(value))
		}
	}, "scontrol", "show", "config")
	if err != nil {
		return Settings{}, fmt.Errorf("reading Slurm's settings: %w", err)
	}
	settings, bad := parseConfig(values)
	if bad != nil {
		return Settings{}, fmt.Errorf("reading Slurm's settings: %w", bad)
	}
	err = c.read(ctx, func(line []byte) {
		if text := string(line); strings.HasPrefix(text, "PartitionName=") && bad == nil {
			var partition Partition
			partition, bad = parsePartition(text)
			settings.Partitions = append(settings.Partitions, partition)
		}
	}, "scontrol", "-a", "-o", "show", "partition")
	if err = errors.Join(err, bad); err != nil {
		return Settings{}, fmt.Errorf("reading Slurm's partitions: %w", err)
	}
	return settings, nil
}

func parseConfig(values map[string]string) (Settings, error) {
	version, bad := ParseVersion(values["SLURM_VERSION"])
	if bad != nil {
		return Settings{}, bad
	}
	duration := func(key string) time.Duration {
		d, err := parseSeconds(key, values[key])
		bad = errors.Join(bad, err)
		return d
	}
	rate := func(key string) int {
		n, err := strconv.Atoi(strings.TrimSuffix(values[key], " nodes/min"))
		if err != nil {
			bad = errors.Join(bad, fmt.Errorf("%s is %q, which is no rate", key, values[key]))
		}
		return n
	}
	list := func(key string) []string {
		if strings.EqualFold(values[key], "none") {
			return nil
		}
		return splitList(values[key])
	}
	user, _, _ := strings.Cut(values["SlurmUser"], "(")
	primary, _, _ := strings.Cut(values["SlurmctldHost[0]"], "(")
	settings := Settings{
		Version:                 version,
		ClusterName:             values["ClusterName"],
		Primary:                 primary,
		SlurmUser:               user,
		ResumeProgram:           values["ResumeProgram"],
		SuspendProgram:          values["SuspendProgram"],
		ResumeFailProgram:       values["ResumeFailProgram"],
		ResumeRate:              rate("ResumeRate"),
		SuspendRate:             rate("SuspendRate"),
		ResumeTimeout:           duration("ResumeTimeout"),
		SuspendTimeout:          duration("SuspendTimeout"),
		SlurmdTimeout:           duration("SlurmdTimeout"),
		SuspendTime:             duration("SuspendTime"),
		SuspendExcNodes:         values["SuspendExcNodes"],
		SuspendExcParts:         list("SuspendExcParts"),
		SuspendExcStates:        list("SuspendExcStates"),
		SlurmctldParameters:     list("SlurmctldParameters"),
		CommunicationParameters: list("CommunicationParameters"),
		PrivateData:             list("PrivateData"),
		SlurmdParameters:        list("SlurmdParameters"),
	}
	settings.SchedulesMemory = strings.Contains(strings.ToUpper(values["SelectTypeParameters"]), "MEMORY")
	if age, err := parseSeconds("MinJobAge", values["MinJobAge"]); err == nil {
		settings.MinJobAge = cmp.Or(age, Infinite)
	}
	if hash := values["HASH_VAL"]; hash == "Match" {
		settings.Files = FilesTaken
	} else if strings.HasPrefix(hash, "Different") {
		settings.Files = FilesDiffer
	}
	// Releases that take several print them as PrologSlurmctld[0] and so on.
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(key, "PrologSlurmctld") && values[key] != "" {
			settings.Prologs = append(settings.Prologs, values[key])
		}
	}
	// From 25.05 PrologTimeout stands in for the older key. Its default, 65534, is no limit worth the name.
	settings.PrologTimeout = Infinite
	for _, key := range []string{"PrologEpilogTimeout", "PrologTimeout"} {
		if limit, err := parseSeconds(key, values[key]); err == nil && limit > 0 {
			settings.PrologTimeout = min(settings.PrologTimeout, limit)
		}
	}
	return settings, bad
}

func parsePartition(line string) (Partition, error) {
	var bad error
	override := func(key string) *time.Duration {
		value := field(line, key)
		if value == "" || value == "GLOBAL" {
			return nil
		}
		d, err := parseSeconds(key, value)
		bad = errors.Join(bad, err)
		return &d
	}
	sharing, jobsPerCPU, _ := strings.Cut(field(line, "OverSubscribe"), ":")
	exclusive := field(line, "Exclusive") // from 26.05
	if field(line, "ExclusiveTopo") == "YES" {
		exclusive = "TOPO" // as earlier releases spell it
	}
	partition := Partition{
		Name:            field(line, "PartitionName"),
		Nodes:           field(line, "Nodes"),
		State:           PartitionState(field(line, "State")),
		Default:         field(line, "Default") == "YES",
		ResumeTimeout:   override("ResumeTimeout"),
		SuspendTimeout:  override("SuspendTimeout"),
		SuspendTime:     override("SuspendTime"),
		PowerDownOnIdle: field(line, "PowerDownOnIdle") == "YES",
		Exclusive:       sharing == "EXCLUSIVE" || exclusive == "NODE" || exclusive == "TOPO",
		Oversubscribes:  (sharing == "YES" || sharing == "FORCE") && jobsPerCPU != "1",
	}
	return partition, bad
}

func parseSeconds(key, value string) (time.Duration, error) {
	number := strings.TrimSuffix(value, " sec")
	switch strings.ToUpper(number) {
	case "INFINITE", "UNLIMITED", "NONE", "-1":
		return Infinite, nil
	}
	seconds, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, which is no number of seconds", key, value)
	}
	// The timeouts have 16 bits, and INFINITE is all of them set.
	if seconds == 0xffff && strings.HasSuffix(key, "Timeout") {
		return Infinite, nil
	}
	return min(time.Duration(seconds)*time.Second, Infinite), nil
}

// AlwaysSpared returns the part of SuspendExcNodes that has no count. Of a list with one, as in a[1-9]:2, Slurm picks which to spare.
func (s Settings) AlwaysSpared() string {
	list := s.SuspendExcNodes
	if i := strings.LastIndexByte(list, ':'); i >= 0 {
		_, list, _ = strings.Cut(list[i:], ",")
	}
	return list
}

// KeepsOn names the setting by which Slurm never powers an idle node down, or returns "".
func (s Settings) KeepsOn(node string, partitions []string) string {
	switch {
	case slices.ContainsFunc(partitions, func(p string) bool { return slices.Contains(s.SuspendExcParts, p) }):
		return "SuspendExcParts names a partition of its"
	case s.SuspendTimeFor(partitions) >= Infinite:
		return "it has no finite SuspendTime"
	case hostlist.Contains(s.AlwaysSpared(), node):
		return "SuspendExcNodes names it"
	}
	return ""
}
