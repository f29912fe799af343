package config

import (
	"strings"
	"testing"
	"time"
)

const oneSet = "cluster = 'c'\nproject = 'p'\nregion = 'us-east5'\n[nodeset.a]\ninstance_template = 't'\n"

func TestSliceSizeFollowsFromShapeAndType(t *testing.T) {
	for keys, want := range map[string]int{
		"machine_type = 'ct6e-standard-4t'\nplacement.tpu_topology = '4x4'":          4,
		"machine_type = 'ct6e-standard-4t'\nplacement.tpu_topology = '2 X 4'":        2,
		"machine_type = 'ct6e-standard-8t'\nplacement.tpu_topology = '2x4'":          1,
		"machine_type = 'ct5p-hightpu-4t'\nplacement.tpu_topology = '4×4×8'":         32,
		"machine_type = 'tpu7x-standard-4t'\nplacement = { tpu_topology = '2x2x2' }": 2,
		"placement = { type = 'compact', tpu_topology = '8x8' }":                     16,
	} {
		if got := mustParse(t, oneSet+"max_nodes = 32\n"+keys).Nodesets[0].SliceSize; got != want {
			t.Errorf("%s\ngives %d hosts, want %d", keys, got, want)
		}
	}
}

func TestRefusesSlicesAndQueuesThatCannotWork(t *testing.T) {
	const (
		v6e   = "machine_type = 'ct6e-standard-4t'\n"
		slice = "max_nodes = 4\n" + v6e + "placement.tpu_topology = '4x4'\n"
		flex  = "max_nodes = 1\nprovisioning = 'flex-start'\n"
	)
	for keys, want := range map[string]string{
		"max_nodes = 4\n" + v6e + "placement.tpu_topology = '2x2x4'":                    "use one of 2x2, 2x4, 4x4",
		"max_nodes = 4\n" + v6e + "placement.tpu_topology = 'v6e-16'":                   `such as "4x4"`,
		"max_nodes = 6\n" + v6e + "placement.tpu_topology = '4x4'":                      "use 4 or 8",
		"max_nodes = 4\nmachine_type = 'n2-standard-2'\nplacement.tpu_topology = '4x4'": "has no TPU slices",
		slice + "min_nodes = 1":                                                              "use 4, or a multiple",
		slice + "placement.max_distance = 1":                                                 "cannot go with tpu_topology",
		slice + "job_labels = true":                                                          "cannot go with a slice",
		slice + "fallback = [{ machine_type = 'ct5p-hightpu-4t' }]":                          "entry 1: 4x4 is not a shape",
		slice + "[partition.p]\nnodesets = 'a'\npartition_conf.PowerDownOnIdle = 'YES'":      "single hosts",
		flex + "flex_start.run_duration = '5m'":                                              "10m",
		flex + "flex_start.run_duration = '169h'":                                            "168h",
		flex + "placement.type = 'spread'":                                                   "flex-start takes only",
		flex + "zones = 'us-east5-a'\nreservation = 'r'":                                     "cannot be used by flex-start",
		"max_nodes = 1\nflex_start.max_wait = '1h'":                                          "has no effect",
		"max_nodes = 1\nmaintenance = 'early'":                                               "start-early",
		"max_nodes = 1\n[instances.b]\ninstance_template = 't'\nprovisioning = 'flex-start'": "is for nodesets",
	} {
		if report := problems(t, oneSet+keys); len(report.Problems) != 1 || !strings.Contains(report.Error(), want) {
			t.Errorf("%s\ngives %v, want one problem with %q", keys, report, want)
		}
	}
}

func TestResumeTimeoutCoversEachQueue(t *testing.T) {
	for keys, want := range map[string]time.Duration{
		"":                            5 * time.Minute,
		"provisioning = 'FLEX_START'": maxSlurmTimeout,
		"provisioning = 'flex-start'\nflex_start = { max_wait = '1h', run_duration = 'job' }\nfallback = [{ zones = 'us-east5-b' }]": 2*time.Hour + usualBootLimit,
	} {
		if got := mustParse(t, oneSet+"max_nodes = 1\n"+keys).ResumeTimeoutOf([]string{"a"}, 5*time.Minute); got != want {
			t.Errorf("%s\ngives %s, want %s", keys, got, want)
		}
	}
}
