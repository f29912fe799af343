// Package gcesim simulates Compute Engine at the REST level, beneath Google's
// real SDK. It follows Google's documentation and discovery document, and has
// never been compared with the real service.
//
// A [Cloud] is an [net/http.Handler], and [Cloud.Transport] serves it without
// sockets, also inside a testing/synctest bubble. The same seed and the same
// order of calls give the same ids, names and choices.
//
// # How it is harsh
//
// Unknown fields, parameters, filters and masks are refused. Where Google does
// not say what happens, the simulator gives the answer that is hardest on a
// client, unless [Lenient] or [Options] says otherwise:
//
//   - A bulkInsert that misses minCount boots the VMs that fit, reports their
//     inserts as successful, deletes them, and still counts them as created.
//   - One that reaches minCount but not count reports no error, and the names
//     left out get neither a VM nor an operation. Which names win is arbitrary.
//   - ANY_SINGLE_ZONE picks its zone with no regard for stock, and a regional
//     call looks for an existing name only in the zone that it picked.
//   - A VM whose insert will fail is listed until it does. A VM cannot be
//     deleted while it is being created, and keeps its name while being deleted.
//   - A repeated requestId returns the first operation, even a failed one, and
//     whatever the new request says. Finished operations last an hour.
//   - A mutation that has arrived takes effect even if its caller has gone.
//   - Pages may be short or empty, wait may return at once, and orderBy with a
//     filter is refused, as is AND beside OR without parentheses.
//   - An aggregated list succeeds without an unreachable zone, and says so on
//     one page, either in unreachables or in that zone's warning.
//   - An ephemeral address is the lowest that is neither used nor reserved, and
//     a deleted VM's addresses stay in use for a while after its operation ends.
//   - A disk left behind fails the next insert of that name.
//   - A group recreates a VM that is deleted behind its back, keeps an entry for
//     one that has gone, and cannot be deleted while a resize request is active.
//   - A resize request succeeds before its VMs run, even while it is being
//     cancelled. A group in bulk mode waits whatever is in its way.
//   - No host can be deleted from a slice, and one that waits has its VMs listed as PENDING.
//   - A3 with eight GPUs is refused in a regional call, and a VM without accelerators in an AI zone.
//   - A group takes the permissions that Google's own tools grant, besides those that it lists.
package gcesim
