package gcesim

import (
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// RegionTemplates returns the names of all regional templates.
func (c *Cloud) RegionTemplates() (names []string) {
	c.do(func() {
		for _, r := range c.allRegions() {
			for name := range r.templates().all() {
				names = append(names, name)
			}
		}
	})
	return names
}

func (r *region) templates() *table[*computepb.InstanceTemplate] {
	var own table[*computepb.InstanceTemplate]
	for _, t := range sortedValues(r.project.templates) {
		if t.GetRegion() == r.link {
			own.put(t.GetName(), t)
		}
	}
	return &own
}

// insertTemplate leaves the properties to be checked when they are used.
func (c *Cloud) insertTemplate(k *call) (proto.Message, *refusal) {
	t := k.body.(*computepb.InstanceTemplate)
	path := templatePath(k.Project, k.Region, t.GetName())
	switch refused := checkName("resource.name", t.GetName()); {
	case refused != nil:
		return nil, refused
	case k.project.templates[path] != nil:
		return nil, alreadyExists(path)
	case t.GetProperties().GetMachineType() == "":
		return nil, invalid("resource.properties.machineType", "", "The field is required.")
	}
	t.Kind, t.Id, t.SelfLink, t.Region = new("compute#instanceTemplate"), new(c.newID()), new(linkPrefix+path), &k.region.link
	t.CreationTimestamp = c.timestamp(c.now)
	f := k.fault.failure()
	if f == nil {
		k.project.templates[path], k.region.busyTemplates[path] = t, true
	}
	return c.finishLater(c.startOperation(k, "compute.regionInstanceTemplates.insert", path, t.GetId()), f, func() { delete(k.region.busyTemplates, path) })
}

func (c *Cloud) deleteTemplate(k *call) (proto.Message, *refusal) {
	path := templatePath(k.Project, k.Region, k.name)
	t, refused := c.findTemplate(k.Project, k.Region, k.name)
	switch user := k.region.migUsing(func(g *mig) bool { return g.template == path }); {
	case refused != nil:
		return nil, refused
	case k.region.busyTemplates[path]:
		return nil, notReady(path)
	case user != nil:
		return nil, inUse("instance_template", path, user.path())
	}
	f := k.fault.failure()
	if f == nil {
		k.region.busyTemplates[path] = true
	}
	return c.finishLater(c.startOperation(k, "compute.regionInstanceTemplates.delete", path, t.GetId()), f, func() {
		delete(k.project.templates, path)
		delete(k.region.busyTemplates, path)
	})
}

func (c *Cloud) listTemplates(k *call) (proto.Message, *refusal) {
	type template = *computepb.InstanceTemplate
	items, next, refused := listPage(c, k, k.region.templates(), fieldSet[template]{scalars: map[string]func(template) string{
		"name": template.GetName,
	}}, func(t template) template { return t })
	return &computepb.InstanceTemplateList{Kind: new("compute#instanceTemplateList"), Items: items, NextPageToken: next}, refused
}
