package plan

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	twenty = "[nodeset.cpu]\nmax_nodes = 20\n"
	static = "[nodeset.cpu]\nstatic_ips = ['10.0.8.10-13']\n"
	login  = "[instances.login]\nnum_instances = 2\n"
)

func hold(vm *gcesim.VM) { vm.Labels[instance.HoldLabel] = "true" }

func TestNodesets(t *testing.T) {
	scenario(t, "unchanged", twenty+login, func(s *site) {
		s.up("hpc-cpu-[0-3]")
		s.create("hpc-login-[001-002]")
		s.must(s.slurm.AddNodes(slurmsim.NodeSpec{Names: "onprem[1-4],hpc-big-0", Static: true}))
		text, err := json.Marshal(s.want(twenty + "zones = ['us-central1-b']\nmachine_type = 'n2-standard-2'\n" + login))
		if want := `{"changes":[],"notes":[],"slurm":{"regenerate":false,"restart":false},"daemon":{"reload":false},"cost":{`; err != nil || !strings.HasPrefix(string(text), want) {
			s.Errorf("got %s, %v", text, err)
		}
	})
	scenario(t, "three added and one raised", twenty, func(s *site) {
		s.up("hpc-cpu-[0-9]")
		edited := "[nodeset.cpu]\nmax_nodes = 100\n"
		for _, size := range []int{4, 16, 64} {
			edited += fmt.Sprintf("[nodeset.highmem%d]\nmachine_type = 'n2-highmem-%[1]d'\nmax_nodes = 10\nmin_nodes = 1\n", size)
		}
		want := []string{
			"update nodeset.cpu: your edit: the list of nodes changes | max_nodes 20>100 | nodes hpc-cpu-[0-19]>hpc-cpu-[0-99]",
			"create nodeset.highmem16: your edit...", "create nodeset.highmem4: your edit...", "create nodeset.highmem64: your edit...",
		}
		p := s.want(edited, want...)
		if !p.Slurm.Regenerate || !p.Slurm.Restart || !strings.HasSuffix(p.String(), "Plan: 3 to create, 1 to update, 0 to replace, 0 to delete.\n") {
			s.Error(p)
		}
		s.render(s.parse(edited))
		if p := s.want(edited, want...); p.Slurm.Regenerate || !p.Slurm.Restart {
			s.Errorf("after slurm-conf: %+v", p.Slurm)
		}
		s.must(os.WriteFile(s.cfg.Slurm.Conf, []byte("NodeName=hpc-cpu-[0-19] State=CLOUD\n"), 0o600))
		if p := s.want(edited, want...); !p.Slurm.Regenerate || s.want(twenty).Slurm.Advice != "" {
			s.Errorf("with the site's own nodes: %+v", p.Slurm)
		}
	})
	scenario(t, "shrunk and removed", twenty+"[nodeset.old]\nnodes = 'x[1-4]'", func(s *site) {
		s.up("hpc-cpu-[8-11]")
		s.startJob("hpc-cpu-11")
		s.want("[nodeset.cpu]\nmax_nodes = 10",
			"update nodeset.cpu: your edit: the list of nodes changes | max_nodes 20>10...",
			"delete nodeset.old: your edit...", "delete hpc-cpu-[10-11]: your edit...", "note hpc-cpu-11: jobs are running...")
		s.must(s.slurm.RemoveNodes("hpc-cpu-[10-19],x[1-4]"))
		s.want("[nodeset.cpu]\nmax_nodes = 10", "note hpc-cpu-[10-11]: labelled as this cluster's...")
	})
	scenario(t, "the last one removed", twenty, func(s *site) {
		s.up("hpc-cpu-0")
		s.want("", "delete nodeset.cpu: your edit...", "delete hpc-cpu-0: your edit...")
	})
	scenario(t, "min_nodes and an orphan", twenty, func(s *site) {
		s.up("hpc-cpu-0")
		s.create("hpc-cpu-7")
		if p := s.want(twenty+"min_nodes = 3", "create hpc-cpu-[1-2]: it is one of min_nodes...", "delete hpc-cpu-7: orphan..."); !p.Slurm.Regenerate || p.Slurm.Restart {
			s.Errorf("got %+v", p.Slurm)
		}
	})
}

