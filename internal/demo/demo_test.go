package demo_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/demo"
)

// watchTempDir fails the test if the demo leaves anything behind.
func watchTempDir(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v (%v)", left, err)
		}
	})
}

func TestStory(t *testing.T) {
	if testing.Short() {
		t.Skip("the demo runs in real time")
	}
	watchTempDir(t)
	var out strings.Builder
	if err := demo.Run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	rest := out.String()
	for _, step := range []string{
		`SIMULATED`, `one bulkInsert call for 4 VMs`, `has run job 1 to completion`, `has deleted 4 VMs`,
		`has run 300 jobs to completion`, `has deleted 300 VMs`,
		`AdminComment=.*stockout`, `slurm-gcpd status`, `slurm-gcpd explain 302`, `stockout`, `has run job 302 to completion`,
		`node_resumes_total\{nodeset="batch",result="ok"\} 300`, `node_resumes_total\{nodeset="gpu",result="stockout"\}`,
		`slurm-gcpd cost`, `batch +0\.0*[1-9]`, `\(boot\)`, `TOTAL`, `302 jobs completed and 0 VMs left`,
	} {
		at := regexp.MustCompile(step).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("%s is missing or out of order in:\n%s", step, &out)
		}
		rest = rest[at[1]:]
	}
}

type writerFunc func(text string) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(string(p)) }

func TestEndsEarly(t *testing.T) {
	t.Run("interrupt", func(t *testing.T) {
		watchTempDir(t)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		err := demo.Run(ctx, writerFunc(func(text string) error {
			if strings.Contains(text, "bulkInsert") {
				interrupt()
			}
			return nil
		}))
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the interruption", err)
		}
	})
	t.Run("closed output", func(t *testing.T) {
		watchTempDir(t)
		if err := demo.Run(t.Context(), writerFunc(func(string) error { return os.ErrClosed })); !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v, want the write's error", err)
		}
	})
}
