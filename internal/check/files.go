package check

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// checkFiles reads the site's own. A version of zero is not known.
func checkFiles(cfg *config.Config, version slurm.Version, machines map[string][]*hardware) (f findings) {
	in, err := slurmconf.Gather(cfg, "")
	if errors.Is(err, slurm.ErrNoConf) {
		return nil // Slurm's commands fail with the same error
	} else if err != nil {
		f.fail("Slurm's files", err.Error(), "")
		return f
	}
	f.includes(in.Site)
	in.Version, in.Hardware = version, map[string]slurmconf.Hardware{}
	for _, set := range cfg.Nodesets {
		if rungs := machines[set.Name]; len(rungs) > 0 && rungs[0] != nil {
			in.Hardware[set.Name] = rungs[0].Hardware
		}
	}
	if len(in.Hardware) == len(cfg.Nodesets) && version != (slurm.Version{}) { // else there is an error already
		f.rendering(in)
	}
	return f
}

func (f *findings) includes(site *slurmconf.Site) {
	parameters, _ := site.Value("SlurmctldParameters")
	configless := has(strings.Split(parameters, ","), "enable_configless")
	for _, inc := range site.Includes {
		if inc.Missing {
			f.fail(inc.Place, inc.Path+" is missing, so slurmctld will not start again", "remove the Include; or, for cloud.conf, "+regenerate)
		} else if configless && strings.Contains(inc.Written, "/") {
			f.warn(inc.Place, "configless nodes are not sent "+inc.Written+", because its name has a slash",
				`put it beside slurm.conf, and write "Include `+filepath.Base(inc.Written)+`"`)
		}
	}
}

func (f *findings) rendering(in slurmconf.Input) {
	output, err := slurmconf.Render(in)
	var outdated []string
	if err == nil && in.Site.IncludesOurs() && !slices.ContainsFunc(in.Site.Includes, func(inc slurmconf.Include) bool { return inc.Missing }) {
		outdated, err = output.Outdated(in)
	}
	if err != nil {
		f.fail(in.Site.Path, err.Error(), "")
		return
	}
	for _, found := range output.Findings {
		severity := Error
		if found.Level == slurmconf.Cost {
			severity = Warning
		}
		*f = append(*f, Finding{severity, found.Place, found.Problem, found.Remedy()})
	}
	for _, inc := range output.Includes {
		if in.Site.IncludesOurs() {
			f.fail(inc.In, "does not include "+inc.File+", which the cloud nodes need", regenerate)
		}
	}
	if len(outdated) > 0 {
		f.warn(strings.Join(outdated, ", "), "out of date, after an edit of the config or of slurm.conf, or an upgrade", regenerate)
	}
	if output.Waits.Any() {
		f.warn(slurmconf.CloudConf, "has part of a change that was put off for the sake of jobs", regenerate+" when they have ended")
	}
}
