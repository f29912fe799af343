package destroy

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// order leaves an instance group for two nodes of a cluster's nodeset x, as a daemon that then died.
func (s *site) order(cluster, keys string) {
	s.cloud.AddTemplate(gcesim.Template{Project: "p", Name: "t"})
	cfg, err := config.Parse("config.toml", []byte(strings.Replace(siteConfig, `"c"`, `"`+cluster+`"`, 1)+"\n[nodeset.x]\ninstance_template = 't'\nmax_nodes = 2\n"+keys))
	s.must(err)
	set := cfg.Nodeset("x")
	template, err := s.Cloud.Template(s.t.Context(), set.Template)
	s.must(err)
	spec := instance.ForNodeset(cfg, set, template).Stamped(identityOf(cluster))
	m := gce.MIG{Name: gce.NewMIGName(uuid.NewString(), set.SliceSize > 1), Project: "p", Zone: "us-central1-a", Cluster: cluster, Nodeset: "x", Names: set.Nodes}
	creation := gce.Creation{
		Order:     gce.Order{RequestID: string(m.Name), Project: "p", Region: "us-central1", Zones: []string{m.Zone}, Names: set.Nodes},
		Blueprint: spec.Blueprint, Labels: spec.LabelsOf(0), MIG: &m,
	}
	if set.Queues() {
		s.cloud.SetCapacity(gcesim.Pool{Zone: m.Zone, Provisioning: gcesim.FlexStart}, 0)
		creation.Queue = &gce.Queue{RunFor: time.Hour, Waiting: func(time.Time, *gce.Error) {}}
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	s.Cloud.Create(ctx, creation)
}

// wantMIGs counts groups, templates and policies.
func (s *site) wantMIGs(want string) {
	s.t.Helper()
	if got := fmt.Sprint(len(s.cloud.MIGs()), len(s.cloud.RegionTemplates()), len(s.cloud.Policies())); got != want {
		s.t.Errorf("groups, templates and policies: %s, want %s", got, want)
	}
}

func TestInstanceGroups(t *testing.T) {
	const (
		slice = "machine_type = 'ct6e-standard-4t'\nplacement.tpu_topology = '2x4'"
		queue = "machine_type = 'a3-highgpu-8g'\nprovisioning = 'flex-start'"
	)
	for name, keys := range map[string]string{"slice": slice, "queue": queue} {
		scenario(t, name, func(s *site) {
			s.order("c", keys)
			s.order("other", queue)
			result, err := s.destroy("x")
			s.must(err)
			if len(result.MIGs) != 1 || len(result.Failures) > 0 {
				s.t.Error(result)
			}
			s.wantLeft(everything)
			s.wantMIGs("1 1 0")
		})
	}
	scenario(t, "a held host keeps its slice", func(s *site) {
		s.order("c", slice)
		s.hold("c-x-1")
		_, err := s.destroy("")
		s.must(err)
		s.wantLeft("10.0.0.11 10.0.0.12 c-a-3 c-x-0 c-x-1 dynamic")
		s.wantMIGs("1 1 1")
	})
}
