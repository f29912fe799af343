package gce

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"
)

const (
	// Google documents no delay between a delete's end and its addresses coming
	// free, so a short one is assumed.
	releasePatience = 20 * time.Second
	// A holder that is being deleted gets two minutes to shut down.
	holderPatience = 3 * time.Minute
	addressRetry   = 2 * time.Second

	// The requestIds of one order's inserts differ only in a UUID's last group.
	sharedDigits = len("xxxxxxxx-xxxx-xxxx-xxxx-")
)

// Member is what one VM of an order has to itself.
type Member struct {
	Address string // empty for an ephemeral one
	Labels  map[string]string
}

// CreateEach is Create for VMs that differ, which bulkInsert cannot express: it
// sends concurrent single inserts to the order's first zone. Their requestIds
// follow from the order's, so the order can be sent again as a whole.
//
// Nothing is rolled back here. If the order is Together, its first failure only
// stops the inserts that have not left, and the caller deletes the others.
func (c *Client) CreateEach(ctx context.Context, cr Creation, members map[string]Member) map[string]Outcome {
	withdrawn, withdraw := context.WithCancel(ctx)
	defer withdraw()
	if cr.Withdrawn != nil {
		defer context.AfterFunc(cr.Withdrawn, withdraw)()
	}
	var (
		mu       sync.Mutex
		all      sync.WaitGroup
		outcomes = make(map[string]Outcome, len(cr.Names))
	)
	for _, name := range cr.Names {
		one := cr
		one.Names, one.Zones, one.Together, one.Withdrawn = []string{name}, cr.Zones[:1], false, withdrawn
		one.Single, one.Address, one.Labels = true, members[name].Address, members[name].Labels
		all.Go(func() {
			outcome := c.createWhenFree(ctx, one)
			mu.Lock()
			defer mu.Unlock()
			outcomes[name] = outcome
			if cr.Together && outcome.Err != nil {
				withdraw()
			}
		})
	}
	all.Wait()
	return outcomes
}

// createWhenFree waits for an address that is being released, and names the
// holder of one that is not.
func (c *Client) createWhenFree(ctx context.Context, cr Creation) Outcome {
	name, order, began := cr.Names[0], cr.RequestID, time.Now()
	giveUp := began.Add(releasePatience)
	for try := 0; ; try++ {
		// A repeated requestId would only repeat the failure.
		sum := sha256.Sum256(fmt.Append(nil, name, " ", try))
		cr.RequestID = fmt.Sprintf("%s%x", order[:sharedDigits], sum[:6])
		sent := time.Now() // an operation can take longer than our patience to fail
		outcome := c.Create(ctx, cr)[name]
		if outcome.Err == nil || outcome.Err.Class != AddressInUse {
			return outcome
		}
		var holder Holder
		// At first the likely holder is the node's last VM, which has just gone.
		if addr, err := netip.ParseAddr(cr.Address); err == nil && try > 0 {
			holder, _ = c.AddressHolder(cr.Withdrawn, cr.Project, cr.Region, cr.Zones, addr) // unnamed if it cannot be read
		}
		if holder.Deleting && time.Since(began) < holderPatience {
			giveUp = time.Now().Add(releasePatience)
		}
		held := *outcome.Err
		if holder.Name != "" {
			held.Message = fmt.Sprintf("%s is held by %s", cr.Address, holder.Name)
		}
		if cr.Retrying != nil {
			cr.Retrying(&held)
		}
		if holder.Name != "" && !holder.Deleting || sent.After(giveUp) || gax.Sleep(cr.Withdrawn, addressRetry) != nil {
			return Outcome{Err: &held}
		}
	}
}

// MadeAny is Made for an order that may have gone through CreateEach.
func (o Order) MadeAny(vm Instance) bool {
	return len(o.RequestID) > sharedDigits && strings.HasPrefix(vm.Labels[RequestLabel], o.RequestID[:sharedDigits])
}
