package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const oneZone = "zones = ['us-central1-a']\n"

func TestRungsOverrideTheNodesetAlone(t *testing.T) {
	set := mustParse(t, minimal+oneZone+`reservation = "r"
subnetwork = "hpc"
[[nodeset.a.fallback]]
[[nodeset.a.fallback]]
provisioning = "spot"
zones = "us-central1-b, us-central1-c"
[[nodeset.a.fallback]]
machine_type = "c2-standard-8"
instance_template = "u"
reservation = "projects/o/zones/us-central1-f/reservations/s"
`).Nodesets[0]
	var got []string
	for _, r := range set.Rungs {
		got = append(got, fmt.Sprintf("%s|%s|%s|%v|%v", r.Template.Name, r.MachineType, r.Provisioning, r.Zones, r.Reservation))
		if r.NIC.Subnetwork == "" {
			t.Errorf("a rung has lost the subnetwork: %+v", r)
		}
	}
	want := []string{
		"t|||[us-central1-a]|projects/my-project/reservations/r",
		"t|||[us-central1-a]|<nil>",
		"t||spot|[us-central1-b us-central1-c]|<nil>",
		"u|c2-standard-8||[us-central1-f]|projects/o/reservations/s",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReservationLinks(t *testing.T) {
	for link, want := range map[string]string{
		"r":                                  "r",
		"projects/my-project/reservations/r": "r",
		"r/reservationBlocks/b":              "r/reservationBlocks/b",
		"https://www.googleapis.com/compute/v1/projects/o/zones/us-central1-a/reservations/r/": "projects/o/reservations/r",
		"projects/o/reservations/r/reservationblocks/b/reservationSubBlocks/s":                 "projects/o/reservations/r/reservationBlocks/b/reservationSubBlocks/s",
	} {
		if got := mustParse(t, minimal+oneZone+"reservation = '"+link+"'").Nodesets[0].Reservation.From("my-project"); got != want {
			t.Errorf("%s = %s, want %s", link, got, want)
		}
	}
}

func TestPlacementDefaults(t *testing.T) {
	for keys, want := range map[string]*Placement{
		"":                          nil,
		"placement.type = 'Spread'": {Type: Spread, AvailabilityDomains: 2, Scope: ScopeNodeset},
		"placement.policy = 'regions/us-central1/resourcePolicies/x'":            {Policy: "x", Scope: ScopeNodeset},
		"placement = { type = 'compact', gpu_topology = '1X72', scope = 'job' }": {Type: Compact, GPUTopology: "1x72", Scope: ScopeJob},
	} {
		if diff := cmp.Diff(want, mustParse(t, minimal+keys).Nodesets[0].Placement); diff != "" {
			t.Errorf("%s: %s", keys, diff)
		}
	}
}

func TestEachCapacityMistakeIsOneProblem(t *testing.T) {
	const perJob, partition = "placement = { type = 'compact', scope = 'job' }\n", "[partition.p]\nnodesets = ['a']\n"
	var labels strings.Builder
	for i := range maxLabels - JobLabelCount + 1 {
		fmt.Fprintf(&labels, "labels.l%d = 'x'\n", i)
	}
	for keys, want := range map[string]string{
		"placement = 'compact'":                                                           "must be a table",
		"placement = {}":                                                                  "placement.type: is missing",
		"placement.type = 'compat'":                                                       `did you mean "compact"`,
		"placement = { type = 'compact', max_distance = 4 }":                              "from 1 to 3",
		"placement = { type = 'spread', max_distance = 1 }":                               "is for compact",
		"placement = { type = 'compact', availability_domains = 2 }":                      "is for spread",
		"placement = { type = 'compact', gpu_topology = '72' }":                           "not a GPU topology",
		"placement = { type = 'compact', gpu_topology = '1x72', max_distance = 1 }":       "fixes the distance",
		"placement = { policy = 'x', type = 'compact' }":                                  "names one that exists",
		"placement = { policy = 'x', scope = 'job' }":                                     "serves the whole nodeset",
		"placement.policy = 'regions/us-east1/resourcePolicies/x'":                        "own project and region",
		perJob + "spread_over_zones = true":                                               "within one zone",
		perJob + "min_nodes = 1":                                                          "needs new VMs for each job",
		perJob + partition:                                                                "add exclusive = true",
		"job_labels = true\n" + partition:                                                 "has job_labels",
		perJob + partition + "exclusive = true\npartition_conf.OverSubscribe = 'FORCE:2'": "remove OverSubscribe",
		"job_labels = true\n" + labels.String():                                           "room for 54",
		"labels.slurm_job_id = '1'":                                                       "kept for job_labels",
		"reservation = 'r'":                                                               "lies in one zone",
		"[instances.login]\ninstance_template = 't'\nreservation = 'r'":                   "in zone beside it",
		oneZone + "reservation = 'r/reservationSubBlocks/s'":                              "neither a reservation's name",
		oneZone + "reservation = 'projects/o'":                                            "neither a reservation's name",
		oneZone + "reservation = 'zones/us-central1-b/reservations/r'":                    "is in us-central1-b, but zones names us-central1-a",
		oneZone + "provisioning = 'spot'\nfallback.reservation = 'r'":                     "fallback.reservation: cannot be used by Spot",
		oneZone + "placement.type = 'spread'\nreservation = 'r'":                          "with spread placement",
		"fallback = [{}]":                                                                 "entry 1 repeats",
		"fallback.zone = 'us-central1-b'":                                                 `did you mean "zones"`,
		"fallback.zones = ['us-east1-b']":                                                 "not a zone of the region",
		"fallback = [" + strings.Repeat("{},", maxFallbacks+1) + "]":                      "the most is 16",
	} {
		if report := problems(t, minimal+keys); len(report.Problems) != 1 || !strings.Contains(report.Error(), want) {
			t.Errorf("%s\nwant one problem with %q, got:\n%v", keys, want, report)
		}
	}
}