func TestReplacements(t *testing.T) {
	scenario(t, "a trigger", twenty, func(s *site) {
		s.up("hpc-cpu-[0-9]")
		s.up("hpc-cpu-10", hold)
		s.up("hpc-cpu-11", func(vm *gcesim.VM) { vm.DeletionProtection = true })
		s.up("hpc-cpu-12")
		s.admin("hpc-cpu-12", "state=drain", "reason=bad disk")
		s.startJob("hpc-cpu-[0-2]")
		s.startJob("hpc-cpu-3")
		s.admin("hpc-cpu-[3-4]", "state=drain", "reason=slurm-gcpd: stale: replace_trigger has changed")
		const passed = ": out of date (replace_trigger changed), but skipped: "
		p := s.want(twenty+"replace_trigger = '2'", "replace hpc-cpu-[0-9]: replace_trigger changed",
			"note hpc-cpu-10"+passed+"it is held", "note hpc-cpu-11"+passed+"it is protected...", "note hpc-cpu-12"+passed+"an administrator...")
		if c := p.Changes[0]; !slices.Equal(c.Jobs, []slurm.JobID{1, 2}) || c.Budget != 2 || p.Slurm.Regenerate {
			s.Errorf("got %+v", p)
		}
		s.want(twenty, "update hpc-cpu-[3-4]: its replacement is called off...", "note hpc-cpu-10: held...")
	})
	scenario(t, "the replace command", twenty, func(s *site) {
		s.up("hpc-cpu-0")
		s.admin("hpc-cpu-0", "state=drain", "reason="+fleet.SlurmReason(fleet.Stale, `"slurm-gcpd replace" was run`))
		s.want(twenty, `replace hpc-cpu-0: "slurm-gcpd replace" was run`)
	})
	scenario(t, "an edit", twenty, func(s *site) {
		s.up("hpc-cpu-[0-9]")
		s.startJob("hpc-cpu-[0-3]")
		edit := "machine_type = 'n2-standard-4'\nprovisioning = 'spot'\nmetadata = { key = 'new-secret', more = 'secret' }\naccess_config = {}\n"
		p := s.want(twenty+edit, "update nodeset.cpu: your edit...",
			"replace hpc-cpu-[0-9]: your edit | machine_type n2-standard-2>n2-standard-4 | provisioning standard>spot"+
				" | metadata.key (hidden)>(hidden) | metadata.more >(hidden) | nic0 hpc>hpc with an external address")
		if text, _ := json.Marshal(p); strings.Contains(string(text)+p.String(), "secret") {
			s.Errorf("a metadata value shows in %s", text)
		}
		s.want(twenty+"provisioning = 'spot'\nreplace.when = 'trigger'", "note hpc-cpu-[0-9]: differs from the config (your edit)...")
	})
	scenario(t, "the template", twenty, func(s *site) {
		s.up("hpc-cpu-0")
		s.template.Metadata = nil
		s.cloud.AddTemplate(s.template)
		s.want(twenty, "replace hpc-cpu-0: the template changed | metadata.key (hidden)>")
	})
	scenario(t, "5,000 scattered nodes fit on a screen", "[nodeset.cpu]\nmax_nodes = 5000", func(s *site) {
		s.up("hpc-cpu-[0-4999]", func(vm *gcesim.VM) {
			if strings.HasSuffix(vm.Name, "7") {
				hold(vm)
			}
		})
		p, err := s.plan("[nodeset.cpu]\nmax_nodes = 5000\nreplace_trigger = '2'")
		s.must(err)
		if len(p.Changes) != 1 || p.Changes[0].Count != 4500 || len(p.String()) > 1000 {
			s.Error(p)
		}
	})
	scenario(t, "groups", twenty+login, func(s *site) {
		s.create("hpc-login-001")
		s.want(twenty+login, "create hpc-login-002: instances.login calls for it...")
		s.must(s.cloud.Stop(s.create("hpc-login-002")[0].ID))
		s.want(twenty+login+"replace_trigger = '2'", "replace hpc-login-001: replace_trigger changed",
			"note hpc-login-002: out of date (replace_trigger changed), but skipped: it is stopped")
		s.want(twenty, `note hpc-login-[001-002]: dropped from the config, and kept; only "slurm-gcpd destroy login" deletes it`)
	})
}

