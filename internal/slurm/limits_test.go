package slurm

import (
	"testing"
	"time"
)

func TestParsesTimeLimits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10:00": 10 * time.Minute, "1:30:00": 90 * time.Minute, "2-01:00:00": 49 * time.Hour, "UNLIMITED": Infinite, "INVALID": Infinite,
	} {
		if job, err := parseTimedJob("7|CONFIGURING|n[1-2]|" + text + "|0:07"); err != nil || job.Used != 0 || job.Limit != want || len(job.Nodes) != 2 {
			t.Errorf("%s gives %+v, %v", text, job, err)
		}
	}
	for text, want := range map[string]time.Duration{"0:07": 7 * time.Second, "1-00:00:01": 24*time.Hour + time.Second, "INVALID": 0} {
		if job, err := parseTimedJob("7|RUNNING|n1|UNLIMITED|" + text); err != nil || job.Used != want {
			t.Errorf("%s gives %+v, %v", text, job, err)
		}
	}
	for _, line := range []string{"7|RUNNING|n1|1:00", "7|RUNNING|n1||0:00", "7|RUNNING|n1|10|0:00", "7|RUNNING|n1|1:x|0:00", "7|RUNNING|n1|1:00|"} {
		if job, err := parseTimedJob(line); err == nil {
			t.Errorf("%q gives %+v", line, job)
		}
	}
}
