package config

import (
	"cmp"
	"slices"
	"strings"
)

// Compute Engine's limits. Of a VM's 64 labels, five are our marks, one names
// the request that made it, and one is kept free for a hold.
const (
	maxLabels        = 64 - 7
	maxMetadataKey   = 128
	maxMetadataValue = 256 << 10
	maxMetadataSize  = 512 << 10
)

// The labels that job_labels sets, and their number.
const (
	JobIDLabel      = "slurm_job_id"
	JobUserLabel    = "slurm_job_user"
	JobAccountLabel = "slurm_job_account"

	JobLabelCount = 3
)

// IsJobLabel reports whether job_labels sets the label.
func IsJobLabel(key string) bool {
	return key == JobIDLabel || key == JobUserLabel || key == JobAccountLabel
}

func (c *Config) readMachine(t *table) Machine {
	m := Machine{
		Project:      parsed(t, "project", c.Project, parseProject),
		Region:       parsed(t, "region", "", parseRegion),
		MachineType:  parsed(t, "machine_type", "", parseMachineType),
		Provisioning: choice(t, "provisioning", Standard, Spot, FlexStart),
		Labels:       readLabels(t),
		Metadata:     readMetadata(t),
		StaticIPs:    c.readStaticIPs(t),
		ReserveIPs:   t.boolean("reserve_ips"),
	}
	trigger, _ := t.verbatim("replace_trigger")
	m.ReplaceTrigger = strings.TrimSpace(trigger)
	if m.ReserveIPs && len(m.StaticIPs) == 0 && !t.faulty["static_ips"] {
		t.fail("reserve_ips", "has nothing to reserve; add static_ips, or remove it")
	}
	if !t.faulty["region"] {
		m.Region = cmp.Or(m.Region, c.Region)
	}
	m.Template = readTemplate(t, &m)
	return m
}

// readTemplate returns the table's template, else the machine's.
func readTemplate(t *table, m *Machine) TemplateRef {
	return parsed(t, "instance_template", m.Template, func(text string) (TemplateRef, error) {
		return parseTemplate(text, m.Project, m.Region)
	})
}

// texts returns a table of texts, or nil for an empty one.
func (t *table) texts(check func(key, value string)) map[string]string {
	if len(t.entries) == 0 {
		return nil
	}
	texts := map[string]string{}
	for _, key := range t.names() {
		texts[key], _ = t.verbatim(key)
		check(key, texts[key])
	}
	return texts
}

func readLabels(owner *table) map[string]string {
	t := owner.table("labels")
	marks := []string{"slurm_cluster_name", "slurm_instance_role", "slurm_nodeset"}
	labels := t.texts(func(key, value string) {
		switch {
		case slices.Contains(marks, key) || strings.HasPrefix(key, "slurm_gcpd_"):
			t.fail(key, "slurm-gcpd sets this label to know its own VMs; remove it")
		case IsJobLabel(key):
			t.fail(key, "this label is kept for job_labels; use another key")
		case key == "" || !isLabelValue(key) || !madeOf(key[:1], lower):
			t.fail(key, "a label's key has at most 63 lower-case letters, digits, _ and -, and starts with a letter")
		case !isLabelValue(value):
			t.fail(key, "%s cannot be a label's value, which has at most 63 lower-case letters, digits, _ and -", quote(value))
		}
	})
	if len(labels) > maxLabels {
		owner.fail("labels", "has %d labels; a VM has room for %d beside slurm-gcpd's own", len(labels), maxLabels)
	}
	return labels
}

// readMetadata never shows a value, which may be a secret.
func readMetadata(owner *table) map[string]string {
	t := owner.table("metadata")
	size := 0
	metadata := t.texts(func(key, value string) {
		size += len(key) + len(value)
		if key == "" || len(key) > maxMetadataKey || !madeOf(key, letters+digits+"_-") {
			t.fail(key, "a metadata key has at most %d letters, digits, _ and -", maxMetadataKey)
		} else if len(value) > maxMetadataValue {
			t.fail(key, "has %d bytes, and Compute Engine allows a value 256 KiB; have the VM fetch it instead", len(value))
		}
	})
	if size > maxMetadataSize {
		owner.fail("metadata", "has %d bytes, and Compute Engine allows a VM 512 KiB", size)
	}
	return metadata
}
