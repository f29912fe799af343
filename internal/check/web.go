package check

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// WebConfig returns why the daemon, which runs as SlurmUser, would not start on daemon.web_config.
func WebConfig(cfg *config.Config) error {
	path := cfg.Daemon.WebConfig
	if path == "" {
		return nil
	}
	var who account
	if conf, err := slurm.FindConf(cfg.Slurm.Conf); err == nil {
		who = lookUp(slurmconf.SlurmUser(conf))
	}
	var settings web.Config
	data, _ := os.ReadFile(path) // Validate reports both
	_ = yaml.Unmarshal(data, &settings)
	tls := &settings.TLSConfig
	tls.SetDirectory(filepath.Dir(path))
	for _, file := range []string{path, tls.TLSCertPath, tls.TLSKeyPath, tls.ClientCAs} {
		if file != "" && who.barrier(file, 0o4) != "" {
			return fmt.Errorf("the daemon runs as %s, and %s is closed to that user", who.name, who.barrier(file, 0o4))
		}
	}
	if err := web.Validate(path); !errors.Is(err, fs.ErrPermission) { // an ordinary user cannot read the key
		return err
	}
	return nil
}

// checkWeb only warns offline, where the config may be meant for another host.
func checkWeb(cfg *config.Config, severity Severity) findings {
	if err := WebConfig(cfg); err != nil {
		return findings{{severity, "daemon.web_config", err.Error(), "fix that before the daemon is restarted, since it would not start"}}
	}
	host, _, _ := net.SplitHostPort(cfg.Daemon.Listen) // the config has checked it
	if listen := cfg.Daemon.Listen; listen != "" && cfg.Daemon.WebConfig == "" && !config.IsLoopback(host) {
		return findings{{Warning, "daemon.listen", "anyone who can reach " + listen + " can read the status page and the metrics",
			"set daemon.web_config for TLS and passwords, or listen on 127.0.0.1"}}
	}
	return nil
}
