package gcesim_test

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func (f *fixture) inject(method string, fault gcesim.Fault) {
	f.SetFaults(func(r gcesim.Request) gcesim.Fault {
		if r.Method == method {
			return fault
		}
		return gcesim.Fault{}
	})
}

func TestAFailedCallMayHaveTakenEffect(t *testing.T) {
	for _, c := range []struct {
		fault gcesim.Fault
		vms   int
	}{
		{gcesim.Fault{Status: 503}, 0}, {gcesim.Fault{Status: 503, AfterEffect: true}, 1},
		{gcesim.Fault{Drop: true}, 0}, {gcesim.Fault{Drop: true, AfterEffect: true}, 1},
	} {
		f := overHTTP(t, gcesim.Options{})
		f.inject("instances.bulkInsert", c.fault)
		_, err := f.bulkWithID(bulkOf("a"), someUUID)
		if _, broken := errors.AsType[*url.Error](err); c.fault.Drop {
			equal(t, broken, true)
		} else {
			refused(t, err, 503, "backendError", "")
		}
		equal(t, len(f.VMs()), c.vms)
		f.SetFaults(nil)
		f.ends(f.wait(f.bulkWithID(bulkOf("a"), someUUID)))
		equal(t, len(f.VMs()), 1)
	}
}

func TestHangAndDelayOutlastTheCaller(t *testing.T) {
	inBubble(t, gcesim.Options{}, func(t *testing.T, f *fixture) {
		f.client.Timeout = 10 * time.Second
		f.inject("instances.list", gcesim.Fault{Hang: true})
		equal(t, errors.Is(errOf(f.list("", "")), context.DeadlineExceeded), true)

		f.inject("instances.bulkInsert", gcesim.Fault{Delay: time.Minute})
		equal(t, errors.Is(errOf(f.bulk(bulkOf("late"))), context.DeadlineExceeded), true)
		time.Sleep(49 * time.Second)
		equal(t, f.takeEvents(), nil)
		time.Sleep(time.Second)
		equal(t, f.takeEvents(), []string{"create late", "boot late"})
	})
}

func TestInjectedOperationFailures(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.inject("instances.bulkInsert", gcesim.Fault{OperationCode: "PERMISSIONS_ERROR"})
	f.ends(f.wait(f.bulk(bulkOf("a", "b"))), "PERMISSIONS_ERROR")
	f.inject("instances.bulkInsert", gcesim.Fault{OperationCode: "INTERNAL_ERROR", OnlyVMs: []string{"b"}})
	f.ends(f.wait(f.bulk(atLeast(1, bulkOf("a", "b")))))
	f.ends(f.operations("targetLink eq '.*/b'")[0], "INTERNAL_ERROR")
	f.inject("instances.delete", gcesim.Fault{OperationCode: "INTERNAL_ERROR"})
	f.ends(f.wait(f.delete("a")), "INTERNAL_ERROR")
	equal(t, must(f.list("status=RUNNING", "")), []string{"a"})
}

func TestRateQuotaRefillsOnTheMinute(t *testing.T) {
	inBubble(t, gcesim.Options{Limits: gcesim.Limits{WritesPerMinute: 1}}, func(t *testing.T, f *fixture) {
		time.Sleep(59 * time.Second)
		f.wait(f.bulk(bulkOf("a")))
		refused(t, errOf(f.delete("a")), 403, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED")
		time.Sleep(time.Second)
		f.ends(f.wait(f.delete("a")))
	})
}

func TestCapOnRunningOperations(t *testing.T) {
	inBubble(t, gcesim.Options{InsertDuration: time.Minute}, func(t *testing.T, f *fixture) {
		f.SetLimits(gcesim.Limits{BulkInserts: 1})
		first := must(f.regionalBulk(bulkOf("a"), nil))
		refused(t, errOf(f.bulk(bulkOf("b"))), 403, "rateLimitExceeded", "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED")
		equal(t, f.RunningOperations(), 1)
		f.wait(first, nil)
		f.ends(f.wait(f.bulk(bulkOf("b"))))
	})
}

func TestWaitReturnsAtOnceOrAfterTwoMinutes(t *testing.T) {
	inBubble(t, gcesim.Options{InsertDuration: 2 * time.Hour, RequestLatency: time.Second}, func(t *testing.T, f *fixture) {
		name, took := must(f.bulk(bulkOf("a"))).Name(), map[time.Duration]bool{}
		for range 30 {
			start := time.Now()
			must(f.zoneOps.Wait(t.Context(), &computepb.WaitZoneOperationRequest{Project: project, Zone: zoneA, Operation: name}))
			took[time.Since(start)] = true
		}
		equal(t, took, map[time.Duration]bool{time.Second: true, 121 * time.Second: true})
	})
}

func TestToken(t *testing.T) {
	f := overHTTP(t, gcesim.Options{Token: "good"})
	refused(t, errOf(f.get("a")), 401, "authError", "")
	must(f.raw("GET", "v1/projects/p/regions/"+region, ""))
	f.SetToken("newer")
	refused(t, errOf(f.raw("GET", "v1/projects/p/regions/"+region, "")), 401, "authError", "")
}

func TestObserverSeesTheNameBehindAnID(t *testing.T) {
	var seen []gcesim.Request
	inBubble(t, gcesim.Options{OnRequest: func(r gcesim.Request) { seen = append(seen, r) }}, func(t *testing.T, f *fixture) {
		must(f.delete(strconv.FormatUint(f.add(gcesim.VM{Name: "a"}).ID, 10)))
		equal(t, seen, []gcesim.Request{{Time: time.Now(), Method: "instances.delete", Project: project, Region: region, Zone: zoneA, Names: []string{"a"}, Write: true}})
	})
}

func TestCallbacksMayUseTheCloud(t *testing.T) {
	var cloud *gcesim.Cloud
	var died []string
	cloud = gcesim.New(gcesim.Options{
		OnBoot:  func(v gcesim.VM) { equal(t, cloud.Stop(v.ID), nil) },
		OnDeath: func(v gcesim.VM) { died = append(died, v.Name) },
	})
	defer cloud.Close()
	cloud.AddRegion(project, region)
	must(cloud.AddVM(gcesim.VM{Project: project, Zone: zoneA, Name: "a"}))
	equal(t, died, []string{"a"})
}

func TestCloseStopsTimersAndBreaksRequests(t *testing.T) {
	inBubble(t, gcesim.Options{InsertDuration: time.Minute}, func(t *testing.T, f *fixture) {
		must(f.bulk(bulkOf("a")))
		f.inject("instances.get", gcesim.Fault{Hang: true})
		time.AfterFunc(time.Second, f.Close)
		equal(t, errOf(f.get("a")) != nil, true)
		time.Sleep(time.Hour)
		equal(t, f.takeEvents(), []string{"create a"})
	})
}
