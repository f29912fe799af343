package service

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

const statusInterval = 10 * time.Second

type supervised interface {
	statusSource
	Reload(context.Context) (control.Reloaded, error)
}

// supervise speaks systemd's notify protocol until ctx ends. Without systemd it
// only handles reloads.
func supervise(ctx context.Context, d supervised, reloads <-chan os.Signal, log *zap.Logger) {
	notify := func(states ...string) {
		if _, err := systemd.SdNotify(false, strings.Join(states, "\n")); err != nil {
			log.Warn("could not notify systemd", zap.Error(err))
		}
	}
	interval := statusInterval
	if limit, err := systemd.SdWatchdogEnabled(false); err == nil && limit > 0 {
		interval = min(interval, limit/3)
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	notify(systemd.SdNotifyReady)
	for {
		select {
		case <-ctx.Done():
			notify(systemd.SdNotifyStopping)
			return
		case <-reloads:
			notify(systemd.SdNotifyReloading, systemd.SdNotifyMonotonicUsec())
			_, _ = d.Reload(ctx) // the daemon reports a failure as a problem
			notify(systemd.SdNotifyReady)
		case <-ticker.C:
			// The status comes from the main loop, so a hung loop starves the watchdog.
			if status, err := d.Status(ctx); err == nil {
				notify(systemd.SdNotifyWatchdog, "STATUS="+statusLine(status))
			}
		}
	}
}

func statusLine(status control.Status) string {
	parts := []string{string(status.Role)}
	for _, state := range control.States() {
		count := 0
		for _, set := range status.Nodesets {
			count += set.Nodes[state]
		}
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, state))
		}
	}
	for _, p := range status.Problems {
		parts = append(parts, "problem: "+p.Name)
	}
	return strings.Join(parts, ", ")
}
