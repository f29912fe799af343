// Package check compares a config with Compute Engine and Slurm, and says how
// to fix what does not fit. Only its smoke test changes anything.
package check

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// patience is how long the cloud and Slurm each get. Slurm's commands take ten
// seconds to give up on an absent controller.
const patience = 20 * time.Second

// Severity says whether a finding keeps the cluster from working.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing that is wrong.
type Finding struct {
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix,omitempty"` // empty if Problem says it
}

// Report is the outcome of a check.
type Report struct {
	Checked  []string     `json:"checked"`
	Errors   int          `json:"errors"`
	Warnings int          `json:"warnings"`
	Findings []Finding    `json:"findings"`
	Smoke    *SmokeResult `json:"smoke,omitempty"`
}

type findings []Finding

func (f *findings) fail(subject, problem, fix string) {
	*f = append(*f, Finding{Error, subject, problem, fix})
}

func (f *findings) warn(subject, problem, fix string) {
	*f = append(*f, Finding{Warning, subject, problem, fix})
}

func (f findings) report(checked ...string) Report {
	r := Report{Checked: checked, Findings: append([]Finding{}, f...)}
	for _, finding := range f {
		if finding.Severity == Error {
			r.Errors++
		} else {
			r.Warnings++
		}
	}
	return r
}

// String lists the findings, and then sums them up.
func (r Report) String() string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%s: %s: %s\n", f.Severity, f.Subject, f.Problem)
		if f.Fix != "" {
			fmt.Fprintf(&text, "  fix: %s\n", f.Fix)
		}
	}
	if r.Smoke != nil {
		for _, step := range r.Smoke.Steps {
			outcome := "ok"
			if !step.OK {
				outcome = "failed"
			}
			fmt.Fprintf(&text, "%s  %-8s %7.1f s  %s\n", r.Smoke.Node, step.Name, step.Seconds, outcome)
		}
	}
	fmt.Fprintf(&text, "Checked %s: %s, %s.\n", strings.Join(r.Checked, ", "), count(r.Errors, "error"), count(r.Warnings, "warning"))
	return text.String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Unloadable reports the error that config.Load gave.
func Unloadable(path string, err error) Report {
	var f findings
	invalid, ok := errors.AsType[*config.Error](err)
	if !ok {
		f.fail(path, err.Error(), "")
		return f.report(path)
	}
	for _, problem := range invalid.Problems {
		f.fail(problem.Place(), problem.Text(), "")
	}
	if invalid.Omitted > 0 {
		f.fail(path, fmt.Sprintf("has %s more", count(invalid.Omitted, "mistake")), "fix these and check again")
	}
	return f.report(path)
}

// Offline reports what is valid in a config and yet unlikely to be meant.
func Offline(cfg *config.Config) Report {
	return slices.Concat(checkConfig(cfg), checkWeb(cfg, Warning)).report(cfg.Path)
}

func checkConfig(cfg *config.Config) (f findings) {
	for _, set := range cfg.Nodesets {
		f = append(f, offlineMIGs(set)...)
		if len(set.StaticIPs) > 0 && contradictsAddresses(set) {
			f.fail("nodeset "+set.Name, "NodeAddr in node_conf contradicts static_ips, so Slurm would dial the wrong VM", "remove NodeAddr; a node reports its address as it registers")
		}
	}
	for _, group := range cfg.Groups {
		if group.NumInstances != len(group.Names) {
			f.warn("instances "+group.Name, fmt.Sprintf("num_instances = %d is ignored, since static_ips makes %s", group.NumInstances, count(len(group.Names), "VM")),
				"remove num_instances, or give static_ips that many addresses")
		}
	}
	if len(cfg.Nodesets) == 0 && len(cfg.Groups) == 0 {
		f.warn(cfg.Path, "defines no nodeset, so no VM will be made", "add a [nodeset.NAME] section with instance_template and max_nodes")
	}
	return f
}

func contradictsAddresses(set *config.Nodeset) bool {
	for _, setting := range set.NodeConf {
		if !strings.EqualFold(setting.Key, "NodeAddr") {
			continue
		}
		addrs, _ := hostlist.Expand(setting.Value) // one that Slurm cannot read contradicts nothing
		for i, text := range addrs {
			if static, ok := set.Address(i); ok && isOtherAddress(text, static) {
				return true
			}
		}
	}
	return false
}

// isOtherAddress reports whether a NodeAddr is an address, not a host name, and differs from static.
func isOtherAddress(nodeAddr string, static netip.Addr) bool {
	addr, err := netip.ParseAddr(nodeAddr)
	return err == nil && addr != static
}

// All checks the cloud and Slurm too. One that does not answer is one finding.
func All(ctx context.Context, cfg *config.Config, cloud *gce.Client, controller Slurm) Report {
	var (
		ofPrices findings
		view     slurmView
		reading  sync.WaitGroup
	)
	whole := ctx // the catalog is large, and has a patience of its own
	reading.Go(func() { ofPrices = checkPrices(whole, cfg, cloud) })
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	unguarded := checkGuard(thisVM(ctx))
	reading.Go(func() { view = readSlurm(ctx, controller) })
	inCloud, machines := checkCloud(ctx, cfg, cloud)
	reading.Wait()
	return slices.Concat(checkConfig(cfg), checkWeb(cfg, Error), inCloud, ofPrices, view.check(cfg, machines), checkFiles(cfg, view.Version, machines), unguarded).report(cfg.Path, "Compute Engine", "Slurm")
}
