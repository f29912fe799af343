package gcesim_test

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	project  = "p"
	region   = "us-central1"
	zoneA    = "us-central1-a"
	zoneB    = "us-central1-b"
	zoneC    = "us-central1-c"
	template = "global/instanceTemplates/node"
	subnet   = "regions/us-central1/subnetworks/hpc"
	someUUID = "3f1e0c1a-6d57-4b1e-9a43-0d2a4c6b8e10"
)

type (
	bulkBody   = computepb.BulkInsertInstanceResource
	properties = computepb.InstanceProperties
)

// fixture is a Cloud with one region, subnet and template, and the real SDK's clients.
type fixture struct {
	*gcesim.Cloud
	t         testing.TB
	client    *http.Client
	endpoint  string
	options   []option.ClientOption
	instances *compute.InstancesClient
	regional  *compute.RegionInstancesClient
	zoneOps   *compute.ZoneOperationsClient
	regionOps *compute.RegionOperationsClient

	mu     sync.Mutex
	events []string
}

func newFixture(t testing.TB, opts gcesim.Options, connect func(*gcesim.Cloud) (*http.Client, string)) *fixture {
	f := &fixture{t: t}
	record := func(event string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.events = append(f.events, event)
	}
	opts.OnBoot = func(v gcesim.VM) { record("boot " + v.Name) }
	opts.OnDeath = func(v gcesim.VM) { record("death " + v.Name) }
	opts.OnMutation = func(m gcesim.Mutation) { record(string(m.Kind) + " " + m.VM.Name) }
	f.Cloud = gcesim.New(opts)
	f.client, f.endpoint = connect(f.Cloud)
	t.Cleanup(f.Close)
	f.AddRegion(project, region)
	f.ok(f.AddSubnet(gcesim.Subnet{Project: project, Region: region, Name: "hpc", CIDR: "127.1.0.0/16"}))
	f.AddTemplate(gcesim.Template{
		Project: project, Name: "node", MachineType: "c2-standard-4", NICs: []gcesim.NIC{{Subnet: "hpc"}},
		Labels: map[string]string{"team": "ml"}, Metadata: map[string]string{"startup-script": "true"}, Tags: []string{"ssh"},
	})
	f.options = []option.ClientOption{option.WithEndpoint(f.endpoint), option.WithHTTPClient(f.client)}
	f.instances = must(compute.NewInstancesRESTClient(t.Context(), f.options...))
	f.regional = must(compute.NewRegionInstancesRESTClient(t.Context(), f.options...))
	f.zoneOps = must(compute.NewZoneOperationsRESTClient(t.Context(), f.options...))
	f.regionOps = must(compute.NewRegionOperationsRESTClient(t.Context(), f.options...))
	return f
}

func overHTTP(t *testing.T, opts gcesim.Options) *fixture {
	return newFixture(t, opts, func(c *gcesim.Cloud) (*http.Client, string) {
		server := httptest.NewServer(c)
		t.Cleanup(server.Close)
		return server.Client(), server.URL
	})
}

func inMemory(t testing.TB, opts gcesim.Options) *fixture {
	return newFixture(t, opts, func(c *gcesim.Cloud) (*http.Client, string) {
		return &http.Client{Transport: c.Transport()}, "http://127.0.0.1:1"
	})
}

func inBubble(t *testing.T, opts gcesim.Options, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, inMemory(t, opts)) })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func refused(t testing.TB, err error, status int, reason, text string) {
	t.Helper()
	e, ok := errors.AsType[*googleapi.Error](err)
	if !ok || e.Code != status || len(e.Errors) != 1 || e.Errors[0].Reason != reason || !strings.Contains(e.Body, text) {
		t.Errorf("got %v, want %d %s with %q", err, status, reason, text)
	}
}

// takeEvents returns the callbacks since the last call. It needs a bubble.
func (f *fixture) takeEvents() []string {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	events := f.events
	f.events = nil
	return events
}

func bulkOf(names ...string) *bulkBody {
	body := &bulkBody{SourceInstanceTemplate: new(template), PerInstanceProperties: map[string]*computepb.BulkInsertInstanceResourcePerInstanceProperties{}}
	for _, name := range names {
		body.PerInstanceProperties[name] = &computepb.BulkInsertInstanceResourcePerInstanceProperties{}
	}
	return body
}

func many(count int64) *bulkBody {
	return &bulkBody{SourceInstanceTemplate: new(template), NamePattern: new("n-#####"), Count: &count}
}

