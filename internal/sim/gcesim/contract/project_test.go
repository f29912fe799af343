package contract

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

const (
	testLabel = "slurm_gcpd_test"
	patience  = 40 * time.Minute // for one test, and again for its cleaning up
	pause     = 2 * time.Second
)

type place struct{ id, zone, subnet, tpuZone, reservation string }

// connection is how to reach a cloud. Without settings that is Google, with the default credentials.
type connection struct {
	sdk     []option.ClientOption
	config  config.Compute
	options gce.Options
	// restrict returns a client that has only these permissions.
	restrict func(p *project, permissions []string) (*gce.Client, error)
}

// project is one test's share of a project: the resources whose names have its prefix.
type project struct {
	*testing.T
	place
	connection
	finding        *finding
	ctx            context.Context
	region, prefix string
	zones          []string

	client    *gce.Client
	instances *compute.InstancesClient
	regional  *compute.RegionInstancesClient
	zoneOps   *compute.ZoneOperationsClient
	regionOps *compute.RegionOperationsClient
	addresses *compute.AddressesClient
	policies  *compute.ResourcePoliciesClient
	templates *compute.RegionInstanceTemplatesClient

	// Names are noted before they are sent, since a call that fails may have taken effect.
	names   []string
	groups  []gce.Creation
	started []*compute.Operation
}

func newProject(ctx context.Context, t *testing.T, at place, via connection, f *finding) *project {
	p := &project{T: t, place: at, connection: via, finding: f, region: at.zone[:max(0, strings.LastIndexByte(at.zone, '-'))], prefix: "gcpd-test-" + newID()[:8]}
	lasting := context.WithoutCancel(ctx) // the credentials must serve the cleaning up
	var cancel context.CancelFunc
	p.ctx, cancel = context.WithTimeout(ctx, patience)
	t.Cleanup(cancel)
	via.options.TestsPermissions = true
	var errs [8]error
	p.client, errs[0] = gce.New(lasting, via.config, via.options)
	p.instances, errs[1] = compute.NewInstancesRESTClient(lasting, via.sdk...)
	p.regional, errs[2] = compute.NewRegionInstancesRESTClient(lasting, via.sdk...)
	p.zoneOps, errs[3] = compute.NewZoneOperationsRESTClient(lasting, via.sdk...)
	p.regionOps, errs[4] = compute.NewRegionOperationsRESTClient(lasting, via.sdk...)
	p.addresses, errs[5] = compute.NewAddressesRESTClient(lasting, via.sdk...)
	p.policies, errs[6] = compute.NewResourcePoliciesRESTClient(lasting, via.sdk...)
	p.templates, errs[7] = compute.NewRegionInstanceTemplatesRESTClient(lasting, via.sdk...)
	p.must(errors.Join(errs[:]...))
	var err error
	p.zones, err = p.client.Zones(p.ctx, p.id, p.region)
	p.must(err)
	t.Cleanup(func() {
		defer p.client.Close()
		p.ctx, cancel = context.WithTimeout(lasting, patience)
		defer cancel()
		p.cleanUp()
	})
	return p
}

// cleanUp deletes by name, since a list may not show a new VM. It goes on after a failure.
func (p *project) cleanUp() {
	p.awaitAll()
	for _, cr := range p.groups {
		vms, err := p.client.Find(p.ctx, gce.Search{Project: p.id, Zones: cr.Zones, Names: cr.Names})
		if err = cmp.Or(err, p.giveBack(p.ctx, p.client, cr, vms)); err != nil {
			p.Errorf("cleaning up: %v; delete by hand what is named %s", err, cr.MIG.Name)
		}
	}
	for _, name := range p.names {
		for _, zone := range p.zones {
			_, err := p.note(p.instances.Delete(p.ctx, &computepb.DeleteInstanceRequest{Project: p.id, Zone: zone, Instance: name}))
			p.wantGone(err)
		}
	}
	for _, err := range p.awaitAll() {
		p.wantGone(err)
	}
	for _, name := range p.names {
		p.removeOnceFree(func() (*compute.Operation, error) {
			return p.addresses.Delete(p.ctx, &computepb.DeleteAddressRequest{Project: p.id, Region: p.region, Address: name})
		})
		p.removeOnceFree(func() (*compute.Operation, error) {
			return p.policies.Delete(p.ctx, &computepb.DeleteResourcePolicyRequest{Project: p.id, Region: p.region, ResourcePolicy: name})
		})
		p.removeOnceFree(func() (*compute.Operation, error) {
			return p.templates.Delete(p.ctx, &computepb.DeleteRegionInstanceTemplateRequest{Project: p.id, Region: p.region, InstanceTemplate: name})
		})
	}
}

