package monitoring

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	alertsFile     = "../../monitoring/alerts.yml"
	alertTestsFile = "../../monitoring/alerts_test.yml"
	dashboardFile  = "../../monitoring/dashboard.json"
)

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t testing.TB) (all []alert) {
	var file struct{ Groups []struct{ Rules []alert } }
	must(t, yaml.Unmarshal([]byte(read(t, alertsFile)), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("there are no alerts")
	}
	return all
}

func alertQueries(t testing.TB) (queries []string) {
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	return queries
}

// dashboardQueries returns them as Grafana would send them with "All" chosen.
func dashboardQueries(t testing.TB) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	must(t, json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard))
	fill := strings.NewReplacer("$instance", ".*", "$nodeset", ".*", "$__rate_interval", "1m").Replace
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, fill(target.Expr))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(fill(variable.Query), "count by ($2) ($1)"))
		}
	}
	return queries
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool := need(t, "promtool")
	for _, args := range [][]string{{"check", "rules", alertsFile}, {"test", "rules", alertTestsFile}} {
		if output, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

func TestEveryAlertIsTestedAndHasItsSection(t *testing.T) {
	sections := map[string]string{}
	for _, section := range strings.Split(read(t, "../../docs/troubleshooting.md"), "\n## ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		sections[strings.ToLower(strings.ReplaceAll(heading, " ", "-"))] = text
	}
	tests := read(t, alertTestsFile)
	for _, a := range alerts(t) {
		_, anchor, _ := strings.Cut(a.Annotations["runbook_url"], "/docs/troubleshooting.md#")
		if !strings.Contains(sections[anchor], "`"+a.Alert+"`") {
			t.Errorf("%s links to %q, which is no section that names it", a.Alert, anchor)
		}
		if !strings.Contains(tests, `alertname="`+a.Alert+`"`) {
			t.Errorf("no test sees %s fire", a.Alert)
		}
	}
}
