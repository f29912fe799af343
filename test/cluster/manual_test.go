package cluster

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/manual"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// The pages begin with the README's config, and the daemon's defaults but for a quicker sync.
const manualConfig = `
daemon = { backoff = "1m", max_backoff = "15m" }
slurm.resume_timeout = "5m"
slurm.suspend_timeout = "5m"
slurm.suspend_time = "5m"

[nodeset.cpu]
instance_template = "hpc-compute"
max_nodes = 10

[partition.main]
nodesets = ["cpu"]
default  = true
`

// TestManual does what each page shows. A page that begins with "<!-- test: rehearsal -->" is test/cli's.
func TestManual(t *testing.T) {
	pages, err := manual.Pages()
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages {
		steps, err := manual.Steps(page)
		if err != nil {
			t.Fatal(err)
		} else if len(steps) == 0 || steps[0].Directive == "rehearsal" {
			continue
		}
		t.Run(path.Base(page), func(t *testing.T) {
			with := setup{config: manualConfig, cloud: quickQueue, prepare: (*site).prepareForManual}
			if strings.HasPrefix(steps[0].Directive, "own ") {
				with.bare, with.slurmConf = steps[0].Directive == "own cluster", ownMachine
			}
			runSite(t, with, func(_ *testing.T, s *site) {
				r := reader{site: s, page: page, config: manualConfig}
				for _, step := range steps {
					r.take(step)
				}
			})
		})
	}
}

func (s *site) prepareForManual() {
	for _, name := range []string{"hpc-compute", "hpc-login", "hpc-gpu", "hpc-tpu"} {
		s.cloud.AddTemplate(gcesim.Template{Project: project, Name: name})
	}
	s.cloud.AddTemplate(gcesim.Template{Project: project, Name: "hpc-compute-2", Disks: []gcesim.Disk{{Image: "projects/" + project + "/global/images/hpc-2"}}})
	s.cloud.grant(iam.OwnImage)
	s.WriteScript("bin/sudo", fmt.Sprintf(`PATH='%s' exec "$@"`, os.Getenv("PATH")))
	s.WriteScript("bin/slurm-gcpd", fmt.Sprintf(`PATH='%s' exec '%s' --config '%s' "$@"`, os.Getenv("PATH"), os.Getenv(binaryVar), s.daemon.config))
}

// reader follows one page.
type reader struct {
	*site
	page, config string
}

func (r *reader) take(step manual.Step) {
	switch {
	case step.Diff != "":
		var err error
		r.config, err = step.Edit(r.config)
		r.check(err)
		r.writeConfig(r.config)
	case step.Directive != "":
		r.arrange(step.Directive)
	default:
		r.run(step)
	}
}

func (r *reader) run(step manual.Step) {
	paths := strings.NewReplacer(r.daemon.config, config.DefaultPath, r.Dir, "/etc/slurm")
	for deadline := time.Now().Add(slurmtest.Patience); ; time.Sleep(400 * time.Millisecond) {
		output, err := r.Try("sh", "-c", "exec 2>&1; echo yes | "+step.Command)
		if output = paths.Replace(output); err == nil && step.Shows(output) {
			r.t.Logf("%s:%d\n$ %s\n%s", r.page, step.Line, step.Command, output)
			return
		} else if !step.OnlyReads() || time.Now().After(deadline) {
			r.t.Fatalf("%s:%d: %s: %v\nIt prints:\n%s\nThe page has:\n%s", r.page, step.Line, step.Command, err, output, step.Output)
		}
	}
}

// arrange does what a reader cannot, or need not be shown.
func (r *reader) arrange(directive string) {
	switch verb, rest, _ := strings.Cut(directive, " "); verb {
	case "own":
		if rest == "cluster" { // and not only a node, beside ours
			r.Start()
		}
	case "run":
		r.Must("sh", "-c", rest)
	case "running":
		id, _ := slurm.ParseJobName(rest)
		r.WaitJob(id.ID, slurm.Running)
		r.daemon.waitSyncs(2)
	case "set":
		r.config = rest + "\n" + regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(strings.Fields(rest)[0])+` =.*`).ReplaceAllString(r.config, "")
		r.apply(r.config)
	case "stockout":
		r.cloud.setStock(rest, 0)
	case "restock":
		r.cloud.setStock(rest, gcesim.Unlimited)
	case "preempt":
		r.check(r.cloud.Preempt(r.cloud.waitVM(rest).ID))
	case "image":
		r.cloud.brokenImage.Store(rest == "broken")
	default:
		r.t.Fatalf("%s: no test knows %q", r.page, directive)
	}
}
