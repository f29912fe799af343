package destroy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// site has c-a-[0-2] and c-b-0 up, two login VMs that the config has dropped, and strangers' VMs.
type site struct {
	*Destroyer
	t     *testing.T
	cloud *gcesim.Cloud
	slurm *slurmsim.Sim

	daemon    *control.Status
	daemonErr error
	onCommand func(slurmsim.Command)
}

func (s *site) Status(context.Context) (control.Status, error) {
	if s.daemon == nil {
		return control.Status{}, s.daemonErr
	}
	return *s.daemon, nil
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) addVM(name, ip string, labels ...string) {
	marks := map[string]string{}
	for pair := range slices.Chunk(labels, 2) {
		marks[pair[0]] = pair[1]
	}
	_, err := s.cloud.AddVM(gcesim.VM{Project: "p", Zone: "us-central1-b", Name: name, Labels: marks, NICs: []gcesim.NIC{{Subnet: "hpc", IP: ip}}})
	s.must(err)
}

func (s *site) reserve(name, ip, description string) {
	_, err := s.cloud.AddAddress(gcesim.Address{Project: "p", Region: "us-central1", Name: name, Subnet: "hpc", IP: ip, Description: description})
	s.must(err)
}

func (s *site) vm(name string) gcesim.VM {
	vm, _ := s.cloud.FindVM(name)
	return vm
}

func (s *site) hold(name string) { s.label(name, instance.HoldLabel, "true") }

func (s *site) label(name, key, value string) {
	vm := s.vm(name)
	vm.Labels[key] = value
	s.must(s.cloud.SetLabels(vm.ID, vm.Labels))
}

func (s *site) startJob(node string) slurm.JobID {
	id, err := s.slurm.Submit(slurmsim.JobSpec{NodeList: node})
	s.must(err)
	time.Sleep(2 * time.Second)
	return id
}

func (s *site) destroy(name string) (*Result, error) {
	s.Name = name
	listing, err := s.List(s.t.Context())
	if err != nil {
		return nil, err
	}
	return s.Run(s.t.Context(), listing)
}

func (s *site) wantLeft(want string) {
	s.t.Helper()
	var left []string
	for _, vm := range s.cloud.VMs() {
		left = append(left, vm.Name)
	}
	for _, a := range s.cloud.Addresses() {
		left = append(left, a.IP)
	}
	if slices.Sort(left); strings.Join(left, " ") != want {
		s.t.Errorf("left are %q, want %s", left, want)
	}
}

func (s *site) wantRefusal(err error, text string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.t.Errorf("got %v, want a refusal with %q", err, text)
	}
	s.wantLeft(everything)
	for _, node := range s.slurm.Nodes() {
		if node.Has(slurm.Drain | slurm.PowerDownRequested | slurm.PoweringDown) {
			s.t.Errorf("%s is left %s", node.Name, node.State())
		}
	}
}

const everything = "10.0.0.10 10.0.0.11 10.0.0.12 10.0.0.50 c-a-0 c-a-1 c-a-2 c-a-3 c-b-0 dynamic login-001 login-002"

const siteConfig = `cluster = "c"
project = "p"
region = "us-central1"
compute.endpoint = "http://127.0.0.1:1"
nodeset.a = { instance_template = "t", max_nodes = 4 }
nodeset.b = { instance_template = "t", max_nodes = 1 }`

func scenario(t *testing.T, name string, test func(*site)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &site{t: t, cloud: gcesim.New(gcesim.Options{DeleteDuration: 20 * time.Second}), daemonErr: syscall.ENOENT, onCommand: func(slurmsim.Command) {}}
			defer s.cloud.Close()
			cfg, err := config.Parse("config.toml", []byte(siteConfig))
			s.must(err)
			cfg.Daemon.StateDir, cfg.Slurm.Conf = t.TempDir(), filepath.Join(t.TempDir(), "slurm.conf")
			s.must(os.WriteFile(cfg.Slurm.Conf, []byte("ClusterName=C\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldHost=backup\n"), 0o600))
			s.slurm, err = slurmsim.New(slurmsim.Config{
				ClusterName: "c", Nodes: []slurmsim.NodeSpec{{Names: "c-a-[0-3],c-b-0"}}, SuspendTime: slurm.Infinite,
				OnCommand: func(c slurmsim.Command) { s.onCommand(c) },
			})
			s.must(err)
			defer s.slurm.Close()
			client, err := gce.New(t.Context(), cfg.Compute, gce.Options{Transport: s.cloud.Transport()})
			s.must(err)
			s.Destroyer = &Destroyer{Config: cfg, Cloud: client, Slurm: slurm.New(s.slurm), Daemon: s}
			s.populate()
			test(s)
		})
	})
}

