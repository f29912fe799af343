package placement

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func compactAt(distance int) config.Placement {
	return config.Placement{Type: config.Compact, MaxDistance: distance}
}

func TestPolicyLimits(t *testing.T) {
	slice := config.Placement{Type: config.Compact, GPUTopology: "1x72"}
	for _, c := range []struct {
		placement   config.Placement
		machineType string
		size        int
		supported   bool
	}{
		{compactAt(0), "n2-standard-2", 1500, true},
		{compactAt(0), "e2-standard-2", 1500, false},
		{compactAt(0), "a4x-highgpu-4g", 1500, false},
		{compactAt(3), "n2-standard-2", 1500, false},
		{compactAt(3), "a3-ultragpu-8g", 1500, false},
		{compactAt(2), "a3-ultragpu-8g", 256, true},
		{compactAt(2), "c2-standard-60", 150, true},
		{compactAt(1), "a3-highgpu-8g", 22, false},
		{compactAt(1), "a3-edgegpu-8g", 22, true},
		{compactAt(1), "z4m-highmem-96", 16, true},
		{slice, "a4x-highgpu-4g", 18, true},
		{slice, "a4x-maxgpu-4g-metal", 18, true},
		{slice, "a3-highgpu-8g", 9, false},
		{config.Placement{Type: config.Spread}, "e2-micro", 256, true},
		{config.Placement{Policy: "theirs"}, "e2-micro", 65536, true},
	} {
		if size, supported := PolicySize(c.placement, c.machineType), KnownToSupport(c.placement, c.machineType); size != c.size || supported != c.supported {
			t.Errorf("%s on %s: got %d, %v; want %d, %v", c.placement, c.machineType, size, supported, c.size, c.supported)
		}
	}
}

func TestPolicyNamesAreValidAndDistinct(t *testing.T) {
	valid := regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	long := strings.Repeat("x", 62)
	seen := map[string]string{}
	for _, owner := range [][2]string{{"a-b", "c"}, {"a", "b-c"}, {"a", "b_c"}, {long + "1", "a"}, {long + "2", "a"}, {"a", long + "1"}, {"a", long + "2"}} {
		for _, job := range []slurm.JobID{0, 1, math.MaxUint32} {
			for _, p := range []config.Placement{compactAt(0), compactAt(1), {Type: config.Spread, AvailabilityDomains: 2}, {Type: config.Spread, AvailabilityDomains: 3}} {
				for i := range 4 {
					part, zone := i/2*65535, []string{"us-central1-a", "us-central1-b"}[i%2]
					name, input := PolicyName(owner[0], owner[1], job, part, zone, p), fmt.Sprint(owner, job, part, zone, p)
					if !valid.MatchString(name) || seen[name] != "" {
						t.Fatalf("%s for %s is invalid, or also for %s", name, input, seen[name])
					}
					seen[name] = input
				}
			}
		}
	}
	if got := PolicyName("hpc", "a", 7, 0, "us-central1-a", config.Placement{Policy: "theirs"}); got != "theirs" {
		t.Errorf("an existing policy is named %s", got)
	}
}
