package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// showMetrics prints the throughput series from the daemon's HTTP port.
func (c *cluster) showMetrics(ctx context.Context) error {
	url := "http://" + c.Port.String() + "/metrics"
	page, err := fetch(ctx, url)
	if err != nil {
		return fmt.Errorf("scrape %s: %w", url, err)
	}
	c.voice.text("    From " + url + ", as Prometheus would scrape it:")
	for _, group := range []struct {
		meaning, having string
		names           []string
	}{
		{"Nodes started, by outcome", "", []string{"node_resumes_total"}},
		{"VMs deleted, by reason", "", []string{"vm_deletes_total"}},
		{"VMs asked for in a create call", "", []string{"create_call_size_count", "create_call_size_sum"}},
		{"Seconds from Slurm's hook to the API call, in the burst", `nodeset="batch",phase="queued"`,
			[]string{"resume_duration_seconds_sum", "resume_duration_seconds_count"}},
		{"Writes to the Compute API", "", []string{`compute_requests_total{code="200",method="instances.delete"`, `compute_requests_total{code="200",method="regionInstances.bulkInsert"`}},
	} {
		var lines []string
		for line := range strings.SplitSeq(page, "\n") {
			named := slices.ContainsFunc(group.names, func(name string) bool { return strings.HasPrefix(line, "slurm_gcpd_"+name) })
			if named && strings.Contains(line, group.having) && !strings.HasSuffix(line, " 0") {
				lines = append(lines, line)
			}
		}
		if len(lines) == 0 {
			return fmt.Errorf("%s has counted nothing in %s", url, group.names[0])
		}
		c.voice.text("\n    # " + group.meaning + mean(lines) + "\n    " + strings.Join(lines, "\n    "))
	}
	return nil
}

// mean describes a histogram's sum and count, and is empty for other lines.
func mean(lines []string) string {
	if len(lines) != 2 || !strings.Contains(lines[0], "_sum") {
		return ""
	}
	sum, sumErr := strconv.ParseFloat(strings.Fields(lines[0])[1], 64)
	n, nErr := strconv.ParseFloat(strings.Fields(lines[1])[1], 64)
	if sumErr != nil || nErr != nil {
		return ""
	}
	return fmt.Sprintf(": %.3g on average", sum/n)
}

func fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}