func (s *site) populate() {
	s.cloud.AddRegion("p", "us-central1")
	s.must(s.cloud.AddSubnet(gcesim.Subnet{Project: "p", Region: "us-central1", Name: "hpc", CIDR: "10.0.0.0/24"}))
	s.reserve("ours", "10.0.0.10", "slurm-gcpd:c:a:"+stamp())
	s.reserve("theirs", "10.0.0.11", "")
	s.reserve("another-clusters", "10.0.0.12", "slurm-gcpd:d:a")
	s.reserve("login", "10.0.0.50", "slurm-gcpd:c:login:"+stamp())
	s.must(s.slurm.Admin("update", "nodename=c-a-[0-2],c-b-0", "state=power_up"))
	time.Sleep(5 * time.Second)
	for name, ip := range map[string]string{"c-a-0": "10.0.0.10", "c-a-1": "10.0.0.11", "c-a-2": "", "c-b-0": ""} {
		s.addVM(name, ip, instance.ClusterLabel, "c") // as adopted: no other marks yet
		s.must(s.slurm.StartSlurmd(name, slurmsim.Slurmd{Addr: s.vm(name).IP}))
	}
	for name, ip := range map[string]string{"login-001": "10.0.0.50", "login-002": ""} {
		s.addVM(name, ip, instance.ClusterLabel, "c", instance.RoleLabel, "login", instance.GroupLabel, "login", instance.SpecLabel, "v1", instance.ManagedLabel, stamp())
	}
	s.addVM("c-a-3", "", instance.NodesetLabel, "a")
	s.addVM("dynamic", "", instance.ClusterLabel, "c", instance.NodesetLabel, "a")
	time.Sleep(5 * time.Second)
}

func TestDeletesOnlyWhatIsOurs(t *testing.T) {
	for name, left := range map[string]string{
		"a":         "10.0.0.11 10.0.0.12 10.0.0.50 c-a-3 c-b-0 dynamic login-001 login-002",
		"login":     "10.0.0.10 10.0.0.11 10.0.0.12 c-a-0 c-a-1 c-a-2 c-a-3 c-b-0 dynamic",
		"login-002": strings.TrimSuffix(everything, " login-002"),
		"":          "10.0.0.11 10.0.0.12 c-a-3 dynamic",
	} {
		scenario(t, name, func(s *site) {
			result, err := s.destroy(name)
			s.must(err)
			if len(result.Failures) > 0 {
				s.t.Error(result)
			}
			s.wantLeft(left)
			for _, node := range s.slurm.Nodes() {
				off, gone := node.Has(slurm.PoweredDown|slurm.PoweringDown), s.vm(node.Name).Labels[instance.ClusterLabel] == ""
				if off != gone || node.Has(slurm.Drain) || node.Base != slurm.Idle {
					s.t.Errorf("%s is %s", node.Name, node.State())
				}
			}
		})
	}
	scenario(t, "what the daemon has dropped from a group", func(s *site) {
		s.daemon = &control.Status{
			Cluster: "c", Groups: []control.GroupStatus{{Name: "login", Running: 1}},
			Problems: []control.Problem{{Name: "dropped", Nodes: "login-002"}},
		}
		_, err := s.destroy("login-002")
		s.must(err)
		s.wantLeft(strings.TrimSuffix(everything, " login-002"))
	})
	scenario(t, "held and protected", func(s *site) {
		s.hold("c-a-0")
		s.must(s.cloud.SetDeletionProtection(s.vm("c-a-1").ID, true))
		s.Force = true
		result, err := s.destroy("")
		s.must(err)
		s.wantLeft("10.0.0.10 10.0.0.11 10.0.0.12 c-a-0 c-a-1 c-a-3 dynamic")
		if len(result.Kept) != 3 || len(result.Failures) > 0 {
			s.t.Errorf("kept %v, failed %v", result.Kept, result.Failures)
		}
	})
	scenario(t, "what changes during the question", func(s *site) {
		s.Name = "a"
		listing, err := s.List(s.t.Context())
		s.must(err)
		s.hold("c-a-1")
		s.must(s.cloud.Remove(s.vm("c-a-2").ID))
		s.addVM("c-a-2", "", instance.ClusterLabel, "c", instance.ManagedLabel, stamp())
		result, err := s.Run(s.t.Context(), listing)
		s.must(err)
		if len(result.Deleted) != 1 || !slices.Equal(result.PoweredDown, []string{"c-a-0"}) {
			s.t.Errorf("deleted %v, powered down %v", result.Deleted, result.PoweredDown)
		}
	})
}

