package slurmconf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// Write puts the files in dir, each atomically, and adds to Files and Notes
// whatever else it wrote or found there.
func (o *Output) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if own, err := FindTopology(dir); err != nil {
		return err
	} else if own.Path != "" && (o.has(TopologyConf) || o.has(TopologyYAML)) {
		return fmt.Errorf("%s was not written by slurm-gcpd and would be overridden; run this again", own.Path)
	}
	o.connectGres(dir)
	for _, file := range slices.Backward(o.Files) { // cloud.conf last, as it names the others
		path := filepath.Join(dir, file.Name)
		if err := o.keepForeign(path); err != nil {
			return err
		}
		if err := replace(path, file); err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	return o.removeStaleTopology(dir)
}

func (o *Output) has(name string) bool {
	return slices.ContainsFunc(o.Files, func(f File) bool { return f.Name == name })
}

// removeStaleTopology removes the topology files of ours that were not rendered this time. Slurm
// needs no setting to read topology.yaml, and prefers it to topology.conf.
func (o *Output) removeStaleTopology(dir string) error {
	for _, file := range [][2]string{{TopologyYAML, header}, {TopologyConf, header}, {partYAML, partHeader}, {partConf, partHeader}} {
		path := filepath.Join(dir, file[0])
		if text, _ := readFile(path); o.has(file[0]) || !strings.HasPrefix(text, file[1]) {
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		o.Notes = append(o.Notes, fmt.Sprintf("removed %s, which no longer applies; remove any copies on other hosts", path))
		if file[0] == TopologyYAML {
			o.Notes = append(o.Notes, `before restarting slurmctld, power down any node for which "scontrol show nodes" shows Topology=`+
				TreeTopology+", or it will not start")
		}
	}
	return nil
}

// connectGres makes sure that Slurm, which reads only gres.conf, sees our file.
func (o *Output) connectGres(dir string) {
	if !o.has(GresConf) {
		if exists(filepath.Join(dir, GresConf)) {
			o.Files = append(o.Files, File{GresConf, header, 0o644}) // emptied, as gres.conf may still include it
		}
		return
	}
	path := filepath.Join(dir, "gres.conf")
	target, _ := os.Readlink(path)
	text, _ := os.ReadFile(path)
	switch {
	case filepath.Base(target) == GresConf || strings.Contains(string(text), GresConf):
	case exists(path):
		o.Notes = append(o.Notes, fmt.Sprintf(`add "Include %s" to %s`, GresConf, path))
	default:
		o.Files = append(o.Files, File{"gres.conf", "Include " + GresConf + "\n", 0o644})
	}
}

// keepForeign saves a file that is about to be replaced and is not one of ours.
func (o *Output) keepForeign(path string) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil //nolint:nilerr // nothing to keep
	}
	old, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(old), header) {
		return err
	}
	backup := path + ".orig"
	for n := 2; exists(backup); n++ {
		backup = fmt.Sprintf("%s.orig%d", path, n)
	}
	o.Notes = append(o.Notes, fmt.Sprintf("%s was not written by slurm-gcpd, and is kept as %s", path, backup))
	return os.Link(path, backup)
}

// replace ignores the umask: Slurm must be able to read the file, and turns
// power saving off if a hook is writable by its group.
func replace(path string, file File) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(file.Mode))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // does nothing once the file is in place
	if _, err := pending.WriteString(file.Content); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
