package main

import (
	"context"
	"errors"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
)

// loadConfigToChange is loadConfig for a command that changes the cloud or Slurm without the daemon.
func (a *app) loadConfigToChange(ctx context.Context) (*config.Config, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	return cfg, checkCaller(ctx, cfg)
}

// checkCaller holds such a command to the rule of the daemon's socket. On a
// controller in the cloud, every user can get the machine's credentials.
func checkCaller(ctx context.Context, cfg *config.Config) error {
	if uid := os.Geteuid(); uid == 0 || isDaemonsUser(ctx, cfg, uid) {
		return nil
	}
	return errors.New("only root and the daemon's own user may change anything; try sudo")
}

// isDaemonsUser goes by Slurm's word, since anyone can write a config. Only where
// there is no Slurm does it go by the owner of the state directory.
func isDaemonsUser(ctx context.Context, cfg *config.Config, uid int) bool {
	if site, err := inventory.ReadSite(ctx, cfg, connectSlurm(cfg)); err == nil {
		account, err := user.Lookup(site.User)
		return site.User == strconv.Itoa(uid) || err == nil && account.Uid == strconv.Itoa(uid)
	}
	var dir syscall.Stat_t
	return syscall.Stat(cfg.Daemon.StateDir, &dir) == nil && int(dir.Uid) == uid
}
