package claim

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	before  gce.Identity = "oldhost2"
	staging gce.Identity = "staging2"
)

// site has moved its controller. c-a-0 works for it, c-a-1 is a staging cluster's, and the login VM has no identity.
type site struct {
	*Claimer
	t     *testing.T
	cloud *gcesim.Cloud
	slurm *slurmsim.Sim
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) addVM(name, role, policy string, id gce.Identity) gcesim.VM {
	labels := map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: role, instance.SpecLabel: "v1", instance.ManagedLabel: id.Stamp("receipt6")}
	vm, err := s.cloud.AddVM(gcesim.VM{Project: "p", Zone: "us-central1-a", Name: name, Labels: labels, Policy: policy})
	s.must(err)
	return vm
}

func scenario(t *testing.T, name string, test func(*site)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &site{t: t, cloud: gcesim.New(gcesim.Options{})}
			defer s.cloud.Close()
			cfg, err := config.Parse("config.toml", []byte("cluster = 'c'\nproject = 'p'\nregion = 'us-central1'\ncompute.endpoint = 'http://127.0.0.1:1'\n"+
				"nodeset.a = { instance_template = 't', max_nodes = 3 }"))
			s.must(err)
			cfg.Daemon.StateDir, cfg.Slurm.Conf = t.TempDir(), t.TempDir()+"/slurm.conf"
			s.slurm, err = slurmsim.New(slurmsim.Config{Nodes: []slurmsim.NodeSpec{{Names: "c-a-[0-2]"}}, SuspendTime: slurm.Infinite})
			s.must(err)
			defer s.slurm.Close()
			client, err := gce.New(t.Context(), cfg.Compute, gce.Options{Transport: s.cloud.Transport()})
			s.must(err)
			s.Claimer = &Claimer{Config: cfg, Cloud: client, Slurm: slurm.New(s.slurm)}

			s.cloud.AddRegion("p", "us-central1")
			for i, id := range []gce.Identity{before, before, staging} {
				mark := "slurm-gcpd:c:a:" + id.Stamp("")
				s.must(s.cloud.AddPolicy(gcesim.Policy{Project: "p", Region: "us-central1", Name: fmt.Sprint("policy-", i), Description: mark}))
				_, err = s.cloud.AddAddress(gcesim.Address{Project: "p", Region: "us-central1", Name: fmt.Sprint("address-", i), Subnet: "default", Description: mark})
				s.must(err)
			}
			s.must(s.slurm.Admin("update", "nodename=c-a-0", "state=power_up"))
			time.Sleep(5 * time.Second)
			s.must(s.slurm.StartSlurmd("c-a-0", slurmsim.Slurmd{Addr: s.addVM("c-a-0", "compute", "policy-0", before).IP}))
			s.addVM("c-a-1", "compute", "", staging)
			s.addVM("login-001", "login", "", "")
			test(s)
		})
	})
}

func (s *site) claim() *Result {
	s.t.Helper()
	listing, err := s.List(s.t.Context())
	s.must(err)
	s.t.Logf("\n%s", listing)
	return s.Run(s.t.Context(), listing)
}

// wantOurs checks what a daemon would now take for its own.
func (s *site) wantOurs(want string) {
	s.t.Helper()
	found, err := inventory.Take(s.t.Context(), s.Config, s.Cloud, s.Slurm)
	s.must(err)
	var ours []string
	for _, vm := range found.VMs {
		if vm.Standing == instance.Own {
			ours = append(ours, vm.Name)
		}
	}
	for _, p := range found.Ours.Policies {
		ours = append(ours, p.Name)
	}
	for _, a := range found.Ours.Addresses {
		ours = append(ours, a.Name)
	}
	if got := strings.Join(ours, " "); got != want {
		s.t.Errorf("ours are %q, want %q", got, want)
	}
}

func TestClaim(t *testing.T) {
	scenario(t, "takes what works for this Slurm, and what has no identity", func(s *site) {
		s.wantOurs("")
		result := s.claim()
		if want := "Claimed 2 VMs and 2 addresses, and deleted 1 placement policy and 0 instance groups, with 0 failures.\n"; result.String() != want {
			s.t.Error(result)
		}
		s.wantOurs("c-a-0 login-001 policy-0 address-0 address-1")
		if vm, _ := s.cloud.FindVM("c-a-0"); vm.Labels[instance.ManagedLabel] != result.Identity.Stamp("receipt6") || len(s.cloud.Policies()) != 2 {
			s.t.Errorf("left are %v and %v", vm.Labels, s.cloud.Policies())
		}
		if listing, err := s.List(s.t.Context()); err != nil || !listing.Empty() || !strings.Contains(listing.String(), "slurm-gcpd claim staging2") {
			s.t.Errorf("a second time: %v, %v", listing, err)
		}
	})
	scenario(t, "takes only the identity that is named", func(s *site) {
		s.From = before
		s.claim()
		s.wantOurs("c-a-0 policy-0 address-0 address-1")
	})
	scenario(t, "takes a living cluster's only by force", func(s *site) {
		s.From, s.Force = staging, true
		s.claim()
		s.wantOurs("c-a-1 address-2")
	})
	scenario(t, "reports each failure", func(s *site) {
		s.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
			if r.Method == "addresses.setLabels" {
				f.Status = http.StatusForbidden
			}
			return f
		})
		if result := s.claim(); !result.Failed() || len(result.Failures) != 2 || len(result.Claimed) != 2 {
			s.t.Error(result)
		}
	})
}

func TestRefusals(t *testing.T) {
	for says, spoil := range map[string]func(*site){
		"c-a-1 run and do not work for this cluster's Slurm": func(s *site) { s.From = staging },
		"c-a-2 run and do not work for this cluster's Slurm": func(s *site) { s.addVM("c-a-2", "compute", "", "") },
		"has the identity mistyped":                          func(s *site) { s.From = "mistyped" },
		"start slurmctld first":                              func(s *site) { s.Force = true; s.must(s.slurm.StopController("localhost")) },
		"cannot read the cloud whole":                        func(s *site) { s.cloud.SetUnreachable("us-central1-c", true) },
	} {
		scenario(t, says, func(s *site) {
			spoil(s)
			if _, err := s.List(s.t.Context()); err == nil || !strings.Contains(err.Error(), says) {
				s.t.Errorf("got %v", err)
			}
		})
	}
}
