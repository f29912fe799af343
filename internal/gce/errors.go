package gce

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"
)

// Class says what a failure means for the caller. Its value is the word used
// in logs, metrics and Slurm's Reason.
type Class string

// The classes.
const (
	Stockout     Class = "stockout"
	Quota        Class = "quota"
	Reservation  Class = "reservation"
	IPExhausted  Class = "ip_exhausted"
	AddressInUse Class = "address_in_use"
	RateLimit    Class = "rate_limit"
	Unavailable  Class = "unavailable" // no usable answer; the same request may yet work
	Internal     Class = "internal"    // an operation failed inside Google; a new one may work
	Credentials  Class = "credentials"
	Denied       Class = "denied"
	Invalid      Class = "invalid"
	NotFound     Class = "not_found"
	Exists       Class = "already_exists"
	InUse        Class = "in_use"
	Protected    Class = "protected"
	Outdated     Class = "outdated" // the resource changed since it was read
	Queued       Class = "queued"   // the order waits, or has waited in vain, for capacity
	Unknown      Class = "unknown"
)

func (c Class) passing() bool { return c == Unavailable || c == RateLimit }

// Error is a classified failure, from a reply or from an operation.
type Error struct {
	Class   Class
	Code    string // Google's reason or code, if it gave one
	Message string
	// MayHaveApplied is set when a mutation failed without proof that it had
	// no effect.
	MayHaveApplied bool
	// Zones are those that a failed create was tried in, if that is known.
	Zones []string
	// Quota is set for a Quota failure that names its metric and limit.
	Quota *QuotaInfo

	status int
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return e.Code + ": " + e.Message
}

// in returns the error with the zones that it happened in.
func (e *Error) in(zones []string) *Error {
	if e == nil {
		return nil
	}
	placed := *e
	placed.Zones = zones
	return &placed
}

// nameTaken reports whether a VM had the name, as opposed to a disk left behind.
func (e *Error) nameTaken() bool {
	return e != nil && e.Class == Exists && !strings.Contains(e.Message, "/disks/")
}

// LacksMachineType reports whether a create failed because its zone does not
// offer the machine type. Only the text tells that from another missing thing.
func (e *Error) LacksMachineType() bool {
	return (e.Class == NotFound || e.Class == Invalid) && (strings.Contains(e.Message, "/machineTypes/") || strings.Contains(e.Message, "does not exist in zone"))
}

// MismatchesReservation reports whether the VM's shape or policy is not its
// reservation's, as opposed to the reservation being full.
func (e *Error) MismatchesReservation() bool {
	return e.Class == Reservation && strings.Contains(e.Message, "No available resources in specified reservations")
}

// ClassOf returns the class of the *Error in err's chain, Unknown if there is
// none, and "" for nil.
func ClassOf(err error) Class {
	if err == nil {
		return ""
	}
	return AsError(err).Class
}

// AsError returns the *Error in err's chain, or err as one of class Unknown.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Class: Unknown, Message: err.Error()}
}

// replyError classifies what an SDK call returned. The SDK's own Reason and
// Details are empty for Compute's bodies, so it reads the wrapped error.
func replyError(err error) *Error { return readReply(err).shortened() }

func readReply(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		if u, ok := errors.AsType[*url.Error](err); ok {
			err = u.Err // the URL is long and says nothing new
		}
		return &Error{Class: Unavailable, Message: err.Error(), MayHaveApplied: true}
	}
	e := &Error{Message: withoutMetadata(reply.Message), status: reply.Code}
	if len(reply.Errors) > 0 {
		e.Code = reply.Errors[0].Reason
	}
	if e.Message == "" {
		e.Message = "HTTP status " + http.StatusText(reply.Code)
	}
	if e.Class = classify(e.Code, e.Message); e.Class == Unknown {
		e.Class = classifyStatus(reply.Code)
	}
	e.Quota = quotaOf(e.Class, e.Message, nil)
	e.MayHaveApplied = e.Class == Unavailable && reply.Code != http.StatusBadRequest
	return e
}

