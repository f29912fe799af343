// Package gce is the client for Compute Engine. It alone imports Google's SDK
// and reads error text; callers see plain values and classified errors. Every
// call is bounded, paced by the API's own answers, and resent under the same
// requestId when that is safe.
package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"golang.org/x/sync/semaphore"
	"google.golang.org/api/option"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Exchange describes one finished HTTP request.
type Exchange struct {
	Method  string // such as "instances.bulkInsert"
	Status  int    // 0 if no reply came
	Elapsed time.Duration
	Class   Class // empty on success
}

// Options are a Client's optional parts.
type Options struct {
	Transport http.RoundTripper // default: the network
	Observe   func(Exchange)
	Jitter    func() float64 // in [0, 1); called concurrently
	UserAgent string
	// TestsPermissions asks for tokens that Google's other APIs accept too.
	TestsPermissions bool
}

// Client talks to Compute Engine. It is safe for concurrent use.
type Client struct {
	transport   *transport
	http        *http.Client // over transport
	endpoint    string
	billing     billing
	pacer       *pacer
	waits       waits
	runningBulk *semaphore.Weighted // nil without a ceiling
	observe     func(Exchange)
	jitter      func() float64
	holdings    sharedReads[[2]string, holdings] // by project and region

	instances        *compute.InstancesClient
	disks            *compute.DisksClient
	regionInstances  *compute.RegionInstancesClient
	zoneOperations   *compute.ZoneOperationsClient
	regionOperations *compute.RegionOperationsClient
	templates        *compute.InstanceTemplatesClient
	regionTemplates  *compute.RegionInstanceTemplatesClient
	machineTypes     *compute.MachineTypesClient
	regions          *compute.RegionsClient
	subnetworks      *compute.SubnetworksClient
	networks         *compute.NetworksClient
	addresses        *compute.AddressesClient
	policies         *compute.ResourcePoliciesClient
	reservations     *compute.ReservationsClient
	migs             *compute.InstanceGroupManagersClient
	regionMIGs       *compute.RegionInstanceGroupManagersClient
	resizeRequests   *compute.InstanceGroupManagerResizeRequestsClient
}

// New returns a client. It contacts nothing, and looks for credentials only at
// the first call, so that a daemon can start while the cloud is away.
func New(ctx context.Context, cfg config.Compute, opts Options) (*Client, error) {
	c := &Client{transport: newTransport(cfg, opts), observe: opts.Observe, jitter: opts.Jitter}
	if c.observe == nil {
		c.observe = func(Exchange) {}
	}
	if c.jitter == nil {
		c.jitter = rand.Float64
	}
	c.pacer = newPacer(cfg, c.jitter)
	if cfg.MaxRunningBulkInserts > 0 {
		c.runningBulk = semaphore.NewWeighted(int64(cfg.MaxRunningBulkInserts))
	}

	c.http = &http.Client{Transport: c.transport, CheckRedirect: refuseRedirect}
	c.billing = newBilling(cfg, c.transport)
	c.endpoint = cmp.Or(strings.TrimSuffix(cfg.Endpoint, "/"), googleEndpoint)
	sdk := []option.ClientOption{
		option.WithHTTPClient(c.http),
		// The SDK's debug log, which the environment can switch on, prints metadata values.
		option.WithLogger(slog.New(slog.DiscardHandler)),
	}
	if cfg.Endpoint != "" {
		sdk = append(sdk, option.WithEndpoint(c.endpoint))
	}
	err := errors.Join(
		connect(ctx, &c.instances, compute.NewInstancesRESTClient, sdk),
		connect(ctx, &c.disks, compute.NewDisksRESTClient, sdk),
		connect(ctx, &c.regionInstances, compute.NewRegionInstancesRESTClient, sdk),
		connect(ctx, &c.zoneOperations, compute.NewZoneOperationsRESTClient, sdk),
		connect(ctx, &c.regionOperations, compute.NewRegionOperationsRESTClient, sdk),
		connect(ctx, &c.templates, compute.NewInstanceTemplatesRESTClient, sdk),
		connect(ctx, &c.regionTemplates, compute.NewRegionInstanceTemplatesRESTClient, sdk),
		connect(ctx, &c.machineTypes, compute.NewMachineTypesRESTClient, sdk),
		connect(ctx, &c.regions, compute.NewRegionsRESTClient, sdk),
		connect(ctx, &c.subnetworks, compute.NewSubnetworksRESTClient, sdk),
		connect(ctx, &c.networks, compute.NewNetworksRESTClient, sdk),
		connect(ctx, &c.addresses, compute.NewAddressesRESTClient, sdk),
		connect(ctx, &c.policies, compute.NewResourcePoliciesRESTClient, sdk),
		connect(ctx, &c.reservations, compute.NewReservationsRESTClient, sdk),
		connect(ctx, &c.migs, compute.NewInstanceGroupManagersRESTClient, sdk),
		connect(ctx, &c.regionMIGs, compute.NewRegionInstanceGroupManagersRESTClient, sdk),
		connect(ctx, &c.resizeRequests, compute.NewInstanceGroupManagerResizeRequestsRESTClient, sdk),
	)
	if err != nil {
		return nil, fmt.Errorf("set up the Compute Engine client: %w", err)
	}
	return c, nil
}

func connect[T any](ctx context.Context, client *T, open func(context.Context, ...option.ClientOption) (T, error), opts []option.ClientOption) (err error) {
	*client, err = open(ctx, opts...)
	return err
}

// refuseRedirect keeps the access token from following a redirect elsewhere.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Close drops idle connections.
func (c *Client) Close() { c.transport.close() }
