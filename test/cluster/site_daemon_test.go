package cluster

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

// daemon is the program as installed on one controller. Its log is shown if the test fails.
type daemon struct {
	site                 *site
	host, listen, config string
	process              *exec.Cmd // nil while stopped
}

func newDaemon(s *site, host, listen string) *daemon {
	d := &daemon{site: s, host: host, listen: listen, config: s.Path(host + ".toml")}
	s.t.Cleanup(func() {
		if d.process != nil {
			d.stop()
		}
	})
	return d
}

// spawn runs "serve".
func (d *daemon) spawn(flags ...string) {
	s := d.site
	s.t.Helper()
	log, err := os.OpenFile(s.Path("slurm-gcpd-"+d.host+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	s.check(err)
	cmd := s.Command(os.Getenv(binaryVar), append([]string{"--config", d.config, "serve"}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	s.check(errors.Join(cmd.Start(), log.Close()))
	d.process = cmd
}

// start is spawn, and waits until it answers.
func (d *daemon) start(flags ...string) {
	d.site.t.Helper()
	d.spawn(flags...)
	d.site.WaitFor("the daemon on "+d.host, func() bool {
		_, err := d.try("status")
		return err == nil
	})
}

// stop ends the daemon as systemd would, and expects a clean exit.
func (d *daemon) stop() {
	d.site.t.Helper()
	if err := d.end(syscall.SIGTERM); err != nil {
		d.site.t.Errorf("the daemon on %s did not stop cleanly: %v", d.host, err)
	}
}

// kill is kill -9.
func (d *daemon) kill() {
	d.site.t.Helper()
	if err := d.end(os.Kill); err == nil || err.Error() != "signal: killed" {
		d.site.t.Errorf("the daemon on %s had ended before it was killed: %v", d.host, err)
	}
}

func (d *daemon) end(signal os.Signal) error {
	cmd := d.process
	d.process = nil
	// A daemon that hangs leaves its stacks in the log.
	defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	return errors.Join(cmd.Process.Signal(signal), cmd.Wait())
}

// try runs a subcommand and returns its stdout. An error holds its stderr.
func (d *daemon) try(args ...string) (string, error) {
	return d.site.Try(os.Getenv(binaryVar), append([]string{"--config", d.config}, args...)...)
}

// must is try for a subcommand that has to succeed.
func (d *daemon) must(args ...string) string {
	d.site.t.Helper()
	output, err := d.try(args...)
	if err != nil {
		d.site.t.Fatalf("%v\n%s", err, output)
	}
	return output
}

func (d *daemon) status() (status control.Status) {
	d.site.t.Helper()
	d.site.check(json.Unmarshal([]byte(d.must("status", "--json")), &status))
	return status
}

// nodeset returns a nodeset's row of the status.
func (d *daemon) nodeset(name string) control.NodesetStatus {
	d.site.t.Helper()
	rows := d.status().Nodesets
	i := slices.IndexFunc(rows, func(row control.NodesetStatus) bool { return row.Name == name })
	if i < 0 {
		d.site.t.Fatalf("the status has no nodeset %s", name)
	}
	return rows[i]
}

func (d *daemon) waitStatus(what string, wanted func(control.Status) bool) {
	d.site.t.Helper()
	d.site.WaitFor("the daemon on "+d.host+" to "+what, func() bool { return wanted(d.status()) })
}

func (d *daemon) waitInCharge() {
	d.site.t.Helper()
	d.waitStatus("take charge", func(s control.Status) bool { return s.Role == control.Active && s.Synced })
}

// waitSyncs gives the daemon that many chances to do something wrong. Five outlast orphan_grace.
func (d *daemon) waitSyncs(count int) {
	d.site.t.Helper()
	for range count {
		last := d.status().LastSync
		d.waitStatus("sync", func(s control.Status) bool { return s.LastSync.After(last) })
	}
}

// get fetches a path from the HTTP port.
func (d *daemon) get(path string) (status int, body string) {
	d.site.t.Helper()
	request, err := http.NewRequestWithContext(d.site.t.Context(), http.MethodGet, "http://"+d.listen+path, http.NoBody)
	d.site.check(err)
	response, err := http.DefaultClient.Do(request)
	d.site.check(err)
	text, err := io.ReadAll(response.Body)
	d.site.check(errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(text)
}

// metric sums the series of slurm_gcpd_NAME that have all the labels, each written as `result="ok"`.
func (d *daemon) metric(name string, labels ...string) (sum float64) {
	d.site.t.Helper()
	_, page := d.get("/metrics")
	for line := range strings.Lines(page) {
		rest, named := strings.CutPrefix(line, "slurm_gcpd_"+name)
		if !named || rest[0] != '{' && rest[0] != ' ' || slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(rest, l) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64)
		d.site.check(err)
		sum += value
	}
	return sum
}

// waitMetric waits until a counter has reached a value, and checks that it is no higher.
func (d *daemon) waitMetric(want float64, name string, labels ...string) {
	d.site.t.Helper()
	var got float64
	d.site.WaitFor("the metric "+name+" "+strings.Join(labels, ","), func() bool {
		got = d.metric(name, labels...)
		return got >= want
	})
	if got != want {
		d.site.t.Errorf("%s %v is %v, want %v", name, labels, got, want)
	}
}
