package gce

import (
	"net/http"
	"slices"
	"strings"
)

const (
	minCountNotReached = "VM_MIN_COUNT_NOT_REACHED"
	queueInfeasible    = "QUEUING_INFEASIBLE_NO_CAPACITY"
	noQueue            = "AGGREGATE_RESERVATION_NOT_EXIST"
)

func says(message string, phrases ...string) bool {
	text := strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, p) })
}

// classify reads a reply's camelCase reason or an operation's UPPER_CASE code.
// Some faults have no code of their own and differ only in their text.
func classify(code, message string) Class {
	switch {
	case code == noQueue, says(message, "does not currently have sufficient capacity"):
		return Stockout
	case says(message, "specified reservation", "reservation to be in ready state", "aggregatereservation vmfamily", "must use reservationaffinity",
		"could not find the given reservation", "is incorrect for the requested resources", "automatic reservation"):
		return Reservation
	case says(message, "protected against deletion"):
		return Protected
	case says(message, "ip address") && says(message, "already in-use", "already in use"):
		return AddressInUse
	case code == "conditionNotMet" && says(message, "fingerprint"): // an organisation policy has that reason too
		return Outdated
	}
	return classifyCode(strings.TrimSuffix(code, "_WITH_DETAILS"))
}

func classifyCode(code string) Class {
	switch code {
	case "ZONE_RESOURCE_POOL_EXHAUSTED", "REGION_RESOURCE_POOL_EXHAUSTED", "RESOURCE_POOL_EXHAUSTED", "POOL_CAPACITY_INSUFFICIENT",
		"INSUFFICIENT_CAPACITY", "insufficientCapacity", queueInfeasible, minCountNotReached:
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
	case "authError":
		return Credentials
	case "SERVICE_ACCOUNT_ACCESS_DENIED", "PERMISSIONS_ERROR", "forbidden", "insufficientPermissions", "accessNotConfigured":
		return Denied
	case "INVALID_FIELD_VALUE", "invalid", "invalidParameter", "parseError", "required",
		"CONDITION_NOT_MET", "conditionNotMet", "INVALID_USAGE", "invalidResourceUsage", "badRequest", "UNSUPPORTED_OPERATION":
		return Invalid
	case "resourceNotReady", "backendError", "internalError", "serviceUnavailable":
		return Unavailable
	case "INTERNAL_ERROR", "RESOURCE_NOT_READY", "ACCELERATOR_INTERCONNECT_CONFIG_FAILED":
		return Internal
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

// Unrecognised reports whether Google has given a code that is new to us.
func (e *Error) Unrecognised() bool { return e != nil && e.unrecognised }

// ofCreate keeps a status from classing such a code. It may be next year's word for a stockout.
func (e *Error) ofCreate() *Error {
	if !e.Unrecognised() || e.Class == Credentials {
		return e
	}
	unclassed := *e
	unclassed.Class = Unknown
	return &unclassed
}

// vague reports whether a VM's own operation may say more.
func (e *Error) vague() bool { return e.Class == Unknown || e.Code == minCountNotReached }

// endsQueue reports whether no wait in this zone can help, although it is short of stock.
func (e *Error) endsQueue() bool { return e.Code == queueInfeasible || e.Code == noQueue }

// Certain reports whether the config or the grants are at fault beyond doubt, so that every zone would say the same.
// Google also refuses with its catch-all codes what is only one zone's trouble.
func (e *Error) Certain() bool {
	catchAll := slices.Contains([]string{"CONDITION_NOT_MET", "conditionNotMet", "INVALID_USAGE", "invalidResourceUsage", "badRequest", "UNSUPPORTED_OPERATION"}, e.Code)
	return e.Class == Denied || (e.Class == Invalid || e.Class == NotFound) && !catchAll && !says(e.Message, "zone") && !e.RefusesRegion()
}

// RefusesRegion reports whether the machine type can be asked for only zone by zone.
func (e *Error) RefusesRegion() bool { return says(e.Message, "not supported in regional scope") }

// RefusesModel reports whether a reservation wants its VMs to have another provisioning model.
func (e *Error) RefusesModel() bool {
	return says(e.Message, "reservation_bound", "provisioning model", "provisioningmodel", "provisioning_model")
}

// MismatchesReservation reports whether the VM's shape or policy is not its
// reservation's, as opposed to the reservation being full.
func (e *Error) MismatchesReservation() bool {
	return e.Class == Reservation && says(e.Message, "no available resources in specified reservations")
}

// nameTaken reports whether a VM had the name, as opposed to a disk left behind.
func (e *Error) nameTaken() bool {
	return e != nil && e.Class == Exists && !strings.Contains(e.Message, "/disks/")
}

// Lasting reports whether waiting within one resume cannot cure an error.
func (e *Error) Lasting() bool { return !e.Class.passing() }

// Refused reports whether the same call would only fail again.
func Refused(err error) bool { return ClassOf(err) == Denied || ClassOf(err) == Invalid }
