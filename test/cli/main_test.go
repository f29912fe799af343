package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const binaryVar = "SLURM_GCPD_BINARY"

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "cli-bin")
	if err == nil {
		defer os.RemoveAll(dir) //nolint:errcheck // a temporary directory
		err = install(dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// install puts the binary and its hook names where every user can run them.
func install(dir string) error {
	binary := filepath.Join(dir, "slurm-gcpd")
	cmd := exec.Command("go", "build", "-o", binary, "../../cmd/slurm-gcpd")
	if built := os.Getenv(binaryVar); built != "" {
		cmd = exec.Command("cp", built, binary)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	err := errors.Join(os.Chmod(dir, 0o755), os.Chmod(binary, 0o755), os.Setenv(binaryVar, binary))
	for _, hook := range []string{"resume", "suspend", "resume-fail"} {
		err = errors.Join(err, os.Symlink("slurm-gcpd", binary+"-"+hook))
	}
	return err
}
