package gce

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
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

	status       int
	unrecognised bool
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
		e.Class, e.unrecognised = classifyStatus(reply.Code), e.Code != ""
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
	// VM_MIN_COUNT_NOT_REACHED only wraps the cause, which may follow it. Alone, it mostly means no capacity.
	best := &Error{Class: Unknown, Message: op.GetHttpErrorMessage()}
	for _, entry := range entries {
		message := withoutMetadata(entry.GetMessage())
		e := &Error{Class: classify(entry.GetCode(), message), Code: entry.GetCode(), Message: message}
		if e.unrecognised = e.Class == Unknown && e.Code != ""; !e.vague() {
			e.Quota = quotaOf(e.Class, e.Message, entry.GetErrorDetails())
			return e.shortened()
		}
		if best.Code == "" || best.Code == minCountNotReached {
			best = e
		}
	}
	// An operation that has ended is not unavailable, whatever its status.
	if class := classifyStatus(int(op.GetHttpErrorStatusCode())); class != Unavailable && best.Class == Unknown {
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
