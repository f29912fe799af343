package cluster

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const binaryVar = "SLURM_GCPD_BINARY"

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	// The tests mostly wait, so more fit than there are cores. The command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "32"); err != nil {
		return err
	}
	if os.Getenv(binaryVar) == "" {
		dir, err := os.MkdirTemp("", "slurm-gcpd")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }() // the results matter more
		binary := filepath.Join(dir, "slurm-gcpd")
		if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/slurm-gcpd").CombinedOutput(); err != nil {
			return fmt.Errorf("building the program: %w\n%s", err, output)
		}
		// Each test's own process inherits it.
		if err := os.Setenv(binaryVar, binary); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}
