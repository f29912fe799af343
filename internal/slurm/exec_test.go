package slurm_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// scripted returns an Exec whose scontrol is a shell script.
func scripted(t *testing.T, script string) slurm.Exec {
	t.Helper()
	e := slurm.Exec{BinDir: t.TempDir()}
	e.Conf = filepath.Join(e.BinDir, "slurm.conf")
	must(t, os.WriteFile(e.Conf, nil, 0o644))
	must(t, os.WriteFile(filepath.Join(e.BinDir, "scontrol"), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	return e
}

func TestExecSetsTheEnvironment(t *testing.T) {
	for _, name := range []string{"SQUEUE_USERS", "SCONTROL_FUTURE", "SLURM_CLUSTERS", "SLURM_TIME_FORMAT", "SLURM_CONF"} {
		t.Setenv(name, "inherited")
	}
	e := scripted(t, `echo "$SQUEUE_USERS$SCONTROL_FUTURE$SLURM_CLUSTERS$SLURM_TIME_FORMAT $SLURM_CONF"`)
	var output strings.Builder
	must(t, e.Run(t.Context(), "scontrol", nil, nil, &output))
	same(t, output.String(), "%s "+e.Conf+"\n")
}

func TestExecErrors(t *testing.T) {
	e := scripted(t, "echo why >&2; exit 3")
	same(t, e.Run(t.Context(), "scontrol", nil, nil, io.Discard).Error(), "scontrol: exit status 3: why")
	if err := e.Run(t.Context(), "squeue", nil, nil, io.Discard); err == nil || !strings.Contains(err.Error(), "bin_dir") {
		t.Errorf("a missing program gave %v", err)
	}
}

func TestOnlyVersionRunsWithoutConf(t *testing.T) {
	e := scripted(t, `test -s "$SLURM_CONF" && echo slurm 25.05.1-0rc1`)
	must(t, os.Remove(e.Conf))
	if _, err := slurm.New(e).Nodes(t.Context()); !errors.Is(err, slurm.ErrNoConf) {
		t.Errorf("Nodes gave %v", err)
	}
	version, err := slurm.New(e).Version(t.Context())
	must(t, err)
	same(t, version, slurm.Version{Major: 25, Minor: 5, Patch: 1})
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestExecIsKilledWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := scripted(t, "echo started; exec sleep 3600").Run(ctx, "scontrol", nil, nil, cancelOnWrite(cancel))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("err = %v", err)
	}
}