// operationError returns the cause of a failed operation, or nil.
func operationError(op *computepb.Operation) *Error {
	entries := op.GetError().GetErrors()
	if len(entries) == 0 && op.GetHttpErrorStatusCode() < http.StatusBadRequest {
		return nil
	}
	// VM_MIN_COUNT_NOT_REACHED only wraps the cause, which may follow it or be missing.
	best := &Error{Class: Unknown, Message: op.GetHttpErrorMessage()}
	for _, entry := range entries {
		message := withoutMetadata(entry.GetMessage())
		e := &Error{Class: classify(entry.GetCode(), message), Code: entry.GetCode(), Message: message}
		if e.Class != Unknown {
			e.Quota = quotaOf(e.Class, e.Message, entry.GetErrorDetails())
			return e.shortened()
		}
		if best.Code == "" || best.Code == minCountNotReached {
			best = e
		}
	}
	// The wrapper comes with 503 whatever went wrong, so its status says nothing.
	if class := classifyStatus(int(op.GetHttpErrorStatusCode())); class != Unavailable {
		best.Class = class
	}
	return best.shortened()
}

// A message is kept with each node of an order, and shown wherever that fails.
const (
	maxMessage = 2000
	maxCode    = 100
)

// shortened comes after classifying, which reads the whole text.
func (e *Error) shortened() *Error {
	short := *e
	short.Code, short.Message = shorten(e.Code, maxCode), shorten(e.Message, maxMessage)
	return &short
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// withoutMetadata masks the value that Google quotes when it refuses a VM's
// metadata, since a message reaches the log, the page and the job's owner.
func withoutMetadata(message string) string {
	if !strings.Contains(message, ".metadata") {
		return message
	}
	quoted := regexp.MustCompile(`(?s)(\.metadata(?:\.items(?:\[\d+\])?(?:\.value)?)?'): '(?:.*'\. |.*)`)
	return quoted.ReplaceAllString(message, "$1: "+Masked+". ")
}

const minCountNotReached = "VM_MIN_COUNT_NOT_REACHED"

// classify reads a reply's camelCase reason or an operation's UPPER_CASE code.
// Some faults have no code of their own and differ only in their text.
func classify(code, message string) Class {
	says := func(phrases ...string) bool {
		text := strings.ToLower(message)
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, p) })
	}
	switch {
	case says("specified reservation", "reservation to be in ready state", "aggregatereservation vmfamily", "must use reservationaffinity"):
		return Reservation
	case says("protected against deletion"):
		return Protected
	case says("ip address") && says("already in-use", "already in use"):
		return AddressInUse
	}
	switch strings.TrimSuffix(code, "_WITH_DETAILS") {
	case "ZONE_RESOURCE_POOL_EXHAUSTED", "RESOURCE_POOL_EXHAUSTED", "INSUFFICIENT_CAPACITY", "insufficientCapacity":
		return Stockout
	case "QUOTA_EXCEEDED", "quotaExceeded":
		return Quota
	case "rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED", "RESOURCE_OPERATION_RATE_EXCEEDED":
		return RateLimit
	case "IP_SPACE_EXHAUSTED":
		return IPExhausted
	case "IP_IN_USE_BY_ANOTHER_RESOURCE":
		return AddressInUse
	case "RESOURCE_ALREADY_EXISTS", "alreadyExists":
		return Exists
	case "RESOURCE_NOT_FOUND", "notFound":
		return NotFound
	case "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "resourceInUseByAnotherResource":
		return InUse
	case "SERVICE_ACCOUNT_ACCESS_DENIED", "PERMISSIONS_ERROR", "forbidden":
		return Denied
	case "CONDITION_NOT_MET", "INVALID_FIELD_VALUE", "INVALID_USAGE", "invalid":
		return Invalid
	case "resourceNotReady", "backendError", "internalError":
		return Unavailable
	case "INTERNAL_ERROR", "RESOURCE_NOT_READY":
		return Internal
	case "conditionNotMet":
		// Both a stale fingerprint and an organisation policy use this reason.
		if says("fingerprint") {
			return Outdated
		}
		return Invalid
	}
	return Unknown
}

// classifyStatus is the last resort: a 403 can be a rate limit, a quota or a
// permission, and a 503 a stockout.
func classifyStatus(status int) Class {
	switch {
	case status == http.StatusUnauthorized:
		return Credentials
	case status == http.StatusForbidden:
		return Denied
	case status == http.StatusConflict:
		return Exists
	case status == http.StatusTooManyRequests:
		return RateLimit
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return Unavailable
	case status == http.StatusBadRequest:
		return Invalid
	}
	// A 404 without Google's reason, as from a proxy, does not prove an absence.
	return Unknown
}

// Lasting reports whether waiting within one resume cannot cure an error.
func (e *Error) Lasting() bool { return e.Class != RateLimit && e.Class != Unavailable }

// Refused reports whether the same call would only fail again.
func Refused(err error) bool { return ClassOf(err) == Denied || ClassOf(err) == Invalid }
