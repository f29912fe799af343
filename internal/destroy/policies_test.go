package destroy

import (
	"net/http"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const allPolicies = "a-empty a-used b-empty gone-used left plain theirs"

func (s *site) addPolicy(name, mark string) {
	s.must(s.cloud.AddPolicy(gcesim.Policy{Project: "p", Region: "us-central1", Name: name, Description: mark}))
}

// place puts c-a-1 and c-a-2 in a-used, c-a-0 in someone else's policy, and a dropped nodeset's VM in gone-used.
func (s *site) place() {
	for name, mark := range map[string]string{
		"a-empty": "slurm-gcpd:c:a:" + stamp(), "a-used": "slurm-gcpd:c:a:" + stamp(), "b-empty": "slurm-gcpd:c:b:" + stamp(), "gone-used": "slurm-gcpd:c:gone:" + stamp(),
		"left": "slurm-gcpd:c:old:" + stamp(), "plain": "", "theirs": "slurm-gcpd:d:a",
	} {
		s.addPolicy(name, mark)
	}
	for name, policy := range map[string]string{"c-a-0": "plain", "c-a-1": "a-used", "c-a-2": "a-used", "c-gone-0": "gone-used"} {
		labels := map[string]string{instance.ClusterLabel: "c", instance.ManagedLabel: stamp()}
		if old, exists := s.cloud.FindVM(name); exists {
			s.must(s.cloud.Remove(old.ID))
		} else {
			labels[instance.RoleLabel], labels[instance.NodesetLabel], labels[instance.SpecLabel] = "compute", "gone", "v1"
		}
		_, err := s.cloud.AddVM(gcesim.VM{Project: "p", Zone: "us-central1-b", Name: name, Labels: labels, Policy: policy})
		s.must(err)
	}
}

func (s *site) wantPolicies(want string) {
	s.t.Helper()
	var left []string
	for _, p := range s.cloud.Policies() {
		left = append(left, p.Name)
	}
	if got := strings.Join(left, " "); got != want {
		s.t.Errorf("left are the policies %s, want %s", got, want)
	}
}

func (s *site) deny(method string) {
	s.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
		if r.Method == method {
			f.Status = http.StatusForbidden
		}
		return f
	})
}

func TestPolicies(t *testing.T) {
	for name, left := range map[string]string{
		"a":        "b-empty gone-used left plain theirs",
		"old":      "a-empty a-used b-empty gone-used plain theirs",
		"c-gone-0": "a-empty a-used b-empty left plain theirs",
		"login":    allPolicies,
		"":         "plain theirs",
	} {
		scenario(t, name, func(s *site) {
			s.place()
			result, err := s.destroy(name)
			s.must(err)
			s.wantPolicies(left)
			if calls := s.cloud.Counts()["resourcePolicies.delete"]; calls != len(result.Policies) || len(result.Failures) > 0 {
				s.t.Errorf("%d deletes were sent for: %v", calls, result)
			}
		})
	}
	scenario(t, "what changes during the question", func(s *site) {
		s.place()
		s.Name = "a"
		listing, err := s.List(s.t.Context())
		s.must(err)
		s.hold("c-a-1")
		s.addPolicy("a-new", "slurm-gcpd:c:a:"+stamp())
		result, err := s.Run(s.t.Context(), listing)
		s.must(err)
		s.wantPolicies("a-new a-used b-empty gone-used left plain theirs")
		if !strings.Contains(listing.String(), "delete a-empty,a-used (2 placement policies of nodeset.a)") ||
			!strings.Contains(result.String(), "Deleted 2 VMs and 1 placement policy, and released 1 address, with 0 failures.") {
			s.t.Error(listing, result)
		}
	})
	scenario(t, "its VM cannot be deleted", func(s *site) {
		s.place()
		s.deny("instances.delete")
		result, err := s.destroy("gone")
		s.must(err)
		s.wantPolicies(allPolicies)
		if len(result.Failures) != 2 {
			s.t.Error(result)
		}
	})
	scenario(t, "only a config with placement needs the right to list them", func(s *site) {
		s.deny("resourcePolicies.list")
		s.Config.Nodeset("a").Placement = &config.Placement{Type: config.Compact}
		_, err := s.destroy("a")
		s.wantRefusal(err, "list placement policies")
		s.Config.Nodeset("a").Placement = nil
		_, err = s.destroy("a")
		s.must(err)
	})
}
