package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
	"github.com/slurm-gcpd/slurm-gcpd/internal/toolkit"
)

// state is what one pass has found.
type state struct {
	input  slurmconf.Input // its Live is nil if slurmctld does not answer
	output slurmconf.Output
	writes []slurmconf.Write
	undo   *undo
	fence  *fence

	daemon      *control.Standing // nil if none answers
	backups     []string          // the other controllers
	interrupted bool              // an earlier run has left its undo file, or its fence
	toolkit     bool              // Cluster Toolkit's scripts still act
	web         error             // why a daemon that has to start would not
	across      acrossZones
	taken       bool // slurmctld has taken the files in this pass
}

func (a *Apply) look(ctx context.Context) (*state, error) {
	s := &state{fence: &fence{slurm: a.slurm()}}
	var err error
	if s.input, err = slurmconf.Gather(a.Config, a.Dir); err != nil {
		return nil, err
	}
	in := &s.input
	if included := in.Site.Included(); included != "" && !in.Hooks.InPlace {
		return nil, fmt.Errorf("slurm.conf includes %s, which is not in %s; leave out --out, or change that Include", included, in.Dir)
	}
	if in.Version, err = a.slurm().Version(ctx); err != nil {
		return nil, err
	}
	if a.hardware == nil {
		if a.hardware, err = slurmconf.Survey(ctx, a.Cloud, a.Config); err != nil {
			return nil, err
		}
	}
	if err := a.lookAtSlurm(ctx, s); err != nil {
		return nil, err
	}
	if s.undo, err = openUndo(filepath.Dir(in.Site.Path), s.ranOnTheFiles()); err != nil {
		return nil, err
	}
	if s.interrupted = s.undo.found; in.Live != nil && !s.interrupted {
		if s.interrupted, err = s.fence.stands(ctx); err != nil {
			return nil, err
		}
	}
	if standing, err := a.Daemon.Review(ctx, control.Review{}); err == nil {
		s.daemon = &standing
	}
	if s.daemon == nil || s.daemon.Restart {
		s.web = check.WebConfig(a.Config)
	}
	s.toolkit, _ = toolkit.Syncs(ctx)                               // without systemd there is no timer
	in.Hardware, in.Wary, in.Hooks.InPlace = a.hardware, true, true // the Include will lead there
	if err := s.render(); err != nil {
		return nil, err
	}
	s.across, err = a.jobsAcrossZones(ctx, s)
	return s, err
}

func (a *Apply) lookAtSlurm(ctx context.Context, s *state) (err error) {
	controllers, _ := a.slurm().Controllers(ctx) // as on a new controller, whose slurm.conf may not parse yet
	inCharge, own := slices.IndexFunc(controllers, func(c slurm.Controller) bool { return c.Up }), a.ownController(controllers)
	for i, c := range controllers {
		if c != own && i == inCharge {
			return fmt.Errorf("the slurmctld on %s is in charge; run this there", c.Host)
		} else if c != own {
			s.backups = append(s.backups, c.Host)
		}
	}
	if inCharge >= 0 {
		s.input.Live, err = slurmconf.ReadLive(ctx, a.slurm())
	}
	return err
}

// ownController returns this host's, or the zero value.
func (a *Apply) ownController(controllers []slurm.Controller) slurm.Controller {
	hostname, _ := os.Hostname() // then only slurm.controller can match
	for _, c := range controllers {
		if len(controllers) == 1 || c.Is(a.Config.Slurm.Controller, hostname) {
			return c
		}
	}
	return slurm.Controller{}
}

func (s *state) render() (err error) {
	if s.output, err = slurmconf.Render(s.input); err == nil {
		s.writes, err = s.output.Writes(s.input)
	}
	return err
}

// refusal says why nothing may be done.
func (s *state) refusal() error {
	if blockers := s.output.Blockers(); len(blockers) > 0 {
		return fmt.Errorf("%s must be decided first, so nothing was changed: %s; %s", blockers[0].Place, blockers[0].Problem, blockers[0].Remedy())
	}
	if s.toolkit {
		return errors.New(`Cluster Toolkit's scripts still act, since slurmcmd.timer is active, so nothing was changed; first switch over as "Moving from Cluster Toolkit" in the manual says`) //nolint:staticcheck // a name
	}
	if s.web != nil {
		return fmt.Errorf("the daemon would not start on daemon.web_config, so nothing was changed: %w", s.web)
	}
	switch d := s.daemon; {
	case d == nil:
	case d.Shadow:
		return errors.New("the daemon runs with --shadow, and would not serve the hooks; stop it, and run this again")
	case !slurmconf.SameFile(d.Config, s.input.Config.Path):
		return fmt.Errorf("the daemon reads %s, and not %s; copy the config there, and apply that", d.Config, s.input.Config.Path)
	}
	return nil
}

// slurmHasWork reports whether slurmctld has to read its files.
func (s *state) slurmHasWork() bool {
	live := s.input.Live
	switch {
	case live == nil, len(s.writes) > 0, s.undo.pending():
		return true
	case live.Files == slurm.FilesUnknown:
		return disagreement(s.input.Site, live) != nil
	}
	return live.Files == slurm.FilesDiffer
}

// ranOnTheFiles reports whether slurmctld is known to start on the files as they were found.
func (s *state) ranOnTheFiles() bool {
	return s.input.Live != nil && s.input.Live.Files == slurm.FilesTaken
}

// closedByHand returns the partitions that an administrator has closed, and that Slurm would open as it takes the files.
func (s *state) closedByHand() map[string]slurm.PartitionState {
	if s.input.Live == nil || !s.slurmHasWork() {
		return nil
	}
	return s.input.Live.ClosedByHand(s.input.Site)
}

func (s *state) daemonHasWork() bool { return s.daemon == nil || s.daemon.Edited }

// mayReconfigure is false before 23.11, where other nodes kill slurmctld, and other plugins are not loaded.
func (s *state) mayReconfigure() bool {
	return s.input.Live != nil && s.input.Live.Version.AtLeast(23, 11)
}

func (s *state) describeWrites() string {
	var words []string
	for _, w := range s.writes {
		switch {
		case w.Append:
			words = append(words, fmt.Sprintf("%q at the end of %s", strings.TrimSpace(w.Content), w.Path))
		case w.Content == "":
			words = append(words, w.Path+" (removed)")
		default:
			words = append(words, w.Path)
		}
	}
	return strings.Join(words, ", ")
}

// disagreement returns how slurmctld differs from the files on disk. Slurm's own checksum settles that, if it has one.
func disagreement(site *slurmconf.Site, live *slurmconf.Live) error {
	if live.Files == slurm.FilesDiffer {
		return errors.New("slurmctld still runs on other files")
	}
	for name, defined := range site.Defined() {
		if node, known := live.Nodes[name]; !known || live.Files == slurm.FilesUnknown && node.Size() != defined.Size {
			return fmt.Errorf("slurmctld does not show %s as %s defines it", name, slurmconf.CloudConf)
		}
	}
	return nil
}
