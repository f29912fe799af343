package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const scrapeFormat = `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: slurm-gcpd
    scheme: https
    tls_config: {ca_file: cert.pem}
    basic_auth: {username: prometheus, password: %s}
    static_configs: [{targets: [%q]}]
`

type prometheus struct {
	*site
	api string
}

func (s *site) startPrometheus(program string) prometheus {
	s.t.Helper()
	rules, err := filepath.Abs(alertsFile)
	must(s.t, err)
	log, err := os.Create(filepath.Join(s.dir, "prometheus.log"))
	must(s.t, err)
	cmd := exec.CommandContext(s.t.Context(), program, "--web.listen-address=127.0.0.1:0", "--storage.tsdb.path="+filepath.Join(s.dir, "tsdb"),
		"--config.file="+s.write("prometheus.yml", fmt.Sprintf(scrapeFormat, rules, password, s.address)))
	cmd.Stderr, cmd.Env = log, []string{}
	must(s.t, cmd.Start())
	must(s.t, log.Close())
	s.t.Cleanup(func() {
		if _ = cmd.Wait(); s.t.Failed() { // it was killed
			s.t.Log(read(s.t, log.Name()))
		}
	})
	var port []string
	s.await("Prometheus to start", func() bool {
		text := read(s.t, log.Name())
		port = regexp.MustCompile(`address=(127\.0\.0\.1:[1-9]\d*)\s`).FindStringSubmatch(text)
		return port != nil && strings.Contains(text, "Server is ready")
	})
	return prometheus{s, "http://" + port[1] + "/api/v1/"}
}

type sample struct {
	Metric map[string]string
	Value  [2]json.Number
}

func (p prometheus) query(expr string) []sample {
	p.t.Helper()
	status, body := get(p.t, http.DefaultClient, p.api+"query?query="+url.QueryEscape(expr))
	if status != http.StatusOK {
		p.t.Fatalf("%s: %s", expr, body)
	}
	var answer struct{ Data struct{ Result []sample } }
	// A Number must be one that JSON could hold.
	must(p.t, json.Unmarshal([]byte(strings.NewReplacer(`"NaN"`, `"0"`, `"+Inf"`, `"0"`).Replace(body)), &answer))
	return answer.Data.Result
}

// awaitSum waits until a selector's series exist, and add up to want.
func (p prometheus) awaitSum(selector string, want int) {
	p.t.Helper()
	var got []sample
	defer func() {
		if p.t.Failed() {
			p.t.Logf("%s: %v", selector, got)
		}
	}()
	p.await(fmt.Sprint(selector, " to be ", want), func() bool {
		got = p.query("sum(slurm_gcpd_" + selector + ")")
		return len(got) == 1 && got[0].Value[1].String() == strconv.Itoa(want)
	})
}

