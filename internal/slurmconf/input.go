package slurmconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Gather reads the site's files. The caller adds the version, the hardware and what is live. With no
// directory, the files belong where slurm.conf includes cloud.conf from, or else beside it. With
// slurm.ErrNoConf, the input is that of a site which has no files yet.
func Gather(cfg *config.Config, dir string) (Input, error) {
	in := Input{Config: cfg, Site: &Site{}, Gres: &Site{}, Dir: dir}
	var dirs []string
	path, noConf := slurm.FindConf(cfg.Slurm.Conf)
	var err error
	if noConf == nil {
		if in.Site, err = Read(path); err != nil {
			return in, err
		}
		dirs, in.Dir = []string{filepath.Dir(path)}, cmp.Or(dir, filepath.Dir(cmp.Or(in.Site.Included(), path)))
	}
	if in.Dir != "" {
		if in.Dir, err = filepath.Abs(in.Dir); err != nil {
			return in, err
		}
		dirs = append(dirs, in.Dir)
	}
	if i := slices.IndexFunc(dirs, func(dir string) bool { return exists(filepath.Join(dir, siteGresConf)) }); i >= 0 {
		if in.Gres, err = Read(filepath.Join(dirs[i], siteGresConf)); err != nil {
			return in, err
		}
	}
	if in.Topology, err = FindTopology(dirs...); err != nil {
		return in, err
	}
	binary, err := os.Executable()
	if err != nil {
		return in, fmt.Errorf("find this program's path: %w", err)
	}
	in.Hooks, err = FindHooks(binary, cfg.Path, in.Dir)
	in.Hooks.InPlace = noConf == nil && SameFile(in.Dir, filepath.Dir(cmp.Or(in.Site.Included(), path)))
	return in, cmp.Or(err, noConf)
}

// SameFile reports whether two paths lead to one file.
func SameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return a == b || errors.Join(firstErr, secondErr) == nil && os.SameFile(first, second)
}

// Refresh reads the files again.
func (in *Input) Refresh() error {
	fresh, err := Gather(in.Config, in.Dir)
	in.Site, in.Gres, in.Topology = fresh.Site, fresh.Gres, fresh.Topology
	return err
}

// Paths returns the files on which a rendering depends, or that it writes.
func (in Input) Paths() []string {
	paths := []string{in.Site.Path}
	for _, inc := range slices.Concat(in.Site.Includes, in.Gres.Includes) {
		paths = append(paths, inc.Path)
	}
	for _, dir := range []string{filepath.Dir(in.Site.Path), in.Dir} {
		for _, name := range []string{CloudConf, siteGresConf, GresConf, TopologyConf, TopologyYAML, partConf, partYAML, prologName} {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Outdated returns the files that would tell Slurm something else once they
// were written. Unless hook_dir says where the hooks are, their paths do not count: they depend on
// where the binary and the config lie, and a plan is often made from a copy.
func (o *Output) Outdated(in Input) (names []string, err error) {
	// Files that were printed or moved here have no prolog, and would lack it again.
	installed, _ := readFile(in.pathOf(CloudConf)) // reported below
	withoutProlog := strings.Contains(installed, noProlog) && !in.Config.Slurm.Explicit.Prolog
	significant := func(text string) []string {
		var lines []string
		for l := range logicalLines(text) {
			if key := keyOf(l.text); key == prologKey && withoutProlog {
				continue
			} else if key == early.SocketVar || in.Config.Slurm.HookDir == "" && strings.HasSuffix(key, "Program") {
				l.text = key
			}
			lines = append(lines, l.text)
		}
		return lines
	}
	for _, file := range o.Files {
		text, err := readFile(in.pathOf(file.Name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if (isRead(file.Name) || file.Name == prologName && !withoutProlog) && !slices.Equal(significant(text), significant(file.Content)) {
			names = append(names, file.Name)
		}
	}
	names = append(names, o.Obsolete(filepath.Dir(in.Site.Path))...)
	slices.Sort(names)
	return names, nil
}

// pathOf returns where Slurm reads a file from. It looks for the others only beside slurm.conf.
func (in Input) pathOf(name string) string {
	switch {
	case name == CloudConf:
		return cmp.Or(in.Site.Included(), filepath.Join(in.Dir, name))
	case name == GresConf && in.Gres.Included() != "":
		return in.Gres.Included()
	case isRead(name) || name == siteGresConf:
		return filepath.Join(filepath.Dir(in.Site.Path), name)
	}
	return filepath.Join(in.Dir, name)
}
