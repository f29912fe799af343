package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Controller is one SlurmctldHost. A backup is Up while it merely stands by.
type Controller struct {
	Host string
	Up   bool
}

// Controllers pings the controllers, primary first. The first that is up is in charge, or will be
// once SlurmctldTimeout has passed.
func (c *Client) Controllers(ctx context.Context) ([]Controller, error) {
	var controllers []Controller
	lines := lineWriter{each: func(line []byte) {
		// Slurmctld(primary) at HOST is UP
		if w := strings.Fields(string(line)); len(w) >= 5 && strings.HasPrefix(w[0], "Slurmctld(") && w[1] == "at" {
			controllers = append(controllers, Controller{Host: w[2], Up: w[4] == "UP"})
		}
	}}
	err := c.run(ctx, callTimeout, "scontrol", []string{"ping"}, nil, &lines)
	if failure, ok := errors.AsType[*CommandError](err); ok && failure.ExitCode == 1 && len(controllers) > 0 {
		err = nil // the status says that some are down
	}
	switch {
	case err != nil:
	case len(lines.partial) > 0:
		err = ErrCutOutput
	case len(controllers) == 0:
		err = errors.New("scontrol ping named none")
	default:
		return controllers, nil
	}
	return nil, fmt.Errorf("pinging the controllers: %w", err)
}

// Is reports whether this is the controller of that name, or with no name, of that host.
func (c Controller) Is(name, hostname string) bool {
	if name != "" {
		return c.Host == name
	}
	short := func(host string) string {
		name, _, _ := strings.Cut(host, ".")
		return name
	}
	return strings.EqualFold(short(c.Host), short(hostname))
}
