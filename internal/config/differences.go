package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// RestartFor returns an error if an edit changes what a running daemon cannot.
func (c *Config) RestartFor(edited *Config) error {
	var keys []string
	for _, setting := range []struct {
		key     string
		changed bool
	}{
		{"cluster", c.Cluster != edited.Cluster},
		{"daemon.state_dir", c.Daemon.StateDir != edited.Daemon.StateDir},
		{"daemon.socket", c.Daemon.Socket != edited.Daemon.Socket},
		{"daemon.listen", c.Daemon.Listen != edited.Daemon.Listen},
		{"daemon.web_config", c.Daemon.WebConfig != edited.Daemon.WebConfig},
		{"slurm.conf", c.Slurm.Conf != edited.Slurm.Conf},
		{"slurm.bin_dir", c.Slurm.BinDir != edited.Slurm.BinDir},
		{"[compute]", c.Compute != edited.Compute},
	} {
		if setting.changed {
			keys = append(keys, setting.key)
		}
	}
	if len(keys) > 0 {
		return fmt.Errorf(`a reload cannot change %s; run "systemctl restart slurm-gcpd"`, strings.Join(keys, ", "))
	}
	return nil
}

// ChangedIn returns the sections that an edit adds, drops or gives another meaning.
func (c *Config) ChangedIn(edited *Config) []string {
	changed := []string{}
	for name, differs := range map[string]bool{
		"project": c.Project != edited.Project, "region": c.Region != edited.Region, "daemon": c.Daemon != edited.Daemon,
		"slurm": !reflect.DeepEqual(c.Slurm, edited.Slurm), "cost": !reflect.DeepEqual(c.Cost, edited.Cost),
	} {
		if differs {
			changed = append(changed, name)
		}
	}
	changed = append(changed, differing(c.Nodesets, edited.Nodesets, func(s *Nodeset) string { return "nodeset." + s.Name })...)
	changed = append(changed, differing(c.Groups, edited.Groups, func(g *Group) string { return "instances." + g.Name })...)
	changed = append(changed, differing(c.Partitions, edited.Partitions, func(p *Partition) string { return "partition." + p.Name })...)
	slices.Sort(changed)
	return changed
}

func differing[T any](before, after []*T, name func(*T) string) (names []string) {
	old := map[string]*T{}
	for _, section := range before {
		old[name(section)] = section
	}
	for _, section := range after {
		if !reflect.DeepEqual(old[name(section)], section) {
			names = append(names, name(section))
		}
		delete(old, name(section))
	}
	for dropped := range old {
		names = append(names, dropped)
	}
	return names
}
