package hook

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// SlurmIsParent reports whether the caller is certainly no person.
func SlurmIsParent() bool {
	parent, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", os.Getppid())) // then it may be one
	name := strings.TrimSpace(string(parent))
	return name == "slurmctld" || name == "slurmscriptd"
}

// Slip precedes Deliver. It refuses a nodeset's name, with which a person means "pause" or "unpause".
func (c Call) Slip() error {
	if !config.HasNodeset(c.ConfigPath, c.Nodes) {
		return nil
	} else if cfg, err := config.Load(c.ConfigPath); err != nil {
		return nil // a broken config must not stop a hook
	} else if set, _ := cfg.NodesetOf(c.Nodes); set != nil {
		return nil // a node has that name too
	}
	meant := "pause"
	if c.Kind == inbox.Resume {
		meant = "unpause"
	}
	return fmt.Errorf(`%s is a nodeset, and %s is a hook that only Slurm calls; you may want "slurm-gcpd %s %[1]s"`, c.Nodes, c.Kind, meant)
}

// Objection follows Deliver. It tells a person who has run a suspend by hand that the daemon will drop it.
func (c Call) Objection(ctx context.Context, connect func(*config.Config) *slurm.Client) error {
	if c.Kind == inbox.Resume {
		return nil
	}
	cfg, err := config.Load(c.ConfigPath)
	if err != nil {
		return nil // the call has been delivered, and only Slurm's word is against it
	}
	ctx, cancel := context.WithTimeout(ctx, patience) // a site's wrapper can stand between Slurm and us
	defer cancel()
	table, _ := connect(cfg).Nodes(ctx)  // likewise
	names, _ := hostlist.Expand(c.Nodes) // it has been validated
	var up []string
	for _, name := range names {
		if n, known := table.Nodes[name]; known && n.Base != slurm.Down && !n.Has(slurm.PoweredDown|slurm.PoweringDown|slurm.PowerDownRequested) {
			up = append(up, name)
		}
	}
	if len(up) == 0 {
		return nil
	}
	return fmt.Errorf(`Slurm has not powered down %.1000s, so no VM of those is deleted; only Slurm calls %s, and you want "scontrol update nodename=%[1]s state=power_down"`, //nolint:staticcheck // a name
		hostlist.Sorted(up), c.Kind)
}
