package gce

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
)

const (
	// Google documents no delay between a delete's end and its addresses coming
	// free, so a short one is assumed.
	releasePatience = 20 * time.Second
	// A holder that is being deleted gets two minutes to shut down.
	holderPatience = 3 * time.Minute
	addressRetry   = 2 * time.Second

	// The requestIds of one order's calls differ only in a UUID's last group.
	sharedDigits = len("xxxxxxxx-xxxx-xxxx-xxxx-")
)

// Part is one call's share of an order.
type Part struct {
	Names   []string
	Policy  string            // the placement policy, if any
	Address string            // for a single insert; empty for an ephemeral one
	Labels  map[string]string // if nil, the order's
	MIG     *MIG              // one of the order's, if it has any
}

// Whole reports whether an order with these parts is one bulk call, which goes
// out under the order's own requestId and has one operation.
func (o Order) Whole(parts []Part) bool { return len(parts) == 1 && !o.Single && len(o.MIGs) == 0 }

// CreateParts is Create for an order that may need several calls, because its
// VMs differ in address or policy or are too many. The calls run concurrently,
// each from the moment that ready has returned for its policy. Their requestIds
// follow from the order's, so the order can be sent again as a whole.
//
// Nothing is rolled back across calls. If the order is Together, a failure only
// stops those that have not left, and the caller deletes what was made.
func (c *Client) CreateParts(ctx context.Context, cr Creation, parts []Part, ready func(ctx context.Context, policy string) error) map[string]Outcome {
	withdrawn, withdraw := context.WithCancel(cmp.Or(cr.Withdrawn, ctx))
	defer withdraw()
	var (
		mu       sync.Mutex
		outcomes = make(map[string]Outcome, len(cr.Names))
	)
	report := func(results map[string]Outcome) {
		mu.Lock()
		defer mu.Unlock()
		for name, outcome := range results {
			if outcomes[name] = outcome; cr.Together && outcome.Err != nil && outcome.Err.Class != Exists {
				withdraw()
			}
		}
	}
	byPolicy := map[string][]Creation{}
	for _, part := range parts {
		one := cr
		one.Names, one.Policy, one.Address, one.Withdrawn = part.Names, part.Policy, part.Address, withdrawn
		if one.MIG = part.MIG; part.Labels != nil {
			one.Labels = part.Labels
		}
		byPolicy[part.Policy] = append(byPolicy[part.Policy], one)
	}
	inturn.Each(slices.Sorted(maps.Keys(byPolicy)), func(_ int, policy string) {
		var err error
		if policy != "" {
			err = ready(withdrawn, policy)
		}
		inturn.Each(byPolicy[policy], func(_ int, one Creation) {
			switch {
			case err != nil:
				// Never without its policy. No VM was asked for, whatever became of that.
				e := *AsError(err)
				e.Message, e.MayHaveApplied = "placement policy "+policy+": "+e.Message, false
				report(one.failAll(&e))
			case one.Single:
				report(map[string]Outcome{one.Names[0]: c.createWhenFree(ctx, one)})
			default:
				if !cr.Whole(parts) {
					one.RequestID = derivedID(cr.RequestID, one.Names, 0)
				}
				report(c.Create(ctx, one))
			}
		})
	})
	return outcomes
}

func derivedID(order string, names []string, try int) string {
	sum := sha256.Sum256(fmt.Append(nil, names, try))
	return fmt.Sprintf("%s%x", order[:sharedDigits], sum[:6])
}

// createWhenFree waits for an address that is being released, and names the
// holder of one that is not.
func (c *Client) createWhenFree(ctx context.Context, cr Creation) Outcome {
	name, order, began := cr.Names[0], cr.RequestID, time.Now()
	giveUp := began.Add(releasePatience)
	for try := 0; ; try++ {
		// A repeated requestId would only repeat the failure.
		cr.RequestID = derivedID(order, cr.Names, try)
		sent := time.Now() // an operation can take longer than our patience to fail
		outcome := c.Create(ctx, cr)[name]
		if outcome.Err == nil || outcome.Err.Class != AddressInUse {
			return outcome
		}
		var holder Holder
		// At first the likely holder is the node's last VM, which has just gone.
		if addr, err := netip.ParseAddr(cr.Address); err == nil && time.Since(began) >= addressRetry {
			holder, _ = c.AddressHolder(cr.Withdrawn, cr.Project, cr.Region, addr) // unnamed if it cannot be read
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
		if holder.Name != "" && !holder.Deleting || sent.After(giveUp) {
			return Outcome{Err: &held}
		}
		if gax.Sleep(cr.Withdrawn, addressRetry) != nil {
			return Outcome{Err: &Error{Class: Unavailable, Message: "the wait for " + cr.Address + " was called off"}}
		}
	}
}

// OrderOf returns what the RequestLabel of all of an order's VMs have in common.
func OrderOf(request string) string {
	if migOf(request) != "" {
		return request
	}
	return request[:min(len(request), sharedDigits)]
}

// MadeAny is Made for an order that may have gone through CreateParts.
func (o Order) MadeAny(vm Instance) bool {
	if len(o.MIGs) > 0 {
		return slices.ContainsFunc(o.MIGs, func(m MIG) bool { return m.Name == vm.MIG })
	}
	return len(o.RequestID) > sharedDigits && strings.HasPrefix(vm.RequestID, o.RequestID[:sharedDigits])
}
