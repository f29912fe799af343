package gce

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestRepliesAreClassified(t *testing.T) {
	for _, c := range []struct {
		status          int
		reason, message string
		want            Class
		resent, applied bool
	}{
		{403, "rateLimitExceeded", "Rate Limit Exceeded", RateLimit, true, false},
		{429, "", "", RateLimit, true, false},
		{429, "QUOTA_EXCEEDED", "", Quota, false, false},
		{403, "quotaExceeded", "Quota 'C2_CPUS' exceeded.", Quota, false, false},
		{403, "forbidden", "Required 'compute.instances.create' permission", Denied, false, false},
		{403, "accessNotConfigured", "", Denied, false, false},
		{401, "", "", Credentials, true, false},
		{503, "insufficientCapacity", "", Stockout, false, false},
		{400, "invalid", "Invalid value for field 'resource.name'", Invalid, false, false},
		{400, "invalidResourceUsage", "Invalid resource usage: 'External IP address: 192.0.2.1 is already in-use.'", AddressInUse, false, false},
		{400, "invalid", "Specified reservation 'r' does not exist.", Reservation, false, false},
		{400, "resourceNotReady", "", Unavailable, true, false},
		{400, "resourceInUseByAnotherResource", "", InUse, false, false},
		{412, "conditionNotMet", "Constraint constraints/compute.vmExternalIpAccess violated", Invalid, false, false},
		{404, "notFound", "", NotFound, false, false},
		{500, "", "", Unavailable, true, true},
		{502, "", "", Unavailable, true, true},
		{503, "", "", Unavailable, true, true},
		{504, "", "", Unavailable, true, true},
	} {
		t.Run(c.reason+http.StatusText(c.status), func(t *testing.T) {
			simulate(t, gcesim.Options{}, func(w *world) {
				w.fail("instances.bulkInsert", 1000, gcesim.Fault{Status: c.status, Reason: c.reason, Message: c.message})
				cr := w.creation([]string{"n"}, zoneA)
				withdrawn, cancel := context.WithTimeout(w.Context(), time.Minute)
				defer cancel()
				cr.Withdrawn = withdrawn
				e := w.client.Create(w.Context(), cr)["n"].Err
				expect(w, "class", e.Class, c.want)
				expect(w, "may have applied", e.MayHaveApplied, c.applied)
				expect(w, "resent", len(w.calls("instances.bulkInsert")) > 1, c.resent)
			})
		})
	}
}

func TestOperationErrorsAreClassified(t *testing.T) {
	for _, c := range []struct {
		code, message string
		want          Class
	}{
		{"ZONE_RESOURCE_POOL_EXHAUSTED", "", Stockout},
		{"ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "", Stockout},
		{"INSUFFICIENT_CAPACITY", "", Stockout},
		{"QUOTA_EXCEEDED", "", Quota},
		{"IP_SPACE_EXHAUSTED_WITH_DETAILS", "", IPExhausted},
		{"IP_IN_USE_BY_ANOTHER_RESOURCE", "", AddressInUse},
		{"RESOURCE_OPERATION_RATE_EXCEEDED", "", RateLimit},
		{"SERVICE_ACCOUNT_ACCESS_DENIED", "", Denied},
		{"CONDITION_NOT_MET", "Unsupported TPU configuration", Invalid},
		{"CONDITION_NOT_MET", "Specified reservation 'r' does not have available resources for the request.", Reservation},
		{"CONDITION_NOT_MET", "No available resources in specified reservations", Reservation},
		{"INTERNAL_ERROR", "", Internal},
		{"VM_MIN_COUNT_NOT_REACHED", "", Stockout},
		{"A_CODE_OF_TOMORROW", "", Unknown}, // whatever its status
	} {
		t.Run(c.code, func(t *testing.T) {
			simulate(t, gcesim.Options{}, func(w *world) {
				for method, single := range map[string]bool{"instances.bulkInsert": false, "instances.insert": true} {
					w.fail(method, 1, gcesim.Fault{OperationCode: c.code, Message: c.message})
					cr := w.creation([]string{"n"}, zoneA)
					cr.Single = single
					e := w.client.Create(w.Context(), cr)["n"].Err
					if e == nil || e.Class != c.want || e.Code != c.code || e.MayHaveApplied || len(e.Zones) != 1 || e.Zones[0] != zoneA {
						w.Errorf("%s: got %#v, want %s in %s", method, e, c.want, zoneA)
					}
				}
			})
		})
	}
}

func TestAnswersThatAreNotGooglesProveNoAbsence(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"a proxy's 404": http.NotFound,
		"a page":        func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) },
		"nothing":       func(http.ResponseWriter, *http.Request) {},
		"a redirect":    func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(answer)
			defer server.Close()
			w := &world{T: t}
			w.connect(config.Compute{Endpoint: server.URL}, Options{Jitter: func() float64 { return 0 }})
			if _, err := w.client.Find(w.Context(), Search{Project: project, Zones: []string{zoneA}, Names: []string{"n"}}); err == nil {
				w.Error("Find proved an absence")
			}
			if w.client.List(w.Context(), Zone{project, zoneA}, ourCluster(), func(Instance) {}) == nil {
				w.Error("List took it for an empty zone")
			}
			if w.deleteAll([]Ref{{project, zoneA, "n", 1}})["n"] == nil {
				w.Error("Delete took the VM for gone")
			}
		})
	}
}

func TestAnEndedContextIsNoRateLimit(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		ctx, cancel := context.WithCancel(w.Context())
		cancel()
		for range 20 {
			_, err := w.client.Zones(ctx, project, region)
			expect(w, "class", ClassOf(err), Unavailable)
		}
	})
}