func TestInPlace(t *testing.T) {
	const labelled = twenty + "labels = { team = 'ml' }\n"
	scenario(t, "labels", labelled, func(s *site) {
		s.up("hpc-cpu-[0-1]")
		s.want(twenty+"labels = { team = 'cfd' }", "update hpc-cpu-[0-1]: your edit | labels.team ml>cfd")
		s.want(twenty, "update hpc-cpu-[0-1]: your edit or the template dropped a label | labels.team ml>")
		s.template.Labels = map[string]string{"os": "rocky"}
		s.cloud.AddTemplate(s.template)
		s.want(labelled, "update hpc-cpu-[0-1]: the template changed | labels.os >rocky")
	})
	scenario(t, "by hand", labelled, func(s *site) {
		s.up("hpc-cpu-0", func(vm *gcesim.VM) { vm.Labels["team"] = "mine" })
		s.up("hpc-cpu-1", func(vm *gcesim.VM) { vm.MachineType = "n2-standard-8" })
		s.up("hpc-cpu-[2-3]", func(vm *gcesim.VM) { delete(vm.Labels, instance.SpecLabel) })
		s.want(labelled, "update hpc-cpu-0: someone changed the VM by hand | labels.team mine>ml", "update hpc-cpu-[2-3]: it has no label of its settings...",
			"note hpc-cpu-1: machine type n2-standard-8, not n2-standard-2: someone changed the VM by hand...")
	})
}

func TestAddresses(t *testing.T) {
	scenario(t, "edits", static, func(s *site) {
		s.up("hpc-cpu-[0-1]")
		s.want(strings.Replace(static, "8.10", "9.10", 1), "replace hpc-cpu-[0-1]: your edit | address 10.0.8.10-10.0.8.11>10.0.9.10-10.0.9.11")
		if _, err := s.plan(strings.Replace(static, "10-13", "11-14", 1)); err == nil || !strings.Contains(err.Error(), "gives 10.0.8.11 to hpc-cpu-0") {
			s.Errorf("a running node's address given to another: %v", err)
		}
	})
	scenario(t, "reservations", static, func(s *site) {
		stamp := ":" + identity().Stamp("")
		for i, mark := range map[int]string{10: "", 20: "slurm-gcpd:hpc:cpu" + stamp, 21: "slurm-gcpd:hpc:gone\n\x1b[2J" + stamp, 22: "slurm-gcpd:other:cpu", 23: "slurm-gcpd:hpc:cpu"} {
			_, err := s.cloud.AddAddress(gcesim.Address{Project: "p", Region: "us-central1", Name: fmt.Sprint("a", i), Subnet: "hpc", IP: fmt.Sprint("10.0.8.", i), Description: mark})
			s.must(err)
		}
		p := s.want(static+"reserve_ips = true", "create 10.0.8.11-10.0.8.13: reserve_ips...", "delete 10.0.8.20: your edit...", "note 10.0.8.21: reserved for...",
			"note : labelled with this cluster's name and no identity, and left alone: the address 10.0.8.23...")
		if !strings.Contains(p.String(), `destroy gone\n\x1b[2J`) {
			s.Errorf("text from the cloud is not spelt out: %q", p)
		}
	})
}

func TestUnknownIsNotAbsent(t *testing.T) {
	denyAddresses := func(s *site) {
		s.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
			if r.Method == "addresses.list" {
				f.Status = http.StatusForbidden
			}
			return f
		})
	}
	for text, spoil := range map[string]func(*site){
		"us-central1-c":     func(s *site) { s.cloud.SetUnreachable("us-central1-c", true) },
		"instance template": func(s *site) { s.cloud.RemoveTemplate("p", "", "t") },
		"list addresses":    denyAddresses,
		"reading Slurm":     func(s *site) { s.must(s.slurm.StopController("localhost")) },
	} {
		scenario(t, text, static, func(s *site) {
			spoil(s)
			if p, err := s.plan(static + "reserve_ips = true"); err == nil || !strings.Contains(err.Error(), text) {
				s.Errorf("got %v, %v", p, err)
			}
		})
	}
	scenario(t, "a right that is not needed", twenty, func(s *site) {
		denyAddresses(s)
		s.want(twenty)
	})
}
