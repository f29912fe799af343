package slurmconf

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func repeated(size int, line func(i int) string) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		text.WriteString(line(i))
	}
	return text.String()
}

// largeSites are files of a size in which each line, or each byte, costs the most.
func largeSites(size int) map[string]map[string]string {
	own := func(text string) map[string]string {
		return map[string]string{"slurm.conf": text + "\nSlurmUser=slurm\n"}
	}
	foreign := func(text string) map[string]string {
		return map[string]string{"slurm.conf": "SlurmUser=slurm\nInclude cloud.conf\n", "cloud.conf": text}
	}
	manyNodes := repeated(size, func(i int) string { return fmt.Sprintf("NodeName=x%dn[1-60000]\n", i) })
	manyKeys := repeated(size, func(i int) string { return fmt.Sprintf("k%d=1\n", i) })
	return map[string]map[string]string{
		"short lines":          own(strings.Repeat("a=b\n", size/4)),
		"distinct keys":        own(manyKeys),
		"one line of settings": own(strings.Repeat("a=b ", size/4)),
		"one list":             own("PrivateData=" + strings.Repeat(",", size) + "a"),
		"escapes and blanks":   own("a=" + strings.Repeat(`\a`, size/4) + strings.Repeat(" ", size/2)),
		"many nodes":           own(manyNodes),
		"the same nodes":       own(strings.Repeat("NodeName=n[1-60000]\n", size/20)),
		"unreadable nodes":     own(strings.Repeat("NodeName=[\n", size/11)),
		"foreign keys":         foreign(manyKeys),
		"foreign nodes":        foreign(manyNodes),
	}
}

func heap() (held, allocated int) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc), int(stats.TotalAlloc)
}

// What is allocated stands in for the work, which a clock would measure only roughly.
func TestCostOfALargeFileFollowsItsSize(t *testing.T) {
	const size, forNodes = 1 << 20, 100 << 20
	for name, files := range largeSites(size) {
		t.Run(name, func(t *testing.T) {
			path := writeSite(t, files)
			heldBefore, allocatedBefore := heap()
			site, err := Read(path)
			must(t, err)
			if held, _ := heap(); held-heldBefore > 3*size {
				t.Fatalf("%d MiB are held for a file of 1 MiB", (held-heldBefore)>>20)
			}
			if user, _ := site.Value("SlurmUser"); user != "slurm" {
				t.Errorf("SlurmUser = %q", user)
			}
			out := render(t, "22.05", "", path)
			if _, allocated := heap(); allocated-allocatedBefore > 100*size+forNodes {
				t.Errorf("%d MiB were allocated for a file of 1 MiB", (allocated-allocatedBefore)>>20)
			}
			if notes := len(strings.Join(out.Advice(), "")); notes > 200<<10 {
				t.Errorf("%d notes take %d KiB", len(out.Notes), notes>>10)
			}
		})
	}
}

func TestIncludeThatGrowsPastAnyPathIsRefused(t *testing.T) {
	text := "ClusterName=" + strings.Repeat("c", 5000) + "\nInclude " + strings.Repeat("%c", 5000)
	if _, err := Read(writeSite(t, map[string]string{"slurm.conf": text})); err == nil || len(err.Error()) > 500 || !strings.Contains(err.Error(), "slurm.conf:2") {
		t.Errorf("got %.200v", err)
	}
}
