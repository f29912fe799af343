package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

func TestKeyThatTheDaemonCannotRead(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"slurm.conf": "SlurmUser=nobody\n", "web.yml": "tls_server_config: {key_file: key.pem}\n", "key.pem": "secret"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{filepath.Dir(dir), dir, filepath.Join(dir, "web.yml")} {
		if err := os.Chmod(path, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	var cfg config.Config
	cfg.Slurm.Conf, cfg.Daemon.WebConfig = filepath.Join(dir, "slurm.conf"), filepath.Join(dir, "web.yml")
	if report := Offline(&cfg); report.Errors > 0 || !strings.Contains(report.String(), "runs as nobody, and "+filepath.Join(dir, "key.pem")+" is closed") {
		t.Errorf("got %s", report)
	}
}

func TestOpenPageBeyondLoopbackIsNamed(t *testing.T) {
	web := filepath.Join(t.TempDir(), "web.yml")
	if err := os.WriteFile(web, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for listen, open := range map[string]bool{config.DefaultListen: false, "[::1]:1": false, "localhost:1": false, ":1": true, "0.0.0.0:1": true, "ctl:1": true} {
		for _, webConfig := range []string{"", web} {
			var cfg config.Config
			cfg.Daemon.Listen, cfg.Daemon.WebConfig = listen, webConfig
			if report := Offline(&cfg); strings.Contains(report.String(), "anyone who can reach") != (open && webConfig == "") {
				t.Errorf("with %q and %q: %s", listen, webConfig, report)
			}
		}
	}
}
