package slurmconf

import (
	"strings"
	"testing"
)

func TestRendersSlicesAndQueues(t *testing.T) {
	const (
		slices    = "placement.tpu_topology = '2x4'\n"
		flex      = "provisioning = 'flex-start'\n"
		partition = "[partition.p]\nnodesets = 'a'\nexclusive = true\n"
	)
	for name, c := range map[string]struct {
		version, keys, site string
		want, unwanted      []string
	}{
		"slices in a tree": {"24.11", slices + partition, "", []string{"SuspendExcNodes=c-a-[0-3]", "Nodes=c-a-[0-1]\n", "Nodes=c-a-[2-3]\n", " ResumeTimeout=900"}, []string{"PowerDownOnIdle"}},
		"slices as blocks": {"26.05", slices + partition, "", []string{"Topology=slurm-gcpd-slices-of-2"}, nil},
		"a queue":          {"24.11", flex + partition, "", []string{"\nResumeTimeout=300\n", " ResumeTimeout=65533"}, []string{"SuspendExcNodes"}},
		"a bounded queue":  {"24.11", flex + "flex_start.max_wait = '1h'\n" + partition, "ResumeTimeout=1200\n", []string{" ResumeTimeout=4800"}, nil},
		"no partition":     {"24.11", flex, "", []string{"\nResumeTimeout=65533\n"}, nil},
		"the site's own":   {"24.11", flex, "ResumeTimeout=600\n", []string{"need a ResumeTimeout of 65533"}, []string{"ResumeTimeout=65533"}},
	} {
		out := render(t, c.version, c.keys, writeSite(t, map[string]string{"slurm.conf": c.site + "Include cloud.conf"}))
		text := strings.Join(out.Advice(), "\n")
		for _, file := range out.Files {
			text += file.Content
		}
		for i, part := range append(c.want, c.unwanted...) {
			if strings.Contains(text, part) != (i < len(c.want)) {
				t.Errorf("%s: wrong about %q:\n%s", name, part, text)
			}
		}
	}
}