func with(body *bulkBody, p *properties) *bulkBody { body.InstanceProperties = p; return body }
func atLeast(n int64, body *bulkBody) *bulkBody    { body.MinCount = &n; return body }

func (f *fixture) bulk(body *bulkBody) (*compute.Operation, error) {
	return f.instances.BulkInsert(f.t.Context(), &computepb.BulkInsertInstanceRequest{Project: project, Zone: zoneA, BulkInsertInstanceResourceResource: body})
}

func (f *fixture) bulkWithID(body *bulkBody, id string) (*compute.Operation, error) {
	return f.instances.BulkInsert(f.t.Context(), &computepb.BulkInsertInstanceRequest{Project: project, Zone: zoneA, BulkInsertInstanceResourceResource: body, RequestId: &id})
}

func (f *fixture) regionalBulk(body *bulkBody, policy *computepb.LocationPolicy) (*compute.Operation, error) {
	body.LocationPolicy = policy
	return f.regional.BulkInsert(f.t.Context(), &computepb.BulkInsertRegionInstanceRequest{Project: project, Region: region, BulkInsertInstanceResourceResource: body})
}

func (f *fixture) insert(body *computepb.Instance) (*compute.Operation, error) {
	return f.instances.Insert(f.t.Context(), &computepb.InsertInstanceRequest{Project: project, Zone: zoneA, SourceInstanceTemplate: new(template), InstanceResource: body})
}

func (f *fixture) get(name string) (*computepb.Instance, error) {
	return f.instances.Get(f.t.Context(), &computepb.GetInstanceRequest{Project: project, Zone: zoneA, Instance: name})
}

func (f *fixture) delete(name string) (*compute.Operation, error) {
	return f.instances.Delete(f.t.Context(), &computepb.DeleteInstanceRequest{Project: project, Zone: zoneA, Instance: name})
}

func (f *fixture) add(v gcesim.VM) gcesim.VM {
	if v.Project = project; v.Zone == "" {
		v.Zone = zoneA
	}
	return must(f.AddVM(v))
}

// wait returns the finished operation, failed or not.
func (f *fixture) wait(started *compute.Operation, err error) *computepb.Operation {
	f.t.Helper()
	f.ok(err)
	op := started.Proto()
	for op.GetStatus() != computepb.Operation_DONE {
		if _, zone, ok := strings.Cut(op.GetZone(), "/zones/"); ok {
			op = must(f.zoneOps.Wait(f.t.Context(), &computepb.WaitZoneOperationRequest{Project: project, Zone: zone, Operation: op.GetName()}))
		} else {
			op = must(f.regionOps.Wait(f.t.Context(), &computepb.WaitRegionOperationRequest{Project: project, Region: region, Operation: op.GetName()}))
		}
	}
	return op
}

// ends checks the error codes of a finished operation.
func (f *fixture) ends(op *computepb.Operation, want ...string) {
	f.t.Helper()
	var codes []string
	for _, e := range op.GetError().GetErrors() {
		codes = append(codes, e.GetCode())
	}
	equal(f.t, codes, want)
}

func collect[T any](items iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

func (f *fixture) list(filter, order string) ([]string, error) {
	req := &computepb.ListInstancesRequest{Project: project, Zone: zoneA, Filter: &filter}
	if order != "" {
		req.OrderBy = &order
	}
	vms, err := collect(f.instances.List(f.t.Context(), req).All())
	var names []string
	for _, v := range vms {
		names = append(names, v.GetName())
	}
	return names, err
}

func (f *fixture) operations(filter string) []*computepb.Operation {
	return must(collect(f.zoneOps.List(f.t.Context(), &computepb.ListZoneOperationsRequest{Project: project, Zone: zoneA, Filter: &filter}).All()))
}

// raw sends what the SDK cannot, and returns the reply as compact JSON with sorted keys.
func (f *fixture) raw(method, path, body string) (string, error) {
	req := must(http.NewRequestWithContext(f.t.Context(), method, f.endpoint+"/compute/"+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer good")
	resp := must(f.client.Do(req)) //nolint:bodyclose // closed on the next line
	defer func() { f.ok(resp.Body.Close()) }()
	if err := googleapi.CheckResponse(resp); err != nil {
		return "", err
	}
	var tree any
	f.ok(json.Unmarshal(must(io.ReadAll(resp.Body)), &tree))
	return string(must(json.Marshal(tree))), nil
}

func errOf[T any](_ T, err error) error { return err }