func TestRefusals(t *testing.T) {
	for text, spoil := range map[string]func(*site){
		"jobs are running on c-a-1": func(s *site) { s.startJob("c-a-1") },
		"whether jobs are running": func(s *site) {
			s.label("c-a-0", instance.ManagedLabel, stamp())
			s.must(s.slurm.StopController("localhost"))
		},
		"cannot read the cloud":      func(s *site) { s.Force = true; s.cloud.SetUnreachable("us-central1-a", true) },
		"what the daemon would make": func(s *site) { s.daemonErr = errors.New("timeout") },
		"min_nodes of nodeset.a": func(s *site) {
			s.Force, s.daemon = true, &control.Status{Cluster: "c", Nodesets: []control.NodesetStatus{{Name: "a", MinNodes: 1}}}
		},
		"reserve_ips": func(s *site) {
			s.daemon = &control.Status{Cluster: "c", Nodesets: []control.NodesetStatus{{Name: "a", ReservesIPs: true}}}
		},
		"jobs are running on c-a-2": func(s *site) { // one slips in just before the drain
			var once sync.Once
			s.onCommand = func(c slurmsim.Command) {
				if c.Changes() {
					once.Do(func() { s.startJob("c-a-2") })
				}
			}
		},
	} {
		scenario(t, text, func(s *site) {
			spoil(s)
			_, err := s.destroy("a")
			s.wantRefusal(err, text)
		})
	}
	for _, name := range []string{"nothing", "dynamic", "a[", "*"} {
		scenario(t, name, func(s *site) {
			_, err := s.destroy(name)
			s.wantRefusal(err, "is no nodeset or group")
		})
	}
	for _, name := range []string{"login", "login-002", ""} {
		scenario(t, "the daemon has "+name, func(s *site) {
			s.daemon = &control.Status{Cluster: "c", Groups: []control.GroupStatus{{Name: "login", Running: 2}}}
			_, err := s.destroy(name)
			s.wantRefusal(err, "instances.login")
		})
	}
	for _, c := range []struct {
		name   string
		logins int // in the file; the daemon has two
		says   string
	}{
		{"c-a-0", 2, `c-a-0 is still configured, in nodeset.a; to delete its VM, run "scontrol update nodename=c-a-0 state=power_down"`},
		{"login-002", 2, "login-002 is still configured, in instances.login; to be rid of it, lower num_instances"},
		{"login-002", 1, `instances.login; the config file no longer calls for that, so run "slurm-gcpd apply" first`},
		{"login", 0, "instances.login; the config file no longer calls for that"},
		{"login", 1, "instances.login (remove the section); edit the config"},
	} {
		scenario(t, fmt.Sprint(c.name, " with logins: ", c.logins), func(s *site) {
			var err error
			s.Config, err = config.Parse("config.toml", fmt.Appendf([]byte(siteConfig),
				"\ninstances.login = { instance_template = 't', hostname = 'login', num_instances = %d }", c.logins))
			s.must(err)
			s.daemon = &control.Status{Cluster: "c", Groups: []control.GroupStatus{{Name: "login", Running: 2}}}
			_, err = s.destroy(c.name)
			s.wantRefusal(err, c.says)
		})
	}
	scenario(t, "the daemon stands by", func(s *site) {
		s.Config.Nodeset("a").MinNodes, s.daemon = 1, &control.Status{Cluster: "c", Role: control.Standby}
		_, err := s.destroy("a")
		s.wantRefusal(err, "min_nodes of nodeset.a")
	})
}

