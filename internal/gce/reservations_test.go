package gce

import (
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// reserveVMs adds a shared reservation of two VMs, and reads it.
func (w *world) reserveVMs(r gcesim.Reservation) ReservationInfo {
	r.Project, r.Zone, r.Name, r.Count, r.MachineType, r.SharedWith = "owner", zoneA, "r", 2, "n2-standard-2", []string{project}
	w.cloud.AddRegion(r.Project, region)
	w.must(w.cloud.AddReservation(r))
	read, err := w.client.Reservation(w.Context(), zoneA, config.ReservationRef{Project: r.Project, Name: r.Name})
	w.must(err)
	return read
}

func TestVMsFitTheirReservation(t *testing.T) {
	end := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		reservation  gcesim.Reservation
		provisioning gcesim.Provisioning
		takesOurs    bool
	}{
		"plain":       {gcesim.Reservation{}, gcesim.Standard, false},
		"auto-delete": {gcesim.Reservation{End: end, AutoDelete: true}, gcesim.Standard, false},
		"calendar":    {gcesim.Reservation{End: end}, "RESERVATION_BOUND", false},
		"dense":       {gcesim.Reservation{Dense: true}, "RESERVATION_BOUND", true},
		"own policy":  {gcesim.Reservation{Dense: true, Policy: "own"}, "RESERVATION_BOUND", false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcesim.Options{}, func(w *world) {
				w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "t", Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot}})
				w.must(w.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: "own"}))
				r := w.reserveVMs(c.reservation)
				expect(w, "takes our policy", r.TakesOurPolicy(), c.takesOurs)
				const value = "projects/owner/reservations/r/reservationBlocks/b"
				b := w.blueprint("zones = '" + zoneA + "'\nreservation = '" + value + "'").In(r)
				for i, name := range names("n", 3) {
					cr := w.creation([]string{name}, zoneA)
					cr.Blueprint, cr.Single = b, i == 1
					expect(w, name, w.create(cr), []string{"made:1", "made:1", "reservation:1"}[i])
				}
				for _, vm := range w.cloud.VMs() {
					expect(w, "reservation", vm.Reservation, value)
					expect(w, "provisioning", vm.Scheduling.Provisioning, c.provisioning)
					expect(w, "policy", vm.Policy, c.reservation.Policy)
				}
				expect(w, "in use", w.reserveVMs(c.reservation).InUse, 2)
			})
		})
	}
}

func TestACalendarReservationIsDormantOutsideItsWindow(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		window := gcesim.Reservation{Start: time.Now().Add(time.Hour), End: time.Now().Add(3 * time.Hour)}
		expect(w, "before", w.reserveVMs(window).Dormant(time.Now()), true)
		time.Sleep(2 * time.Hour)
		r := w.reserveVMs(window)
		expect(w, "within", r.Dormant(time.Now()), false)
		expect(w, "after", r.Dormant(window.End), true)
	})
}

func TestAQuotaErrorNamesItsLimit(t *testing.T) {
	for _, opts := range []gcesim.Options{{Shortage: gcesim.ShortageInReply}, {Shortage: gcesim.ShortageInOperation}} {
		simulate(t, opts, func(w *world) {
			w.must(w.cloud.SetQuota(project, region, "N2_CPUS", 5))
			cr := w.creation(names("n", 3), zoneA)
			cr.Together = true
			expect(w, "quota", *w.client.Create(w.Context(), cr)["n-0"].Err.Quota, QuotaInfo{"N2_CPUS", 5})
		})
	}
}

func TestADiskQuotaIsNamedAsItsRegionNamesIt(t *testing.T) {
	simulate(t, gcesim.Options{Shortage: gcesim.ShortageInOperation}, func(w *world) {
		w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "t", Disks: []gcesim.Disk{{SizeGB: 50}}})
		w.must(w.cloud.SetQuota(project, region, gcesim.QuotaSSD, 40))
		want := QuotaInfo{"SSD_TOTAL_GB", 40}
		expect(w, "quota", *w.client.Create(w.Context(), w.creation(names("n", 1), zoneA))["n-0"].Err.Quota, want)
		details := []*computepb.ErrorDetails{{QuotaInfo: &computepb.QuotaExceededInfo{MetricName: new("compute.googleapis.com/ssd_total_storage"), Limit: new(40.0)}}}
		expect(w, "from the details alone", *quotaOf(Quota, "reworded", details), want)
	})
}

func TestDemand(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		w.cloud.AddTemplate(gcesim.Template{
			Project: project, Name: "t", NICs: []gcesim.NIC{{External: true}}, Disks: []gcesim.Disk{{SizeGB: 50}, {LocalSSD: true}},
		})
		b := w.blueprint("machine_type = 'a2-highgpu-2g'")
		kind, err := w.client.MachineType(w.Context(), project, zoneA, b.MachineType)
		w.must(err)
		for metric, want := range map[string]float64{
			"CPUS": 24, "A2_CPUS": 24, "INSTANCES": 1, "NVIDIA_A100_GPUS": 2, "GPUS_ALL_REGIONS": 2, "IN_USE_ADDRESSES": 1,
			"SSD_TOTAL_GB": 50, "LOCAL_SSD_TOTAL_GB": 375,
			"C2_CPUS": 0, "PREEMPTIBLE_CPUS": 0, "NVIDIA_A100_80GB_GPUS": 0, "DISKS_TOTAL_GB": 0, "AFFINITY_GROUPS": 0,
		} {
			if got, known := Demand(metric, b, kind); got != want || known != (want > 0) {
				w.Errorf("%s: got %v, %v; want %v", metric, got, known, want)
			}
		}
	})
}
