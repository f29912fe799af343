package slurm_test

import (
	"strings"
	"testing"
)

func TestAPartitionThatGivesJobsAWholeSegmentIsExclusive(t *testing.T) {
	for release, key := range map[string][2]string{"24.11": {" ExclusiveTopo=", "YES"}, "26.05": {" Exclusive=", "TOPO"}} {
		partitions := strings.Replace(fixture(t, release, "partitions-o.txt"), key[0]+"NO", key[0]+key[1], 1)
		settings, err := answering(fixture(t, release, "config.txt"), partitions).Settings(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		same(t, []bool{settings.Partitions[0].Exclusive, settings.Partitions[1].Exclusive}, []bool{true, false})
	}
}
