package gce

import (
	"cmp"
	"context"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
)

const (
	// Beyond this many direct reads, a search uses lists to rule out most.
	maxBlindReads = 300
	// A VM missing from lists is taken to be no older than this.
	listLagBound = 5 * time.Minute
	// A bulk call names no VMs, so a search may be waiting for a stranger's.
	insertPatience = 90 * time.Second
)

// Search asks which VMs have certain names.
type Search struct {
	Project, Region string
	Zones           []string
	Names           []string
	Cluster         Label // narrows the lists of a large search
	Known           []Ref // always read directly, wherever they are

	// AwaitInserts first waits for running operations that could be creating
	// these VMs, other than those with a requestId in Unrelated.
	AwaitInserts bool
	Unrelated    map[string]bool
}

// Find returns the VMs that have the names. Unlike List it proves an absence,
// so any zone's failure fails it.
func (c *Client) Find(ctx context.Context, s Search) ([]Instance, error) {
	wanted := make(map[string]bool, len(s.Names))
	for _, name := range s.Names {
		wanted[name] = true
	}
	if s.AwaitInserts {
		if err := c.awaitInserts(ctx, s, wanted); err != nil {
			return nil, err
		}
	}
	places, err := gather(ctx, s.Zones, func(ctx context.Context, zone string) ([]place, error) {
		return c.candidates(ctx, s, Zone{s.Project, zone}, wanted)
	})
	if err != nil {
		return nil, err
	}
	for _, vm := range s.Known {
		places = append(places, place{vm.Location(), vm.Name})
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.zone.Name, b.zone.Name), cmp.Compare(a.zone.Project, b.zone.Project))
	})
	return c.getAll(ctx, slices.Compact(places))
}

// place is somewhere a VM might be.
type place struct {
	zone Zone
	name string
}

func (c *Client) candidates(ctx context.Context, s Search, zone Zone, wanted map[string]bool) ([]place, error) {
	var places []place
	add := func(name string) {
		if wanted[name] {
			places = append(places, place{zone, name})
		}
	}
	if len(s.Names)*len(s.Zones) <= maxBlindReads {
		for _, name := range s.Names {
			add(name)
		}
		return places, nil
	}
	if err := c.list(ctx, zone, s.Cluster, "name", func(p *computepb.Instance) { add(p.GetName()) }); err != nil {
		return nil, err
	}
	query := operationQuery{fields: "operationType,targetLink,insertTime,httpErrorStatusCode"}
	err := c.eachOperation(ctx, Operation{Project: zone.Project, Zone: zone.Name}, query, func(op *computepb.Operation) bool {
		if op.GetOperationType() == "insert" && op.GetHttpErrorStatusCode() == 0 {
			add(lastSegment(op.GetTargetLink()))
		}
		began := c.transport.clock.past(op.GetInsertTime())
		return began.IsZero() || time.Since(began) < listLagBound
	})
	return places, err
}

func (c *Client) getAll(ctx context.Context, places []place) ([]Instance, error) {
	return gather(ctx, places, func(ctx context.Context, p place) ([]Instance, error) {
		vm, err := c.read(ctx, p.zone, p.name)
		if ClassOf(err) == NotFound {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return []Instance{vm}, nil
	})
}

func (c *Client) awaitInserts(ctx context.Context, s Search, wanted map[string]bool) error {
	scopes := []Operation{{Project: s.Project, Region: s.Region}}
	for _, zone := range s.Zones {
		scopes = append(scopes, Operation{Project: s.Project, Zone: zone})
	}
	query := operationQuery{filter: unfinished, fields: "name,operationType,targetLink,clientOperationId"}
	running, err := gather(ctx, scopes, func(ctx context.Context, scope Operation) (running []Operation, err error) {
		err = c.eachOperation(ctx, scope, query, func(op *computepb.Operation) bool {
			relevant := op.GetOperationType() == "bulkInsert" || (op.GetOperationType() == "insert" && wanted[lastSegment(op.GetTargetLink())])
			if relevant && !s.Unrelated[op.GetClientOperationId()] {
				ref := scope
				ref.Name = op.GetName()
				running = append(running, ref)
			}
			return true
		})
		return running, err
	})
	if err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, insertPatience)
	defer cancel()
	_, err = gather(patience, running, func(ctx context.Context, ref Operation) ([]Operation, error) {
		// By the end of our patience a VM in the making can be read.
		if _, err := c.await(ctx, ref, nil); ClassOf(err) != NotFound && patience.Err() == nil {
			return nil, err
		}
		return nil, nil
	})
	return err
}

// gather runs read for each input concurrently and joins the results in the
// inputs' order. With an error it still returns what was read.
func gather[In, Out any](ctx context.Context, inputs []In, read func(context.Context, In) ([]Out, error)) ([]Out, error) {
	results := make([][]Out, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxReadsInFlight)
	for i, input := range inputs {
		group.Go(func() (err error) {
			inturn.Wait(i)
			results[i], err = read(ctx, input)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(results...), err
}