// removeOnceFree allows for a deleted VM holding on to things for a while.
func (p *project) removeOnceFree(remove func() (*compute.Operation, error)) {
	err := p.outcome(remove())
	for because(err, "resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "resourceNotReady") && gax.Sleep(p.ctx, pause) == nil {
		err = p.outcome(remove())
	}
	p.wantGone(err)
}

func (p *project) wantGone(err error) {
	if err != nil && status(err) != http.StatusNotFound {
		p.Errorf("cleaning up: %v; delete by hand what is named %s-*", err, p.prefix)
	}
}

func (p *project) awaitAll() (failures []error) {
	for _, op := range p.started {
		if err := p.outcome(op, nil); err != nil {
			failures = append(failures, err)
		}
	}
	p.started = nil
	return failures
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatalf("%v", err)
	}
}

func newID() string { return uuid.NewString() }

func (p *project) name(short string) string {
	name := p.prefix + "-" + short
	if !slices.Contains(p.names, name) {
		p.names = append(p.names, name)
	}
	return name
}

// note keeps an operation for the cleaning up to wait for.
func (p *project) note(op *compute.Operation, err error) (*compute.Operation, error) {
	if err == nil {
		p.started = append(p.started, op)
	}
	return op, err
}

func (p *project) accepted(op *compute.Operation, err error) *compute.Operation {
	p.Helper()
	p.must(err)
	return op
}

// outcome waits for a mutation. A failed operation is given the form of a refused call.
func (p *project) outcome(op *compute.Operation, err error) error {
	if err != nil {
		return err
	}
	now := op.Proto()
	for zonal := now.GetZone() != ""; now.GetStatus() != computepb.Operation_DONE; {
		if err := gax.Sleep(p.ctx, pause); err != nil {
			return err
		}
		if zonal {
			now, err = p.zoneOps.Wait(p.ctx, &computepb.WaitZoneOperationRequest{Project: p.id, Zone: lastSegment(now.GetZone()), Operation: op.Name()})
		} else {
			now, err = p.regionOps.Wait(p.ctx, &computepb.WaitRegionOperationRequest{Project: p.id, Region: p.region, Operation: op.Name()})
		}
		if err != nil {
			return err
		}
	}
	if now.GetError() == nil {
		return nil
	}
	failure := &googleapi.Error{Code: int(now.GetHttpErrorStatusCode())}
	for _, entry := range now.GetError().GetErrors() {
		failure.Errors = append(failure.Errors, googleapi.ErrorItem{Reason: entry.GetCode(), Message: entry.GetMessage()})
	}
	return failure
}

func (p *project) done(op *compute.Operation, err error) *compute.Operation {
	p.Helper()
	p.must(p.outcome(op, err))
	return op
}

// within wants a condition to come about in time.
func (p *project) within(limit time.Duration, what string, holds func() bool) {
	p.Helper()
	for start := time.Now(); !holds(); p.must(gax.Sleep(p.ctx, pause)) {
		if time.Since(start) > limit {
			p.Fatalf("not within %s: %s", limit, what)
		}
	}
}

func lastSegment(link string) string { return link[strings.LastIndexByte(link, '/')+1:] }

func status(err error) int {
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		return e.Code
	}
	return 0
}

// because reports whether an error has one of these reasons or codes.
func because(err error, reasons ...string) bool {
	e, ok := errors.AsType[*googleapi.Error](err)
	return ok && slices.ContainsFunc(e.Errors, func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) })
}
