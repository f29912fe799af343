package gce

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestListSurvivesAHungPage(t *testing.T) {
	simulate(t, gcesim.Options{PageSize: 7}, func(w *world) {
		w.addVMs(50, zoneA)
		_, err := w.cloud.AddVM(gcesim.VM{Project: project, Zone: zoneA, Name: "stranger"})
		w.must(err)
		seen := 0
		w.must(w.client.List(w.Context(), Zone{project, zoneA}, ourCluster(), func(Instance) {
			if seen++; seen == 10 {
				w.fail("instances.list", 2, gcesim.Fault{Hang: true})
			}
		}))
		expect(w, "VMs", seen, 50)

		w.fail("instances.list", 1000, gcesim.Fault{Hang: true})
		for limit, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 2 * time.Minute} {
			ctx, cancel := context.WithTimeout(w.Context(), limit)
			began := time.Now()
			expect(w, "class", ClassOf(w.client.List(ctx, Zone{project, zoneA}, ourCluster(), func(Instance) {})), Unavailable)
			expect(w, "gave up in time", time.Since(began) <= want, true)
			cancel()
		}
	})
}

func search(size int) Search {
	return Search{Project: project, Region: region, Zones: []string{zoneA, zoneB}, Names: names("n", size), Cluster: ourCluster()}
}

func TestFindSeesWhatListsMiss(t *testing.T) {
	for _, size := range []int{5, 1000} {
		simulate(t, gcesim.Options{}, func(w *world) {
			w.addVM("n-0", zoneA)
			elsewhere := w.addVM("n-1", zoneC)
			w.cloud.SetListLag(90 * time.Second)
			expect(w, "outcomes", w.create(w.creation([]string{"n-0", "n-2", "unasked"}, zoneB)), "made:3")
			s := search(size)
			s.Known = []Ref{elsewhere}
			found, err := w.client.Find(w.Context(), s)
			w.must(err)
			got := ""
			for _, vm := range found {
				got += vm.Name + vm.Zone[len(region):] + " "
			}
			expect(w, "found", got, "n-0-a n-0-b n-1-c n-2-b ")
			w.atMost("instances.get", 20)

			w.cloud.SetUnreachable(zoneB, true)
			_, err = w.client.Find(w.Context(), s)
			expect(w, "with a zone away", ClassOf(err), Unavailable)
		})
	}
}

func TestFindWaitsForRunningInserts(t *testing.T) {
	eachRoute(t, func(w *world, _ string, cr Creation) {
		accepted := make(chan struct{})
		cr.Names, cr.Accepted = []string{"n-0"}, func(Operation, []string) { close(accepted) }
		var creating sync.WaitGroup
		defer creating.Wait()
		creating.Go(func() { w.create(cr) })
		<-accepted

		s, began := search(1), time.Now()
		s.AwaitInserts, s.Names, s.Unrelated = true, []string{"other"}, map[string]bool{cr.RequestID: true}
		_, err := w.client.Find(w.Context(), s)
		w.must(err)
		expect(w, "passed over an unrelated call", time.Since(began) < time.Second, true)

		s.Names, s.Unrelated = cr.Names, nil
		found, err := w.client.Find(w.Context(), s)
		if err != nil || len(found) != 1 || found[0].Status != Running {
			w.Errorf("got %v, %v", found, err)
		}
	})
}

func TestRelabelKeepsOthersLabels(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		vm := w.addVM("n", zoneA)
		var once sync.Once
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if r.Method == "instances.setLabels" {
				once.Do(func() { w.must(w.cloud.SetLabels(vm.ID, map[string]string{"cluster": "hpc", "theirs": "x"})) })
			}
			return gcesim.Fault{}
		})
		changes := map[string]string{"added": "1", "cluster": "", "blank": BlankLabel}
		w.must(w.client.Relabel(w.Context(), vm, changes))
		w.must(w.client.Relabel(w.Context(), vm, changes))
		expect(w, "labels", fmt.Sprint(w.cloud.VMs()[0].Labels), "map[added:1 blank: theirs:x]")
		w.atMost("instances.setLabels", 2)

		w.must(w.cloud.Remove(vm.ID))
		w.addVM("n", zoneA)
		expect(w, "an earlier VM of the name", ClassOf(w.client.Relabel(w.Context(), vm, changes)), NotFound)
	})
}

func TestConsoleTail(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		vm := w.addVM("n", zoneA)
		w.must(w.cloud.SetConsole(vm.ID, "booting\npanic"))
		tail, err := w.client.ConsoleTail(w.Context(), vm, 5)
		w.must(err)
		expect(w, "tail", tail, "panic")
	})
}
