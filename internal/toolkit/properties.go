package toolkit

import (
	"path"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
)

// properties returns a nodeset's raw bulkInsert overrides. The file has them
// decoded and as text, and the scripts use the former.
func (im *importer) properties(set *nodeset) *value {
	decoded, raw := set.source.get("instance_properties"), set.source.get("instance_properties_json")
	if decoded.isSet() {
		return im.table(decoded)
	}
	if raw.text == "" {
		return im.table(raw)
	}
	decoded = &value{parent: raw.parent, key: raw.key, line: raw.line}
	if err := im.decoder.decode([]byte(raw.text), decoded); err != nil {
		im.fail(raw, "cannot be read as JSON: %v", err)
	}
	var relocate func(*value)
	relocate = func(v *value) {
		v.line = raw.line
		for _, field := range v.fields {
			relocate(field)
		}
	}
	relocate(decoded)
	return im.table(decoded)
}

// convertProperties carries the overrides that have a key in the config.
func (im *importer) convertProperties(set *nodeset, s *section) {
	properties := im.properties(set)
	if v := properties.get("machineType"); v.isSet() {
		s.set("machine_type", str(path.Base(im.text(v))), v)
		im.note(v, "Slurm will be told this type's CPUs and memory, where the scripts gave it the template's")
	}
	// These replaced the template's labels, so they had to repeat the marks.
	marks := map[string]string{instance.ClusterLabel: im.cluster, instance.RoleLabel: "compute", instance.NodesetLabel: set.name}
	for _, label := range im.table(properties.get("labels")).fields {
		if text := im.text(label); text != marks[label.key] {
			s.setIn("labels", label.key, text, label)
		}
	}
	const lost = "raw overrides are not passed on, so new VMs have what their template says; "
	scheduling := im.table(properties.get("scheduling"))
	if v := scheduling.get("provisioningModel"); v.isSet() {
		if model := strings.ToLower(im.text(v)); (model == "spot" || model == "standard") && !s.has("provisioning") && !s.has("reservation") {
			s.set("provisioning", str(model), v)
		} else {
			im.lose(v, lost+"see provisioning in the config")
		}
	}
	nearest := map[string]string{
		"metadata": "metadata", "networkInterfaces": "subnetwork and additional_networks",
		"reservationAffinity": "reservation", "resourcePolicies": "placement.policy",
	}
	for _, v := range append(properties.unknown(), scheduling.unknown()...) {
		if key, has := nearest[v.key]; !v.isSet() { // false does override
			im.note(v, "is skipped, as it is null or empty")
		} else if has {
			im.lose(v, lost+"see %s in the config", key)
		} else {
			im.lose(v, lost+"put it in the template")
		}
	}
}
