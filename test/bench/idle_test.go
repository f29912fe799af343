//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// watchIdle returns what the daemon and its commands use in a minute.
func (s *site) watchIdle(minutes float64) (cpuSeconds, reads float64) {
	s.t.Helper()
	time.Sleep(5 * time.Second) // so that the window does not begin with a sync
	began, before := time.Now(), s.cpu()+s.commandsCPU()
	time.Sleep(time.Duration(minutes * float64(time.Minute)))
	return (s.cpu() + s.commandsCPU() - before).Seconds() / minutes, s.cloud.reads(began, time.Now()) / minutes
}

func TestIdleNodes(t *testing.T) {
	rounds(t, 1, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("cpu", fleet), syncInterval: "15s"})
		cpu, _ := s.watchIdle(1)
		s.record(idleCPU, 100*cpu/60, 0)
	})
}

func TestIdleNodesets(t *testing.T) {
	for _, c := range []struct {
		count      int
		cpu, reads figure
	}{{50, fewSetsCPU, fewSetsReads}, {500, manySetsCPU, manySetsReads}} {
		rounds(t, 1, func(t *testing.T) {
			var tables strings.Builder
			for i := range c.count {
				tables.WriteString(strings.Replace(nodeset(fmt.Sprint("n", i), 10), `"compute"`, fmt.Sprintf(`"t%d"`, i), 1))
			}
			s := newSite(t, setup{tables: tables.String(), templates: c.count, syncInterval: "15s"})
			cpu, reads := s.watchIdle(2)
			s.record(c.cpu, cpu, 0)
			s.record(c.reads, reads, 0)
		})
	}
}
