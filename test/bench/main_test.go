//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const (
	binaryVar = "SLURM_GCPD_BINARY"
	// Each round runs in a process of its own, and adds its samples to this file.
	samplesVar = "BENCH_SAMPLES"
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	if os.Getenv(samplesVar) != "" {
		m.Run()
		return nil
	}
	if os.Getenv(binaryVar) == "" {
		return fmt.Errorf(`%s is not set; run "make bench"`, binaryVar)
	}
	file, err := os.CreateTemp("", "samples")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // the results matter more
	if err := os.Setenv(samplesVar, file.Name()); err != nil {
		return err
	}
	if err := flag.Set("test.parallel", "1"); err != nil {
		return err
	}
	m.Run()
	return printTable(os.Stdout, file)
}

// rounds runs a measurement several times, each on a cluster of its own.
func rounds(t *testing.T, count int, round func(t *testing.T)) {
	t.Helper()
	for i := range count {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) { slurmtest.Run(t, round) })
	}
}
