package contract

import (
	"context"
	"flag"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/api/option"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// Flags and not variables of the environment, which a plain "go test" could inherit.
var (
	realProject = flag.String("project", "", "make real, billed VMs in this `project`; default: use the simulator")
	realZone    = flag.String("zone", "us-central1-a", "the `zone` in that project")
	realSubnet  = flag.String("subnet", "default", "the `subnetwork` in that zone's region")
)

func TestAssumptions(t *testing.T) {
	if *realProject != "" {
		// An interrupt fails the test under way, which then cleans up.
		ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		for _, a := range assumptions() {
			if ctx.Err() == nil {
				t.Run(a.name, func(t *testing.T) {
					a.test(newProject(ctx, t, place{*realProject, *realZone, *realSubnet}, connection{}))
				})
			}
		}
		return
	}
	gentle := gcesim.Lenient{
		FullPages: true, PatientWait: true, SortFilteredLists: true, QuietRollback: true, HideFailedVMs: true, ExplainEveryVM: true,
		ChildRequestIDs: true, RegionalNameCheck: true, RetryFailedRequests: true, DeleteWhileCreating: true, HighEphemeralIPs: true,
	}
	for _, a := range assumptions() {
		t.Run(a.name, func(t *testing.T) {
			simulate(t, gcesim.Options{ListLag: time.Minute, Limits: gcesim.Limits{BulkInserts: 10}}, a.test)
			simulate(t, gcesim.Options{Lenient: gentle}, a.test)
		})
	}
}

// simulate runs a test in virtual time, and wants it to leave nothing behind.
func simulate(t *testing.T, opts gcesim.Options, test func(*project)) {
	synctest.Test(t, func(t *testing.T) {
		opts.InsertDuration, opts.DeleteDuration, opts.OperationDuration = 20*time.Second, 40*time.Second, 2*time.Second
		cloud := gcesim.New(opts)
		cloud.AddRegion("p", "us-central1")
		if err := cloud.SetQuota("p", "us-central1", gcesim.QuotaCPUs, 100); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			defer cloud.Close()
			time.Sleep(time.Hour)
			if vms, addresses, policies := cloud.VMs(), cloud.Addresses(), cloud.Policies(); len(vms)+len(addresses)+len(policies) > 0 {
				t.Errorf("left behind: %v %v %v", vms, addresses, policies)
			}
		})
		const nowhere = "http://127.0.0.1:1" // the transport opens no socket
		test(newProject(context.Background(), t, place{"p", "us-central1-a", "default"}, connection{
			sdk:     []option.ClientOption{option.WithEndpoint(nowhere), option.WithHTTPClient(&http.Client{Transport: cloud.Transport()})},
			config:  config.Compute{Endpoint: nowhere},
			options: gce.Options{Transport: cloud.Transport()},
		}))
	})
}

func TestCleansUpUnfinishedWork(t *testing.T) {
	simulate(t, gcesim.Options{ListLag: time.Hour}, func(p *project) {
		p.accepted(p.insert(p.vm("single"), newID()))
		p.accepted(p.regionalBulk(p.bulkBody(2, "a", "b"), newID()))
	})
}

func TestDocsListEveryAssumption(t *testing.T) {
	docs, err := os.ReadFile("../../../../docs/assumptions.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range assumptions() {
		if !strings.Contains(string(docs), "| `"+a.name+"` |") {
			t.Errorf("docs/assumptions.md lacks %s", a.name)
		}
	}
}
