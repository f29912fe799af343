package gce

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestRecordSetsTheRequestApartFromTheSharedLabels(t *testing.T) {
	for labels, want := range map[string]string{
		`{"a":"1","slurm_gcpd_request":"r-1","z":""}`:               "r-1 map[a:1 z:]",
		"{\n  \"slurm_gcpd_request\" : \"r-2\",\n  \"a\": \"1\"\n}": "r-2 map[a:1]",
		`{"a":"slurm_gcpd_request","b":"2"}`:                        " map[a:slurm_gcpd_request b:2]",
		`{"a":"slurm_gcpd_request","slurm_gcpd_request":"r-3"}`:     "r-3 map[a:slurm_gcpd_request]",
		`{"a":"1"}`: " map[a:1]",
		`null`:      " map[]",
	} {
		var r record
		if err := json.Unmarshal([]byte(`{"name":"n","labels":`+labels+`}`), &r); err != nil {
			t.Fatal(err)
		}
		vm, err := r.instance(Zone{}, &clock{})
		if got := fmt.Sprint(vm.RequestID, " ", vm.Labels); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", labels, got, err, want)
		}
	}
}
