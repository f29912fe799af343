package gcesim_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/iterator"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestFilters(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.add(gcesim.VM{Name: "n-1", Labels: map[string]string{"c": "hpc", "hold": ""}})
	f.add(gcesim.VM{Name: "n-2", Labels: map[string]string{"c": "hpc2"}, Status: gcesim.StatusTerminated})
	f.add(gcesim.VM{Name: "other"})
	for filter, want := range map[string][]string{
		`labels.c = "hpc"`: {"n-1"},
		`labels.hold:*`:    {"n-1"},
		`labels.c != hpc`:  {"n-2", "other"},
		`((name=n-2) OR (name=other)) AND (status=RUNNING)`: {"other"},
		`(name eq 'n-(1|2)') (status ne RUNNING)`:           {"n-2"},
		`name eq n`: nil,
	} {
		equal(t, must(f.list(filter, "")), want)
	}
	for _, filter := range []string{
		`name:n-*`, `id > 3`, `colour=red`, `(name eq n) (status=RUNNING)`, `name=a OR name=b AND name=c`, `(name=a`, `name=a)`, `name="a`, `name=`, `name eq '('`,
	} {
		refused(t, errOf(f.list(filter, "")), 400, "invalid", "filter")
	}
	refused(t, errOf(f.list("name=a", "creationTimestamp desc")), 400, "invalid", "orderBy")
}

func TestPagesHoldEveryVMOnceThroughChurn(t *testing.T) {
	f := overHTTP(t, gcesim.Options{PageSize: 7})
	random := rand.New(rand.NewPCG(1, 2))
	ids := map[string]uint64{}
	var newestFirst []string
	for range 30 {
		for range random.IntN(40) {
			name := "n" + strconv.Itoa(random.IntN(60))
			if id, ok := ids[name]; ok {
				f.ok(f.Remove(id))
				delete(ids, name)
				newestFirst = slices.DeleteFunc(newestFirst, func(n string) bool { return n == name })
			} else {
				ids[name], newestFirst = f.add(gcesim.VM{Name: name}).ID, slices.Insert(newestFirst, 0, name)
			}
		}
		equal(t, must(f.list("", "")), slices.Sorted(maps.Keys(ids)))
		equal(t, must(f.list("", "creationTimestamp desc")), newestFirst)
	}
}

func TestSomePagesAreEmpty(t *testing.T) {
	for lenient, wantEmpty := range map[bool]bool{false: true, true: false} {
		f := overHTTP(t, gcesim.Options{Lenient: gcesim.Lenient{FullPages: lenient}})
		f.add(gcesim.VM{Name: "a"})
		for range 50 {
			equal(t, must(f.list("", "")), []string{"a"})
		}
		equal(t, f.Counts()["instances.list"] > 50, wantEmpty)
	}
}

func TestListLag(t *testing.T) {
	inBubble(t, gcesim.Options{}, func(t *testing.T, f *fixture) {
		f.SetListLag(90 * time.Second)
		f.wait(f.bulk(bulkOf("a")))
		equal(t, must(f.get("a")).GetStatus(), "RUNNING")
		equal(t, must(f.list("", "")), nil)
		time.Sleep(90 * time.Second)
		equal(t, must(f.list("", "")), []string{"a"})
	})
}

func TestAggregatedListSucceedsWithoutAnUnreachableZone(t *testing.T) {
	f := overHTTP(t, gcesim.Options{PageSize: 2})
	f.wait(f.regionalBulk(many(9), &computepb.LocationPolicy{TargetShape: new("BALANCED")}))
	f.SetUnreachable(zoneB, true)
	for range 10 {
		vms, signs := map[string]int{}, map[string]bool{}
		it := f.instances.AggregatedList(t.Context(), &computepb.AggregatedListInstancesRequest{Project: project})
		for {
			pair, err := it.Next()
			if errors.Is(err, iterator.Done) {
				break
			}
			f.ok(err)
			vms[pair.Key] += len(pair.Value.GetInstances())
			if slices.Contains(it.Response.(*computepb.InstanceAggregatedList).GetUnreachables(), pair.Key) || pair.Value.GetWarning().GetCode() == "UNREACHABLE" {
				signs[pair.Key] = true
			}
		}
		equal(t, vms, map[string]int{"zones/" + zoneA: 3, "zones/" + zoneB: 0, "zones/" + zoneC: 3})
		equal(t, signs, map[string]bool{"zones/" + zoneB: true})
	}
	refused(t, errOf(f.raw("GET", "v1/projects/p/zones/"+zoneB+"/instances", "")), 503, "backendError", "")
}

func TestFieldMasks(t *testing.T) {
	f := overHTTP(t, gcesim.Options{PageSize: 1, Lenient: gcesim.Lenient{FullPages: true}})
	f.add(gcesim.VM{Name: "a", IP: "127.128.0.9", Labels: map[string]string{"x": "1", "y": "2"}})
	f.add(gcesim.VM{Name: "b"})
	const zonal = "v1/projects/p/zones/" + zoneA + "/instances"
	equal(t, must(f.raw("GET", zonal+"?fields=items(name,labels/x,networkInterfaces/networkIP)", "")),
		`{"items":[{"labels":{"x":"1"},"name":"a","networkInterfaces":[{"networkIP":"127.128.0.9"}]}]}`)
	equal(t, must(f.raw("GET", "v1/projects/p/aggregated/instances?fields=items/*/instances(name,status)", "")),
		`{"items":{"zones/us-central1-a":{"instances":[{"name":"a","status":"RUNNING"}]},"zones/us-central1-b":{},"zones/us-central1-c":{}}}`)
	for _, query := range []string{"fields=items(nome)", "fields=items(name", "fields=items/name/x", "fields=,", "colour=red"} {
		refused(t, errOf(f.raw("GET", zonal+"?"+query, "")), 400, "invalidParameter", "")
	}
	refused(t, errOf(f.raw("GET", zonal+"?maxResults=501", "")), 400, "invalid", "maxResults")
	refused(t, errOf(f.raw("GET", zonal+"?pageToken=abc", "")), 400, "invalid", "pageToken")
}