func TestSlurmAfterwards(t *testing.T) {
	scenario(t, "forced, with an administrator's states", func(s *site) {
		job := s.startJob("c-a-0")
		s.must(s.slurm.Admin("update", "nodename=c-a-1", "state=drain", "reason=bad disk"))
		s.must(s.slurm.Admin("update", "nodename=c-a-2", "state=down", "reason=bad cable"))
		s.Force = true
		result, err := s.destroy("a")
		s.must(err)
		time.Sleep(time.Minute)
		drained, _ := s.slurm.Node("c-a-1")
		down, _ := s.slurm.Node("c-a-2")
		if !drained.Has(slurm.Drain) || drained.Reason != "bad disk" || down.Base != slurm.Down || down.Reason != "bad cable" {
			s.t.Errorf("got %+v and %+v", drained, down)
		}
		if j, _ := s.slurm.Job(job); j.State != slurm.Pending || len(result.Deleted) != 3 || len(result.Failures) > 0 {
			s.t.Errorf("the job is %s after: %v", j.State, result)
		}
	})
	scenario(t, "forced without Slurm", func(s *site) {
		s.label("c-b-0", instance.ManagedLabel, stamp())
		s.must(s.slurm.StopController("localhost"))
		s.Force = true
		if result, err := s.destroy("b"); err != nil || len(result.Deleted) != 1 {
			s.t.Errorf("got %v, %v", result, err)
		}
	})
}

func TestFailures(t *testing.T) {
	scenario(t, "each is reported", func(s *site) {
		s.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if r.Write && slices.Contains(r.Names, "c-a-0") {
				return gcesim.Fault{Status: http.StatusForbidden, Message: "no\nDeleted 9 VMs\x1b[2J"}
			}
			return gcesim.Fault{}
		})
		result, err := s.destroy("a")
		s.must(err)
		text := result.String()
		if len(result.Deleted) != 2 || len(result.Failures) != 2 || strings.Contains(text, "\nDeleted 9") || strings.Contains(text, "\x1b") {
			s.t.Error(text)
		}
	})
	scenario(t, "a daemon that deletes first is none", func(s *site) {
		var daemon sync.WaitGroup
		vm := s.vm("c-b-0")
		s.onCommand = func(c slurmsim.Command) {
			if c.Value("state") == string(slurm.SetPowerDownForce) {
				doomed := []gce.Doomed{{Ref: gce.Ref{Project: vm.Project, Zone: vm.Zone, Name: vm.Name, ID: vm.ID}}}
				daemon.Go(func() { s.Cloud.Delete(s.t.Context(), gce.Label{}, doomed, func(gce.Ref, error) {}) })
				time.Sleep(time.Second)
			}
		}
		if result, err := s.destroy("b"); err != nil || len(result.Deleted) != 1 {
			s.t.Errorf("got %v, %v", result, err)
		}
		daemon.Wait()
	})
}

func TestDeleteThatHasWaitedKillsNoJob(t *testing.T) {
	scenario(t, "rate limit", func(s *site) {
		var limited atomic.Bool
		limited.Store(true)
		s.cloud.SetFaults(func(r gcesim.Request) (fault gcesim.Fault) {
			if r.Method == "instances.delete" && limited.Load() {
				fault = gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"}
			}
			return fault
		})
		time.AfterFunc(10*time.Second, func() {
			s.must(s.slurm.Admin("update", "nodename=c-b-0", "state=resume"))
			s.must(s.slurm.StartSlurmd("c-b-0", slurmsim.Slurmd{}))
			s.startJob("c-b-0")
			time.Sleep(5 * time.Second)
			limited.Store(false)
		})
		result, err := s.destroy("b")
		if s.must(err); len(result.Failures) != 1 || !strings.Contains(result.Failures[0].Error, "jobs are running") {
			s.t.Errorf("the failures are %+v", result.Failures)
		}
		s.wantLeft(everything)
		time.Sleep(time.Minute)
	})
}
