package slurmconf

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Draft is the site's files as they will be with a rendering, each in one piece.
type Draft struct {
	conf, gres *Site
	// Topology are the files of that kind, by name. An empty one is to be absent.
	Topology map[string]string
}

// Draft fails if slurm.conf includes a file that is missing.
func (o *Output) Draft(in Input) (*Draft, error) {
	for _, inc := range slices.Concat(in.Site.Includes, in.Gres.Includes) {
		if inc.Missing && !inc.Generated {
			return nil, fmt.Errorf("%s: %s is missing; remove that Include", inc.Place, inc.Path)
		}
	}
	d, contents := &Draft{Topology: map[string]string{}}, map[string]string{}
	for _, name := range o.Obsolete(filepath.Dir(in.Site.Path)) {
		d.Topology[name] = ""
	}
	for _, file := range o.Files {
		if contents[file.Name] = file.Content; isRead(file.Name) && file.Name != CloudConf && file.Name != GresConf {
			d.Topology[file.Name] = file.Content
		}
	}
	d.conf, d.gres = in.Site.with(CloudConf, contents[CloudConf]), in.Gres.with(GresConf, contents[GresConf])
	return d, nil
}

// with puts a text where the generated file is included, or else at the end.
func (s *Site) with(name, text string) *Site {
	own := slices.DeleteFunc(slices.Clone(s.parts), func(p *part) bool { return p.Generated || s.IsLinkTo(name) })
	at := slices.IndexFunc(own, func(p *part) bool { return p.Late })
	if at < 0 {
		at = len(own)
	}
	return &Site{parts: slices.Insert(own, at, &part{path: name, text: text, number: 1})}
}

func (p *part) whole() string { return strings.TrimSuffix(p.text, "\n") + "\n" }

func (s *Site) text() string {
	var text strings.Builder
	for _, p := range s.parts {
		text.WriteString(p.whole())
	}
	return text.String()
}

// Conf returns slurm.conf, byte for byte.
func (d *Draft) Conf() string { return d.conf.text() }

// Gres returns gres.conf.
func (d *Draft) Gres() string { return d.gres.text() }

// PlaceOf returns where a key first stands.
func (d *Draft) PlaceOf(key string) (Place, bool) {
	for _, line := range d.conf.Lines {
		if pairs(line.Settings).has(key) {
			return line.Place, true
		}
	}
	return Place{}, false
}

// Partitions returns their names.
func (d *Draft) Partitions() (names []string) {
	for line := range d.conf.linesOf("PartitionName") {
		names = append(names, line.Settings[0].Value)
	}
	return names
}

// Harmless returns only the settings that describe nodes and partitions, so that a slurmctld
// which is given them runs no program, keeps no account and looks nothing up.
func (d *Draft) Harmless() string {
	outside := []string{"qos", "allowqos", "denyqos", "allowaccounts", "denyaccounts", "allowgroups", "allocnodes", "tresbillingweights", "preemptmode", "bcastaddr"}
	var text strings.Builder
	defaultState := ""
	for line := range d.conf.linesOf(strings.Fields(`ClusterName PluginDir NodeName NodeSet PartitionName DownNodes MaxNodeCount GresTypes
		SelectType SelectTypeParameters TopologyPlugin TopologyParam TreeWidth DefMemPerCPU DefMemPerNode DefMemPerGPU MaxMemPerCPU MaxMemPerNode
		SuspendTime SuspendTimeout ResumeTimeout SuspendExcNodes SuspendExcParts SuspendExcStates`)...) {
		settings := slices.DeleteFunc(pairs(line.Settings), func(s setting) bool { return slices.Contains(outside, canonical(s.Key)) })
		state := strings.ToUpper(cmp.Or(settings.get("State"), defaultState))
		if settings.is("NodeName") && isDefault(settings) {
			defaultState = state
		} else if names, err := hostlist.Expand(settings.get("NodeName")); err == nil && len(names) > 0 && state != "CLOUD" && state != "FUTURE" {
			settings.set("NodeAddr", strings.Join(slices.Repeat([]string{slurm.Settings{}.Nowhere()}, len(names)), ","))
		}
		text.WriteString(settings.String())
	}
	return text.String()
}

// Plugins returns the lines that name one which the trial does without, with that plugin as their only value.
func (s *Site) Plugins() (lines []Line) {
	for _, key := range strings.Fields(`SchedulerType PriorityType PreemptType AccountingStorageType JobCompType JobSubmitPlugins
		AuthType AuthAltTypes BurstBufferType SwitchType JobAcctGatherType MCSPlugin`) {
		list, own := s.Value(key)
		for name := range strings.SplitSeq(strings.ToLower(list), ",") {
			if name != "" && filepath.Base(name) != "none" {
				lines = append(lines, Line{Place: own.Place, Settings: line(key, name)})
			}
		}
	}
	return lines
}
