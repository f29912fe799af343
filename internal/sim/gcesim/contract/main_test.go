package contract

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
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
	realProject     = flag.String("project", "", "make real, billed VMs in this `project`; default: use the simulator")
	realZone        = flag.String("zone", "us-central1-a", "the `zone` in that project")
	realSubnet      = flag.String("subnet", "default", "the `subnetwork` in that zone's region")
	realTPUZone     = flag.String("tpu-zone", "us-central1-b", "a `zone` of that region that has v6e TPUs")
	realReservation = flag.String("tpu-reservation", "", "the `name` of a reservation of eight such chips there")
	release         = flag.String("release", "devel", "the `version` to name in the report")
)

func testRealProject(t *testing.T) {
	at := place{*realProject, *realZone, *realSubnet, *realTPUZone, *realReservation}
	if !strings.HasPrefix(at.tpuZone, at.zone[:strings.LastIndexByte(at.zone, '-')+1]) {
		t.Fatalf("the zones %s and %s are in different regions; set GCE_TPU_ZONE", at.zone, at.tpuZone)
	}
	// An interrupt fails the test under way, which then cleans up.
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var findings []*finding
	for _, a := range assumptions() {
		if ctx.Err() == nil {
			t.Run(a.name, func(t *testing.T) {
				f := &finding{name: a.name, verdict: holds}
				findings = append(findings, f)
				a.test(newProject(ctx, t, at, connection{restrict: asNewAccount}, f))
			})
		}
	}
	title := fmt.Sprintf("make test-gce of %s, in %s on %s", *release, at.zone, time.Now().UTC().Format(time.DateOnly))
	fmt.Printf("\nTo report this run, paste:\n\n%s\n\n", report(title, at.id, findings))
}

func TestAssumptions(t *testing.T) {
	if *realProject != "" {
		testRealProject(t)
		return
	}
	gentle := gcesim.Lenient{
		FullPages: true, PatientWait: true, SortFilteredLists: true, QuietRollback: true, HideFailedVMs: true, ExplainEveryVM: true,
		ChildRequestIDs: true, RegionalNameCheck: true, RetryFailedRequests: true, DeleteWhileCreating: true, HighEphemeralIPs: true,
	}
	for _, a := range assumptions() {
		t.Run(a.name, func(t *testing.T) {
			simulate(t, gcesim.Options{ListLag: time.Minute, Limits: gcesim.Limits{BulkInserts: 10}}, a.test)
			simulate(t, gcesim.Options{Lenient: gentle, HideAIZones: true}, a.test)
		})
	}
}

// simulate runs a test in virtual time, and wants it to leave nothing behind.
func simulate(t *testing.T, opts gcesim.Options, test func(*project)) {
	synctest.Test(t, func(t *testing.T) {
		opts.InsertDuration, opts.DeleteDuration, opts.OperationDuration = 20*time.Second, 40*time.Second, 2*time.Second
		cloud := gcesim.New(opts)
		cloud.AddRegion("p", "us-central1")
		cloud.AddRegion("p", "us-south1", "us-south1-a", "us-south1-ai1b")
		cloud.SetCapacity(gcesim.Pool{Zone: "us-central1-b", MachineType: "a2-highgpu-1g"}, 0)
		reserved := gcesim.Reservation{
			Project: "p", Zone: "us-central1-b", Name: "chips", Count: 8, TPUFamily: "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E", Binds: opts.HideAIZones,
		}
		if err := cmp.Or(cloud.SetQuota("p", "us-central1", "CPUS", 100), cloud.AddReservation(reserved)); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			defer cloud.Close()
			time.Sleep(time.Hour)
			if left := fmt.Sprint(cloud.VMs(), cloud.Addresses(), cloud.Policies(), cloud.MIGs(), cloud.RegionTemplates()); left != "[] [] [] [] []" {
				t.Errorf("left behind: %s", left)
			}
		})
		const nowhere = "http://127.0.0.1:1" // the transport opens no socket
		via := connection{
			sdk:     []option.ClientOption{option.WithEndpoint(nowhere), option.WithHTTPClient(&http.Client{Transport: restricted{cloud: cloud}})},
			config:  config.Compute{Endpoint: nowhere},
			options: gce.Options{Transport: restricted{cloud: cloud}},
		}
		via.restrict = func(p *project, permissions []string) (*gce.Client, error) {
			return gce.New(p.ctx, via.config, gce.Options{Transport: restricted{cloud, permissions}})
		}
		p := newProject(context.Background(), t, place{"p", "us-central1-a", "default", "us-central1-b", "chips"}, via, &finding{verdict: holds})
		if test(p); p.finding.verdict == unsettled {
			t.Errorf("not settled: %q", p.finding.notes)
		}
	})
}

// restricted gives the simulator's one caller fewer permissions, or with none named all. The tests use one client at a time.
type restricted struct {
	cloud       *gcesim.Cloud
	permissions []string
}

func (r restricted) RoundTrip(request *http.Request) (*http.Response, error) {
	r.cloud.SetGrants(func(_, permission string) bool {
		return r.permissions == nil || slices.Contains(r.permissions, permission)
	})
	return r.cloud.Transport().RoundTrip(request)
}

func TestCleansUpUnfinishedWork(t *testing.T) {
	simulate(t, gcesim.Options{ListLag: time.Hour}, func(p *project) {
		p.accepted(p.insert(p.vm("single"), newID()))
		p.accepted(p.regionalBulk(p.bulkBody(2, "a", "b"), newID()))
		for _, cr := range []gce.Creation{p.flexOrder(), p.sliceOrder(p.tpuTemplate(), config.Spot)} {
			if _, failure := p.buy(p.client, cr); failure != nil {
				p.Errorf("%v", failure)
			}
		}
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
