package gce

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	project = "p"
	region  = "us-central1"
	zoneA   = region + "-a"
	zoneB   = region + "-b"
	zoneC   = region + "-c"
)

func ourCluster() Label { return Label{"cluster", "hpc"} }

// world is the real SDK and our client over a simulated cloud.
type world struct {
	*testing.T
	cloud  *gcesim.Cloud
	client *Client

	mu       sync.Mutex
	requests []gcesim.Request
}

// simulate runs a test in virtual time.
func simulate(t *testing.T, opts gcesim.Options, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		opts.RequestLatency = cmp.Or(opts.RequestLatency, 50*time.Millisecond)
		opts.InsertDuration = cmp.Or(opts.InsertDuration, 10*time.Second)
		opts.DeleteDuration = cmp.Or(opts.DeleteDuration, 20*time.Second)
		w := newWorld(t, opts)
		w.connect(config.Compute{}, Options{})
		test(w)
	})
}

func newWorld(t *testing.T, opts gcesim.Options) *world {
	w := &world{T: t}
	opts.OnRequest = func(r gcesim.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.requests = append(w.requests, r)
	}
	w.cloud = gcesim.New(opts)
	t.Cleanup(w.cloud.Close)
	w.cloud.AddRegion(project, region)
	for i, name := range []string{"hpc", "storage", "other"} {
		w.must(w.cloud.AddSubnet(gcesim.Subnet{
			Project: project, Region: region, Name: name, CIDR: fmt.Sprintf("10.%d.0.0/16", i),
			DualStack: true, SecondaryRanges: map[string]string{"pods": fmt.Sprintf("10.10%d.0.0/16", i)},
		}))
	}
	w.cloud.AddTemplate(gcesim.Template{
		Project: project, Name: "t", Tags: []string{"ssh"}, Metadata: map[string]string{"startup-script": "boot"},
		NICs: []gcesim.NIC{{Subnet: "hpc", External: true}, {Subnet: "storage", Type: "GVNIC"}},
	})
	return w
}

// connect replaces the client. Unless told otherwise, it reaches the simulator in memory.
func (w *world) connect(cfg config.Compute, opts Options) {
	opts.Jitter = func() float64 { return 0.5 } // or a deadline would at times fall within a request
	if cfg.Endpoint == "" {
		cfg.Endpoint, opts.Transport = "http://127.0.0.1:1", w.cloud.Transport()
	}
	client, err := New(w.Context(), cfg, opts)
	w.must(err)
	w.client = client
	w.Cleanup(client.Close)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// blueprint applies a nodeset's keys, as TOML, to the template "t" or the one they name.
func (w *world) blueprint(keys string) *Blueprint {
	w.Helper()
	if !strings.Contains(keys, "instance_template") {
		keys = "instance_template = 't'\n" + keys
	}
	cfg, err := config.Parse("c.toml", fmt.Appendf(nil, "cluster = 'hpc'\nproject = %q\nregion = %q\n[nodeset.a]\nmax_nodes = 1\n%s", project, region, keys))
	w.must(err)
	template, err := w.client.Template(w.Context(), cfg.Nodesets[0].Template)
	w.must(err)
	return template.With(cfg.Nodesets[0].Machine)
}

func names(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint(prefix, "-", i)
	}
	return all
}

func (w *world) creation(names []string, zones ...string) Creation {
	return Creation{
		Order:     Order{RequestID: uuid.NewString(), Project: project, Region: region, Zones: zones, Names: names},
		Blueprint: w.blueprint(""), Labels: map[string]string{"cluster": "hpc"},
	}
}

// create sends a creation and counts its outcomes: "made", "older", "none" or an error's class.
func (w *world) create(cr Creation) string {
	return tallyOutcomes(cr.Order, w.client.Create(w.Context(), cr))
}

func tallyOutcomes(order Order, outcomes map[string]Outcome) string {
	counts := map[string]int{}
	for _, outcome := range outcomes {
		switch {
		case outcome.VM != nil && order.Made(*outcome.VM):
			counts["made"]++
		case outcome.VM != nil:
			counts["older"]++
		case outcome.Err != nil:
			counts[string(outcome.Err.Class)]++
		default:
			counts["none"]++
		}
	}
	return strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(counts), "map["), "]")
}

func expect[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) addVM(name, zone string) Ref {
	vm, err := w.cloud.AddVM(gcesim.VM{Project: project, Zone: zone, Name: name, Labels: map[string]string{"cluster": "hpc"}})
	w.must(err)
	return Ref{project, zone, name, vm.ID}
}

// fail gives the first calls of a method a fault.
func (w *world) fail(method string, times int64, fault gcesim.Fault) {
	var seen atomic.Int64
	w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
		if r.Method == method && seen.Add(1) <= times {
			return fault
		}
		return gcesim.Fault{}
	})
}

func (w *world) calls(method string) []gcesim.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(r gcesim.Request) bool { return r.Method != method })
}

func (w *world) atMost(method string, most int) {
	w.Helper()
	if n := len(w.calls(method)); n > most {
		w.Errorf("%d calls of %s, want at most %d", n, method, most)
	}
}
