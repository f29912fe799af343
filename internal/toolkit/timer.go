package toolkit

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const systemctlTimeout = 5 * time.Second

// Syncs reports whether Cluster Toolkit's slurmsync runs on this host, or
// is due to. The service can outlast its timer, and pulls it back in.
func Syncs(ctx context.Context) (active bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, systemctlTimeout)
	defer cancel()
	// It fails if neither is active, so only its words tell.
	output, err := exec.CommandContext(ctx, "systemctl", "is-active", "slurmcmd.timer", "slurmcmd.service").Output()
	states := strings.Fields(string(output))
	if len(states) == 0 {
		return false, errors.Join(err, errors.New("systemctl gave no answer"))
	}
	return slices.ContainsFunc(states, func(state string) bool {
		return slices.Contains([]string{"active", "activating", "deactivating", "reloading"}, state)
	}), nil
}
