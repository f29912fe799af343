package gce

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2"
)

const (
	// An operation that has not ended by then is treated as lost.
	operationPatience = time.Hour
	// operations.wait may return at once under load.
	waitPause = 500 * time.Millisecond
)

// Operation names a zonal or regional operation, so that it can be stored and
// waited for by another process.
type Operation struct {
	Project string `json:"project"`
	Zone    string `json:"zone,omitempty"`
	Region  string `json:"region,omitempty"`
	Name    string `json:"name"`
}

func (o Operation) collection() string {
	if o.Zone == "" {
		return "regionOperations"
	}
	return "zoneOperations"
}

type sdkOperation interface {
	Proto() *computepb.Operation
}

// start sends a mutation. Its request must carry a requestId, which is what
// makes the resends safe.
func (c *Client) start(ctx context.Context, k call, send func(context.Context) (sdkOperation, error)) (*computepb.Operation, error) {
	return invoke(ctx, c, k, func(ctx context.Context) (*computepb.Operation, error) {
		op, err := send(ctx)
		if err != nil {
			return nil, err
		}
		if op.Proto().GetName() == "" {
			return nil, &Error{Class: Unavailable, Message: "the answer names no operation", MayHaveApplied: true}
		}
		return op.Proto(), nil
	})
}

// mutate sends a mutation and waits for its outcome.
func (c *Client) mutate(ctx context.Context, k call, scope Operation, send func(context.Context) (sdkOperation, error)) error {
	op, err := c.start(ctx, k, send)
	if err != nil {
		return err
	}
	scope.Name = op.GetName()
	if op, err = c.await(ctx, scope, op); err != nil {
		return err
	}
	if e := operationError(op); e != nil {
		return e
	}
	return nil
}

// await returns an operation once it is done, failed or not. One that has
// expired is NotFound. The SDK's own Wait is of no use here: it polls, can be a
// minute late, and gives up at the first error.
func (c *Client) await(ctx context.Context, ref Operation, op *computepb.Operation) (*computepb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, operationPatience)
	defer cancel()
	places, placed := c.waits.placesFor(op.GetOperationType()), false
	defer func() {
		if placed {
			<-places
		}
	}()
	for pause := time.Duration(0); op.GetStatus() != computepb.Operation_DONE; pause = min(pause+waitPause, longestPause) {
		if err := gax.Sleep(ctx, jittered(pause, c.jitter)); err != nil {
			return nil, &Error{Class: Unavailable, Message: fmt.Sprintf("operation %s has not ended: %v", ref.Name, err)}
		}
		read := c.getOperation
		if placed = placed || c.takePlace(ctx, ref, places); placed {
			read = c.waitOperation
		}
		next, err := read(ctx, ref)
		switch {
		case err == nil:
			op = next
		case ClassOf(err) != Credentials: // the operation outlasts a lapse in our credentials
			return nil, fmt.Errorf("wait for operation %s: %w", ref.Name, err)
		}
	}
	return op, nil
}

func (c *Client) waitOperation(ctx context.Context, ref Operation) (*computepb.Operation, error) {
	return invoke(ctx, c, call{method: ref.collection() + ".wait", lane: waitLane, persist: true}, func(ctx context.Context) (*computepb.Operation, error) {
		if ref.Zone == "" {
			return c.regionOperations.Wait(ctx, &computepb.WaitRegionOperationRequest{Project: ref.Project, Region: ref.Region, Operation: ref.Name})
		}
		return c.zoneOperations.Wait(ctx, &computepb.WaitZoneOperationRequest{Project: ref.Project, Zone: ref.Zone, Operation: ref.Name})
	})
}

func (c *Client) getOperation(ctx context.Context, ref Operation) (*computepb.Operation, error) {
	return invoke(ctx, c, call{method: ref.collection() + ".get", lane: readLane, persist: true}, func(ctx context.Context) (*computepb.Operation, error) {
		if ref.Zone == "" {
			return c.regionOperations.Get(ctx, &computepb.GetRegionOperationRequest{Project: ref.Project, Region: ref.Region, Operation: ref.Name}, noRetry())
		}
		return c.zoneOperations.Get(ctx, &computepb.GetZoneOperationRequest{Project: ref.Project, Zone: ref.Zone, Operation: ref.Name}, noRetry())
	})
}

const unfinished = "(status = PENDING) OR (status = RUNNING)"

// operationQuery selects operations by a filter, or else newest first; Google
// may refuse the two together.
type operationQuery struct {
	filter string
	fields string
}

func (c *Client) eachOperation(ctx context.Context, scope Operation, q operationQuery, visit func(*computepb.Operation) bool) error {
	filter, order := &q.filter, (*string)(nil)
	if q.filter == "" {
		filter, order = nil, new("creationTimestamp desc")
	}
	k := call{method: scope.collection() + ".list", fields: q.fields}
	_, err := eachItem(ctx, c, k, func(ctx context.Context) pageFetcher[*computepb.Operation] {
		if scope.Zone == "" {
			return c.regionOperations.List(ctx, &computepb.ListRegionOperationsRequest{Project: scope.Project, Region: scope.Region, Filter: filter, OrderBy: order}).InternalFetch
		}
		return c.zoneOperations.List(ctx, &computepb.ListZoneOperationsRequest{Project: scope.Project, Zone: scope.Zone, Filter: filter, OrderBy: order}).InternalFetch
	}, visit)
	if err != nil {
		return fmt.Errorf("list operations in %s%s: %w", scope.Zone, scope.Region, err)
	}
	return nil
}
