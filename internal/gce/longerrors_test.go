package gce

import (
	"net/http"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestLongErrorsAreCut(t *testing.T) {
	long := strings.Repeat("é", 150_000)
	for name, c := range map[string]struct {
		fault gcesim.Fault
		class Class
	}{
		"a reply":             {gcesim.Fault{Status: http.StatusBadRequest, Message: "first " + long}, Invalid},
		"its reason":          {gcesim.Fault{Status: http.StatusBadRequest, Reason: long, Message: "first"}, Unknown},
		"an operation":        {gcesim.Fault{OperationCode: "QUOTA_EXCEEDED", Message: "first " + long}, Quota},
		"a cause at the end":  {gcesim.Fault{Status: http.StatusBadRequest, Message: "first " + long + " specified reservation"}, Reservation},
		"an operation's code": {gcesim.Fault{OperationCode: long, Message: "first"}, Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcesim.Options{}, func(w *world) {
				w.fail("instances.bulkInsert", 1, c.fault)
				e := w.client.Create(w.Context(), w.creation([]string{"n"}, zoneA))["n"].Err
				text := e.Error()
				expect(w, "class", e.Class, c.class)
				expect(w, "short, whole characters and with its start", len(text) < 3000 && text == strings.ToValidUTF8(text, "") && strings.Contains(text, "first"), true)
			})
		})
	}
}
