package gcesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// refusal is an error in the HTTP reply.
type refusal struct {
	status          int
	reason, message string
	info            *errorInfo
}

type errorInfo struct {
	Type     string            `json:"@type"`
	Reason   string            `json:"reason"`
	Domain   string            `json:"domain"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func refuse(status int, reason, format string, args ...any) *refusal {
	return &refusal{status: status, reason: reason, message: fmt.Sprintf(format, args...)}
}

func (r *refusal) withInfo(reason string, metadata map[string]string) *refusal {
	r.info = &errorInfo{"type.googleapis.com/google.rpc.ErrorInfo", reason, "compute.googleapis.com", metadata}
	return r
}

func invalid(field, value, why string) *refusal {
	return refuse(http.StatusBadRequest, "invalid", "Invalid value for field '%s': '%s'. %s", field, value, why)
}

func invalidUsage(why string) *refusal {
	return refuse(http.StatusBadRequest, "invalidResourceUsage", "Invalid resource usage: '%s'.", why)
}

func notFound(path string) *refusal {
	return refuse(http.StatusNotFound, "notFound", "The resource '%s' was not found", path)
}

func alreadyExists(path string) *refusal {
	return refuse(http.StatusConflict, "alreadyExists", "The resource '%s' already exists", path)
}

func notReady(path string) *refusal {
	return refuse(http.StatusBadRequest, "resourceNotReady", "The resource '%s' is not ready", path)
}

func inUse(kind, path, user string) *refusal {
	return refuse(http.StatusBadRequest, "resourceInUseByAnotherResource",
		"The %s resource '%s' is already being used by '%s'", kind, path, user)
}

func unavailable() *refusal {
	return refuse(http.StatusServiceUnavailable, "backendError", "The service is currently unavailable.")
}

func (f Fault) refusal() *refusal {
	usual := map[int]string{
		400: "invalid", 401: "authError", 403: "forbidden", 404: "notFound",
		409: "alreadyExists", 412: "conditionNotMet", 429: "rateLimitExceeded",
	}
	return refuse(f.Status, cmp.Or(f.Reason, usual[f.Status], "backendError"), "%s", cmp.Or(f.Message, http.StatusText(f.Status)))
}

// reply always has the errors array, which blinds the SDK's APIError.Reason.
func (r *refusal) reply() (reply, error) {
	type item struct {
		Message string `json:"message"`
		Domain  string `json:"domain"`
		Reason  string `json:"reason"`
	}
	type status struct {
		Code    int          `json:"code"`
		Message string       `json:"message"`
		Errors  []item       `json:"errors"`
		Details []*errorInfo `json:"details,omitempty"`
	}
	s := status{Code: r.status, Message: r.message, Errors: []item{{r.message, "global", r.reason}}}
	if r.reason == "rateLimitExceeded" || r.reason == "quotaExceeded" {
		s.Errors[0].Domain = "usageLimits"
	}
	if r.info != nil {
		s.Details = []*errorInfo{r.info}
	}
	body, err := json.Marshal(map[string]status{"error": s})
	return reply{r.status, body}, err
}

// failure is an error in an operation.
type failure struct {
	code, message string
	detail        *computepb.ErrorDetails
	// upFront is set for a shortage, which bulkInsert may report in its reply.
	upFront *refusal
}

const (
	codeMinCount      = "VM_MIN_COUNT_NOT_REACHED"
	codeAlreadyExists = "RESOURCE_ALREADY_EXISTS"
	codeNotFound      = "RESOURCE_NOT_FOUND"
	codeCondition     = "CONDITION_NOT_MET"
	codeQuota         = "QUOTA_EXCEEDED"
	codeInternal      = "INTERNAL_ERROR"
)

func (f *failure) status() int {
	switch f.code {
	case codeAlreadyExists:
		return http.StatusConflict
	case codeNotFound:
		return http.StatusNotFound
	case codeCondition:
		return http.StatusPreconditionFailed
	case codeQuota, "PERMISSIONS_ERROR", "RESOURCE_OPERATION_RATE_EXCEEDED":
		return http.StatusForbidden
	case codeMinCount, codeInternal, "INSUFFICIENT_CAPACITY":
		return http.StatusServiceUnavailable
	}
	if strings.Contains(f.code, "RESOURCE_POOL_EXHAUSTED") {
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// failure returns the injected failure of the whole operation, or nil.
func (f Fault) failure() *failure {
	if f.OperationCode == "" {
		return nil
	}
	return &failure{code: f.OperationCode, message: cmp.Or(f.Message, "The operation failed with "+f.OperationCode+".")}
}

func existsFailure(path string) *failure {
	return &failure{code: codeAlreadyExists, message: alreadyExists(path).message}
}

func goneFailure(path string) *failure {
	return &failure{code: codeNotFound, message: notFound(path).message}
}

func stockout(z *zone, machineType string) *failure {
	message := "The zone '" + z.path + "' does not have enough resources available to fulfill the request.  Try a different zone, or try again later."
	return &failure{
		code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: message,
		detail: &computepb.ErrorDetails{ErrorInfo: &computepb.ErrorInfo{
			Reason: new("resource_availability"), Domain: new("compute.googleapis.com"),
			Metadatas: map[string]string{"zone": z.name, "vmType": machineType},
		}},
		upFront: refuse(http.StatusServiceUnavailable, "insufficientCapacity", "%s", message),
	}
}

func overQuota(r *region, pool string) *failure {
	limit := float64(r.quota[pool])
	metric, _, _ := strings.Cut(pool, "/")
	message := fmt.Sprintf("Quota '%s' exceeded. Limit: %.1f in region %s.", metric, limit, r.name)
	return &failure{
		code: codeQuota, message: message,
		detail: &computepb.ErrorDetails{QuotaInfo: &computepb.QuotaExceededInfo{
			MetricName: new("compute.googleapis.com/" + strings.Replace(strings.ToLower(metric), "_total_gb", "_total_storage", 1)),
			LimitName:  new(strings.ReplaceAll(metric, "_", "-") + "-per-project-region"),
			Limit:      &limit, Dimensions: map[string]string{"region": r.name},
		}},
		upFront: refuse(http.StatusForbidden, "quotaExceeded", "%s", message),
	}
}
