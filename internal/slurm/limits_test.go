package slurm

import (
	"testing"
	"time"
)

func TestParsesTimeLimits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10:00": 10 * time.Minute, "1:30:00": 90 * time.Minute, "2-01:00:00": 49 * time.Hour, "UNLIMITED": Infinite, "INVALID": Infinite,
	} {
		if job, err := parseTimedJob("7|CONFIGURING|n[1-2]|" + text); err != nil || job.Limit != want || len(job.Nodes) != 2 {
			t.Errorf("%s gives %+v, %v", text, job, err)
		}
	}
	for _, line := range []string{"7|RUNNING|n1", "7|RUNNING|n1|", "7|RUNNING|n1|10", "7|RUNNING|n1|1:x"} {
		if job, err := parseTimedJob(line); err == nil {
			t.Errorf("%q gives %+v", line, job)
		}
	}
}
