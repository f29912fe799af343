package monitoring

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

// BenchmarkAnswers asks a daemon that has 50,000 nodes booting.
func BenchmarkAnswers(b *testing.B) {
	const sets, size = 10, 5000
	var settings string
	for i := range sets {
		settings += fmt.Sprintf("[nodeset.n%d]\ninstance_template = \"compute\"\nmax_nodes = %d\nzones = [\"us-central1-a\"]\n", i, size)
	}
	s := newSite(b, settings)
	s.cfg.Daemon.SyncInterval = time.Hour // the simulators share the process
	s.serve()
	for i := range sets {
		s.submit(fmt.Sprint("n", i), size)
	}
	s.awaitNodes(control.Booting, sets*size)

	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			s.status()
		}
	})
	for name, path := range map[string]string{"metrics": "/metrics", "page": "/", "explain-node": "/?explain=hpc-n9-4999", "explain-job": "/?explain=1"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if status, body := get(b, http.DefaultClient, "http://"+s.address+path); status != http.StatusOK {
					b.Fatal(body)
				}
			}
		})
	}
}