func TestPrometheusScrapesABurst(t *testing.T) {
	t.Parallel()
	const singles, wide, gpus = 200, 8, 2
	program, promtool := need(t, "prometheus"), need(t, "promtool")
	s := newSite(t, withWebConfig+`
[nodeset.cpu]
instance_template = "compute"
max_nodes = 200
[nodeset.spot]
instance_template = "compute"
machine_type = "c2-standard-60"
provisioning = "spot"
max_nodes = 8
zones     = ["us-central1-a"]
fallback  = [{ zones = ["us-central1-b"] }]
[nodeset.gpu]
instance_template = "compute"
machine_type = "a2-highgpu-8g"
max_nodes = 2
zones     = ["us-central1-a"]
`)
	client := s.secure()
	s.serve()
	p := s.startPrometheus(program)

	for _, known := range []string{
		`node_resumes_total{nodeset="gpu",result="stockout"}`, `node_suspends_total{nodeset="cpu",result="ok"}`, `stockouts_total{zone="us-central1-a"}`,
		`vm_creates_total{rung="1"}`, `fallbacks_total`, `preemptions_total`, `compute_throttled_total`, `queue_depth`, `problems`,
	} {
		p.awaitSum(known, 0)
	}
	// Before anything has happened, so that no panel or alert depends on a series that comes later.
	p.checkQueries()

	var bulkCalls, asked, refused atomic.Int64
	s.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
		switch {
		case !strings.HasSuffix(r.Method, "bulkInsert"):
		case refused.CompareAndSwap(0, 1):
			return gcesim.Fault{Status: http.StatusForbidden, Reason: "rateLimitExceeded"}
		default:
			bulkCalls.Add(1)
			asked.Add(int64(len(r.Names)))
		}
		return gcesim.Fault{}
	})
	for _, machine := range []string{"c2-standard-60", "a2-highgpu-8g"} {
		s.cloud.SetCapacity(gcesim.Pool{Zone: "us-central1-a", MachineType: machine}, 0)
	}
	jobs := []slurm.JobID{s.submit("spot", wide), s.submit("gpu", gpus)}
	for range singles {
		jobs = append(jobs, s.submit("cpu", 1))
	}
	p.awaitSum(`nodes{state="booting"}`, singles+wide)
	p.awaitSum(`problems{problem=~"nodes_failed|resting"}`, 1)
	vms := s.cloud.VMs()
	s.startSlurmd(vms)
	p.awaitSum(`nodes{state="up"}`, len(vms))

	victim, _ := s.cloud.FindVM("hpc-spot-0")
	for _, job := range jobs {
		s.slurm.Cancel(job)
	}
	must(t, s.cloud.Preempt(victim.ID))
	p.awaitSum(`preemptions_total`, 1)
	must(t, s.slurm.Admin("update", "nodename=hpc-cpu-[0-199],hpc-spot-[1-7]", "state=power_down"))
	s.await("the VMs to go", func() bool { return len(s.cloud.VMs()) == 0 })
	s.awaitNodes(control.Off, singles+wide+gpus)

	counts := s.cloud.Counts()
	for selector, want := range map[string]int{
		`node_resumes_total{result="ok"}`:                   len(vms),
		`node_resumes_total{result!="ok"}`:                  gpus,
		`vm_creates_total`:                                  len(vms),
		`vm_creates_total{rung="1",provisioning="spot"}`:    wide,
		`stockouts_total{zone="us-central1-a"}`:             wide + gpus,
		`fallbacks_total{reason="stockout"}`:                wide,
		`node_losses_total`:                                 1,
		`node_suspends_total{nodeset="cpu",result="ok"}`:    singles,
		`delete_duration_seconds_count{nodeset="cpu"}`:      singles,
		`vm_deletes_total`:                                  counts["instances.delete"],
		`compute_requests_total{method="instances.delete"}`: counts["instances.delete"],
		`compute_requests_total{method=~".*bulkInsert"}`:    counts["instances.bulkInsert"] + counts["regionInstances.bulkInsert"],
		`compute_throttled_total`:                           int(refused.Load()),
		`create_call_size_count`:                            int(bulkCalls.Load()),
		`create_call_size_sum`:                              int(asked.Load()),
		`resume_duration_seconds_count{phase="queued"}`:     len(vms) + gpus,
		`resume_duration_seconds_count{phase="create"}`:     len(vms),
		`resume_duration_seconds_count{phase="boot"}`:       len(vms),
		`queue_depth`: 0,
		`build_info`:  1,
	} {
		p.awaitSum(selector, want)
	}
	p.checkQueries()
	if _, rules := get(t, http.DefaultClient, p.api+"rules"); strings.Contains(rules, `"health":"err"`) || !strings.Contains(rules, "SlurmGcpdDown") {
		t.Errorf("the rules: %s", rules)
	}

	_, exposition := get(t, client, "https://prometheus:"+password+"@"+s.address+"/metrics")
	lint := exec.CommandContext(t.Context(), promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(exposition)
	if output, err := lint.CombinedOutput(); err != nil || !strings.Contains(exposition, "slurm_gcpd_nodes") {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
}

// checkQueries runs the dashboard's and the alerts' queries. Each selector in them
// must match a series, and each label that they group by must be on one.
func (p prometheus) checkQueries() {
	p.t.Helper()
	selectors, groupings := regexp.MustCompile(`\b(slurm_\w+|up)(\{[^}]*\})?`), regexp.MustCompile(`\b(?:by|without) \(([^)]*)\)`)
	for _, expr := range append(dashboardQueries(p.t), alertQueries(p.t)...) {
		p.query(expr)
		labels := map[string]bool{}
		for _, selector := range selectors.FindAllString(expr, -1) {
			series := p.query("last_over_time(" + selector + "[1h])") // the latest scrape may have timed out
			if len(series) == 0 {
				p.t.Errorf("%s matches nothing, in %s", selector, expr)
			}
			for _, s := range series {
				for label := range s.Metric {
					labels[label] = true
				}
			}
		}
		for _, grouping := range groupings.FindAllStringSubmatch(expr, -1) {
			for label := range strings.SplitSeq(grouping[1], ", ") {
				if !labels[label] {
					p.t.Errorf("no series has the label %s, in %s", label, expr)
				}
			}
		}
		if len(labels) == 0 {
			p.t.Errorf("%s names no metric of ours", expr)
		}
	}
}
