package instance

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestAFallbackVMWithJobLabelsIsLeftAlone(t *testing.T) {
	const text = site + "job_labels = true\nfallback = { machine_type = 'c2-standard-8', provisioning = 'spot' }\n"
	cfg, primary := specOf(t, text, func(template *gcesim.Template) { template.Labels[config.JobIDLabel] = "1" })
	_, other := load(t, text, func(template *gcesim.Template) { template.Labels = map[string]string{"os": "debian", "tier": "2"} })
	rung := primary.Rung(cfg.Nodesets[0].Rungs[1].Machine, other)
	if rung.Blueprint.MachineType != "c2-standard-8" || !rung.Blueprint.Spot() || primary.Blueprint.Spot() || rung.Labels["tier"] != "2" {
		t.Errorf("the rung is %+v", rung)
	}
	labels := rung.LabelsOf(0)
	maps.Copy(labels, JobLabels(7, "ann", "ml"))
	if want := len(labels) + SpareLabels; rung.MostLabels() != want {
		t.Errorf("room is kept for %d labels, want %d", rung.MostLabels(), want)
	}
	vm := Read(cfg, gce.Instance{Ref: gce.Ref{Name: "hpc-a-0"}, Labels: labels}).Claimed()
	if cause, stale := vm.Fingerprint.Stale(primary.FingerprintOf(0), config.WhenChanged); stale || !vm.Ours {
		t.Errorf("stale by %q, ours %v", cause, vm.Ours)
	}
	for _, spec := range []*Spec{primary, rung} {
		if changes, _ := spec.Relabel(vm, 0); changes != nil {
			t.Errorf("relabelled: %v", changes)
		}
	}
	_, edited := specOf(t, text+"labels.team = 'x'", nil)
	if changes, byHand := edited.Relabel(vm, 0); len(changes) != 2 || changes["team"] != "x" || byHand {
		t.Errorf("a new label changes %v, by hand %v", changes, byHand)
	}
}

func TestPlacementAndReservationShapeAVM(t *testing.T) {
	fingerprint := func(keys string) Fingerprint {
		_, spec := specOf(t, site+"zones = ['us-central1-a']\n"+keys, nil)
		return spec.Fingerprint
	}
	var earlier []Fingerprint
	for _, keys := range []string{
		"", "reservation = 'r'", "reservation = 'r/reservationBlocks/b'", "placement.policy = 'x'", "placement.type = 'compact'",
		"placement = { type = 'compact', max_distance = 1 }", "placement = { type = 'compact', scope = 'job' }",
	} {
		now := fingerprint(keys)
		for _, before := range earlier {
			if cause, _ := before.Stale(now, config.WhenChanged); cause != CauseEdit {
				t.Errorf("%s: cause %q", keys, cause)
			}
		}
		earlier = append(earlier, now)
	}
	if fingerprint("job_labels = true\nfallback.provisioning = 'spot'") != earlier[0] || fingerprint("reservation = 'projects/p/reservations/r'") != earlier[1] {
		t.Error("a fallback, job labels or a respelt reservation changed the fingerprint")
	}
}

func TestAnyTextBecomesALabel(t *testing.T) {
	user := func(text string) string { return JobLabels(1, text, "")[config.JobUserLabel] }
	long := strings.Repeat("a", 70)
	if user("Jane.Doe") != "jane_doe" || user("李") == user("王") || user(long+"1") == user(long+"2") {
		t.Errorf("got %s, %s, %s", user("Jane.Doe"), user("李"), user(long+"1"))
	}
	valid := regexp.MustCompile(`^[a-z0-9_-]{0,63}$`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		raw := make([]byte, random.IntN(80))
		for i, limit := 0, 128<<random.IntN(2); i < len(raw); i++ {
			raw[i] = byte(random.IntN(limit))
		}
		text := string(raw)
		for key, value := range JobLabels(1, text, text) {
			if !valid.MatchString(value) {
				t.Fatalf("%s = %q", key, value)
			}
		}
	}
}
