package toolkit

import (
	"cmp"
	"slices"
	"strings"
)

// ownSelection is what Terraform adds for the template's machine type, if no other selection has it.
const ownSelection = "primary-default"

// convertEngine reports whether Terraform's instance groups hold the nodeset's VMs.
func (im *importer) convertEngine(set *nodeset, flex bool) (grouped bool) {
	v, named := set.source.get("provisioning_engine"), set.source.get("mig_name").isSet()
	engine := strings.ToUpper(im.text(v))
	if engine == "" || engine == "AUTO" {
		engine = im.engine
	}
	switch {
	case !slices.Contains([]string{"", "AUTO", "BULK_INSERT", "MIG"}, engine):
		im.lose(v, "%s is an unknown engine, so new VMs are made as for AUTO", quote(engine))
	case !flex && (engine == "MIG" || named && engine != "BULK_INSERT"):
		im.lose(v, "new VMs are made outside the instance group, so it does not repair them, and slurm-gcpd replaces them instead; "+
			"the group's present VMs are deleted through it; see docs/migrating.md")
		return true
	}
	return false
}

// convertFlexibility makes fallbacks of the machine types that a group chooses among.
func (im *importer) convertFlexibility(set *nodeset, s *section) {
	type choice struct {
		rank        int
		machineType string
	}
	var choices []choice
	ownFirst := false
	policy := im.table(set.source.get("instance_flexibility_policy"))
	for _, selection := range im.tableList(policy.get("instance_selections")) {
		rank, types := im.number(selection.get("rank")), im.list(selection.get("machine_types"))
		if im.text(selection.get("name")) == ownSelection {
			ownFirst, types = true, nil
		}
		for _, machineType := range types {
			choices = append(choices, choice{rank, machineType})
		}
		im.loseUnknown(selection)
	}
	im.loseUnknown(policy)
	if len(choices) == 0 {
		return
	}
	if s.has("reservation") {
		im.lose(policy, "is left out, as a fallback would buy VMs outside the reservation; add fallback to the config if you want that")
		return
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.rank, b.rank) })
	var entries []string
	seen := map[string]bool{}
	for _, c := range choices {
		if !seen[c.machineType] {
			seen[c.machineType], entries = true, append(entries, "{ machine_type = "+string(str(c.machineType))+" }")
		}
	}
	s.set("fallback", literal("["+strings.Join(entries, ", ")+"]"), policy).optional = true
	if !ownFirst {
		im.note(policy, "the template's machine type is tried first, whatever its rank; you can take it out of fallback")
	}
}
