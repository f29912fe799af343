package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// maxGroupSize is what three digits can number.
const maxGroupSize = 999

// Group is an [instances.NAME] table: VMs that are no Slurm nodes.
type Group struct {
	Machine
	Name     string
	Hostname string
	Zone     string   // empty: round-robin over the region's zones
	Names    []string // Hostname-001 onwards
	// NumInstances is the number asked for. As in Cluster Toolkit, StaticIPs overrule it.
	NumInstances int
}

type groupPosition struct {
	group *Group
	index int
}

// GroupOf returns the group that defines a VM and the VM's position in it, or
// nil for a name that no group has.
func (c *Config) GroupOf(vm string) (*Group, int) {
	p := c.members[vm]
	return p.group, p.index
}

// Group returns the group of that name, or nil.
func (c *Config) Group(name string) *Group {
	for _, group := range c.Groups {
		if group.Name == name {
			return group
		}
	}
	return nil
}

func (c *Config) readGroups(tables *table) {
	c.members = map[string]groupPosition{}
	for _, name := range tables.names() {
		if name == "" || !isLabelValue(name) {
			tables.fail(name, "a group's name is a label; use at most 63 lower-case letters, digits and hyphens")
		} else if c.Nodeset(name) != nil {
			tables.fail(name, "a nodeset has this name too, so commands could not tell them apart; rename one")
		}
		if _, ok := tables.value(name).(map[string]any); !ok {
			tables.fail(name, "must be a table: a group's keys go under a heading such as [instances.login]")
			continue
		}
		t := tables.table(name)
		group := &Group{Machine: c.readMachine(t), Name: name}
		group.Hostname = strings.ToLower(cmp.Or(t.text("hostname"), cmp.Or(c.Cluster, "cluster")+"-"+name))
		group.Zone = parsed(t, "zone", "", func(text string) (string, error) { return parseZone(text, group.Region) })
		if zones := readReservation(t, &group.Machine, "zone", strings.Fields(group.Zone)); len(zones) > 0 {
			group.Zone = zones[0]
		}
		if group.Provisioning == FlexStart {
			t.fail("provisioning", "flex-start is for nodesets, since its VMs last a week at most; use standard or spot")
		}
		group.Replace = readGroupReplace(t.table("replace"))
		group.NumInstances = t.integer("num_instances", max(1, len(group.StaticIPs)), 0, maxGroupSize)
		count := cmp.Or(len(group.StaticIPs), group.NumInstances)
		if count > maxGroupSize {
			t.fail("static_ips", "has %d addresses, and a group has at most %d VMs", count, maxGroupSize)
		} else if !tables.faulty[name] {
			c.nameMembers(t, group, count)
		}
		c.readNetworks(t, &group.Machine, count)
		t.require("instance_template", "name the template that these VMs are made from")
		c.Groups = append(c.Groups, group)
	}
}

func (c *Config) nameMembers(t *table, group *Group, count int) {
	for i := range count {
		name := fmt.Sprintf("%s-%03d", group.Hostname, i+1)
		set, _ := c.NodesetOf(name)
		switch other, _ := c.GroupOf(name); {
		case !isName(name):
			t.fail("hostname", "%s cannot be a VM's name, which has %s; set another hostname", quote(name), nameRule)
		case set != nil:
			t.fail("hostname", "%s is also a node of nodeset %s; set another hostname", name, set.Name)
		case other != nil:
			t.fail("hostname", "%s is also in instances.%s; set another hostname", name, other.Name)
		case len(c.members) == hostlist.MaxNames:
			t.fail("num_instances", "brings the groups to more than %d VMs", hostlist.MaxNames)
		default:
			c.members[name] = groupPosition{group, i}
			group.Names = append(group.Names, name)
			continue
		}
		return
	}
}
