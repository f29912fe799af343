package ownership

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// The literals are on running VMs, and can never change.
func TestIdentityIsPinned(t *testing.T) {
	for _, c := range []struct{ name, host, stamp string }{
		{"hpc", "controller", "v2-yuwluil6"},
		{"HPC", "Controller.example.org", "v2-yuwluil6"},
		{"staging", "controller", "v2-zi5aj7a7"},
		{"hpc", "moved", "v2-i2jyaooc"},
		{"", "controller", ""},
	} {
		if got := IdentityOf(c.name, c.host).Stamp(""); got != c.stamp {
			t.Errorf("%s on %s: got %q, want %q", c.name, c.host, got, c.stamp)
		}
	}
}

func parse(t *testing.T, keys string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("config.toml", []byte("cluster = 'c'\nproject = 'p'\nregion = 'us-central1'\n[nodeset.n]\ninstance_template = 't'\n"+keys))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func nodeVM(id uint64, ip string) instance.VM {
	return instance.VM{
		Ref: gce.Ref{Project: "p", Zone: "us-central1-a", Name: "c-n-0", ID: id}, Cluster: "c", IP: ip, Status: gce.Running, Role: instance.Role{Node: true},
	}
}

func TestWorker(t *testing.T) {
	plain, static := parse(t, "max_nodes = 1"), parse(t, "static_ips = ['10.0.0.1']")
	one, two := []instance.VM{nodeVM(1, "10.0.0.1")}, []instance.VM{nodeVM(1, "10.0.0.1"), nodeVM(2, "10.0.0.2")}
	for name, c := range map[string]struct {
		cfg      *config.Config
		base     slurm.Base
		flags    slurm.Flags
		addr     string
		vms      []instance.VM
		recorded uint64
		want     int
	}{
		"by its address":                {plain, slurm.Allocated, 0, "10.0.0.2", two, 0, 1},
		"another address":               {plain, slurm.Allocated, 0, "10.0.0.9", one, 0, -1},
		"the controller itself":         {plain, slurm.Allocated, 0, "127.0.0.1", one, 0, -1},
		"by its name":                   {plain, slurm.Idle, slurm.Drain, "c-n-0", one, 0, 0},
		"by its name, which two have":   {plain, slurm.Idle, 0, "c-n-0", two, 0, -1},
		"by its name, but ours is gone": {plain, slurm.Idle, 0, "c-n-0", one, 7, -1},
		"by its name, and silent":       {plain, slurm.Idle, slurm.NotResponding, "c-n-0", one, 0, -1},
		"on its way down":               {plain, slurm.Idle, slurm.PoweringDown, "10.0.0.1", one, 0, 0},
		"off":                           {plain, slurm.Idle, slurm.PoweredDown, "10.0.0.1", one, 0, -1},
		"booting":                       {plain, slurm.Allocated, slurm.PoweringUp, "10.0.0.1", one, 0, -1},
		"static":                        {static, slurm.Allocated, slurm.PowerDownRequested, "10.0.0.1", one, 0, 0},
		"static, and just failed":       {static, slurm.Down, slurm.PowerDownRequested, "10.0.0.1", one, 0, -1},
		"static, and on its way down":   {static, slurm.Idle, slurm.PoweringDown, "10.0.0.1", one, 0, -1},
	} {
		node, recorded := slurm.Node{Name: "c-n-0", Base: c.base, Flags: c.flags, Addr: c.addr, BootTime: time.Unix(1, 0)}, gce.Ref{ID: c.recorded}
		if got := Worker(c.cfg, node, c.vms, recorded); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
		if node.BootTime = (time.Time{}); Worker(c.cfg, node, c.vms, recorded) >= 0 {
			t.Errorf("%s: a node that has never registered has a worker", name)
		}
	}
}

func TestRecordsWaitForSlurmAndNamesExpire(t *testing.T) {
	id, now := IdentityOf("c", "h"), time.Unix(1e9, 0)
	registry := NewRegistry(parse(t, "max_nodes = 1"), store.State{Estate: &store.Estate{Identity: id, Named: []string{"vm/1", "vm/2"}}})
	if got := registry.VM(nodeVM(1, "")); got.Standing != instance.Undecided || got.Ours {
		t.Errorf("before Slurm has answered: %+v", got)
	}
	registry.Identify(id, false)
	for range 3 {
		if got := registry.VM(nodeVM(1, "")); !got.Ours {
			t.Errorf("afterwards: %+v", got)
		}
		registry.Tidy(now)
		now = now.Add(namesKeptFor)
	}
	if named := registry.Estate().Named; len(named) != 1 || named[0] != "vm/1" {
		t.Errorf("still named: %v", named)
	}
}

func TestStandings(t *testing.T) {
	ours, theirs := IdentityOf("c", "h"), IdentityOf("staging", "h")
	registry := NewRegistry(parse(t, "max_nodes = 1"), store.NewState())
	registry.Identify(ours, false)
	for _, c := range []struct {
		cluster string
		id      gce.Identity
		want    instance.Standing
	}{
		{"c", ours, instance.Own},
		{"c", theirs, instance.Foreign},
		{"c", "", instance.Unmarked},
		{"", ours, instance.Stranger},
		{"other", "", instance.Stranger},
		{"other", theirs, instance.Stranger},
		{"renamed", ours, instance.Own},
		{"renamed", "", instance.Unmarked},
		{"renamed", theirs, instance.Stranger},
	} {
		vm := nodeVM(1, "")
		vm.Cluster, vm.Identity = c.cluster, c.id
		if vm = registry.VM(vm); vm.Standing != c.want || vm.Ours != (c.want == instance.Own) {
			t.Errorf("%+v: got %d, ours %t", c, vm.Standing, vm.Ours)
		}
	}
}

func TestWhatOurVMsUse(t *testing.T) {
	ours, before := IdentityOf("c", "h"), IdentityOf("c", "before")
	registry := NewRegistry(parse(t, "max_nodes = 1"), store.NewState())
	registry.Identify(ours, false)
	vm := nodeVM(1, "10.0.0.1")
	vm.Policy, vm.Identity = "used", ours
	use := UseOf(slices.Values([]instance.VM{registry.VM(vm)}))
	policy := func(name, cluster string, id gce.Identity) instance.Standing {
		return registry.Policy(gce.Policy{Project: "p", Region: "us-central1", Name: name, Cluster: cluster, Identity: id}, use)
	}
	address := func(id gce.Identity) instance.Standing {
		return registry.Address(gce.Address{Project: "p", Region: "us-central1", IP: netip.MustParseAddr(vm.IP), Cluster: "c", Identity: id}, use)
	}
	got := []instance.Standing{policy("used", "other", ""), policy("unused", "c", ""), policy("used", "c", before), address(before), address("")}
	if want := []instance.Standing{instance.Stranger, instance.Unmarked, instance.Own, instance.Foreign, instance.Own}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
