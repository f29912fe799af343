package metrics

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// describer lists what is registered, even a metric that has no series yet.
type describer struct {
	prometheus.Registerer
	descriptions chan *prometheus.Desc
}

func (d describer) MustRegister(collectors ...prometheus.Collector) {
	for _, c := range collectors {
		c.Describe(d.descriptions)
	}
}

func TestManualListsExactlyTheMetricsAndTheirLabels(t *testing.T) {
	registry := describer{descriptions: make(chan *prometheus.Desc, 1000)}
	New(registry)
	registry.MustRegister(Collector(nil))
	close(registry.descriptions)

	words := func(text string) string {
		list := regexp.MustCompile(`[a-z_]+`).FindAllString(text, -1)
		slices.Sort(list[1:])
		return strings.Join(list, " ")
	}
	var known, documented []string
	for desc := range registry.descriptions {
		parts := regexp.MustCompile(`"slurm_gcpd_(\w+)".*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}`).FindStringSubmatch(desc.String())
		known = append(known, words(regexp.MustCompile(`"[^"]*"`).ReplaceAllString(strings.Join(parts[1:], " "), "")))
	}
	for _, row := range regexp.MustCompile("(?m)^\\| (`[a-z_]+` \\|[^|]*)\\|").FindAllStringSubmatch(read(t, "../../docs/metrics.md"), -1) {
		documented = append(documented, words(row[1]))
	}
	slices.Sort(known)
	slices.Sort(documented)
	if diff := cmp.Diff(known, documented); diff != "" {
		t.Errorf("-daemon +manual:\n%s", diff)
	}
}

func TestEveryProblemIsKnown(t *testing.T) {
	for _, constant := range regexp.MustCompile(`Name = "(\w+)"`).FindAllStringSubmatch(read(t, "../problem/problem.go"), -1) {
		if _, known := problem.Kinds()[problem.Name(constant[1])]; !known {
			t.Errorf("Kinds lacks %s, so its metric does not start at zero", constant[1])
		}
	}

}
