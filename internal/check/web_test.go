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
