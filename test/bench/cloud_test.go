//go:build bench

package bench

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	project = "my-project"
	region  = "us-central1"

	requestLatency    = 50 * time.Millisecond
	operationDuration = time.Second
	// writesInFlight is what the floors of many single calls allow.
	writesInFlight = 500
)

// cloud is the simulator over HTTP, with a record of when things arrived.
type cloud struct {
	*gcesim.Cloud
	url  string
	site *site

	mu       sync.Mutex
	requests []arrival
	changes  []arrival    // of VMs
	listed   atomic.Int64 // first pages of lists
}

type arrival struct {
	at    time.Time
	what  string // the method, or the kind of change
	name  string // the first that it names
	write bool
}

func newCloud(s *site) *cloud {
	c := &cloud{site: s}
	opts := gcesim.Options{
		RequestLatency: requestLatency, InsertDuration: operationDuration, DeleteDuration: operationDuration, OperationDuration: operationDuration,
		Shortage: gcesim.ShortageInOperation, Lenient: gcesim.Lenient{FullPages: true, PatientWait: true},
		OnRequest: func(r gcesim.Request) {
			a := arrival{at: r.Time, what: r.Method, write: r.Write}
			if len(r.Names) > 0 {
				a.name = r.Names[0]
			}
			if c.add(&c.requests, a); r.Method == "instances.list" && !r.Continues {
				c.listed.Add(1)
			}
		},
		OnMutation: func(m gcesim.Mutation) { c.add(&c.changes, arrival{m.Time, string(m.Kind), m.VM.Name, true}) },
	}
	if prefix := s.setup.slurmdOn; prefix != "" {
		opts.OnBoot = func(vm gcesim.VM) {
			if strings.HasPrefix(vm.Name, prefix) {
				time.AfterFunc(s.setup.boot, func() { s.StartSlurmd(vm.Name) })
			}
		}
		opts.OnDeath = func(vm gcesim.VM) { s.KillSlurmd(vm.Name) }
	}
	c.Cloud = gcesim.New(opts)
	c.AddRegion(project, region)
	s.check(c.AddSubnet(gcesim.Subnet{Project: project, Region: region, Name: "hpc", CIDR: "127.64.0.0/14"}))
	// A record as Cluster Toolkit's templates make it, most of which is metadata.
	template := gcesim.Template{
		Project: project, Name: "compute", NICs: []gcesim.NIC{{Subnet: "hpc"}}, Tags: []string{"hpc"},
		Labels:   map[string]string{"ghpc_blueprint": "hpc-slurm", "ghpc_deployment": "hpc", "ghpc_module": "nodeset", "ghpc_role": "compute"},
		Metadata: map[string]string{"startup-script": strings.Repeat("# join the cluster\n", 250), "enable-oslogin": "TRUE"},
		Disks:    []gcesim.Disk{{SizeGB: 50}, {SizeGB: 100}},
	}
	c.AddTemplate(template)
	for i := range s.setup.templates {
		template.Name = fmt.Sprint("t", i)
		c.AddTemplate(template)
	}
	server := httptest.NewServer(c.Cloud)
	c.url = server.URL
	s.t.Cleanup(func() {
		c.Close()
		server.Close()
	})
	return c
}

func (c *cloud) add(to *[]arrival, a arrival) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*to = append(*to, a)
}

func (c *cloud) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests, c.changes = nil, nil
}

// since returns what has arrived since a time and matches.
func (c *cloud) since(began time.Time, list *[]arrival, match func(arrival) bool) (found []arrival) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range *list {
		if !a.at.Before(began) && match(a) {
			found = append(found, a)
		}
	}
	slices.SortFunc(found, func(a, b arrival) int { return a.at.Compare(b.at) })
	return found
}

// waitRequests returns when the last of so many calls of a method arrived, that name something with the prefix.
func (c *cloud) waitRequests(began time.Time, method, prefix string, count int) time.Time {
	return c.wait(began, &c.requests, method, prefix, count)
}

// waitChanges is waitRequests for the calls that were not refused, and counts VMs.
func (c *cloud) waitChanges(began time.Time, kind gcesim.MutationKind, prefix string, count int) time.Time {
	return c.wait(began, &c.changes, string(kind), prefix, count)
}

func (c *cloud) wait(began time.Time, list *[]arrival, what, prefix string, count int) time.Time {
	c.site.t.Helper()
	for got := 0; ; {
		var found []arrival
		c.site.WaitFor(what, func() bool {
			found = c.since(began, list, func(a arrival) bool { return strings.HasSuffix(a.what, what) && strings.HasPrefix(a.name, prefix) })
			return len(found) > got
		})
		if got = len(found); got >= count {
			return found[count-1].at
		}
	}
}

func (c *cloud) reads(from, to time.Time) float64 {
	return float64(len(c.since(from, &c.requests, func(a arrival) bool { return !a.write && a.at.Before(to) })))
}

// waitSync returns as soon as the next sync begins, which it does by listing each zone.
func (c *cloud) waitSync() {
	c.site.t.Helper()
	for seen, began := c.listed.Load(), time.Now(); c.listed.Load() == seen; time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			c.site.t.Fatal("no sync began")
		}
	}
	time.Sleep(requestLatency / 2) // the other zones' lists
}
