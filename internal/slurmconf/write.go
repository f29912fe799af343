package slurmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// Write puts the files in dir, each atomically, and adds to Notes what it found there.
func (o *Output) Write(dir string) error {
	if own, err := FindTopology(dir); err != nil {
		return err
	} else if own.Path != "" && (o.has(TopologyConf) || o.has(TopologyYAML)) {
		return fmt.Errorf("%s was not written by slurm-gcpd and would be overridden; run this again", own.Path)
	}
	for _, file := range slices.Backward(o.Files) { // cloud.conf last, as it names the others
		path := filepath.Join(dir, file.Name)
		if isForeign(path) {
			o.Notes = append(o.Notes, keptAs(path))
		}
		if err := (Write{Path: path, Content: file.Content, Mode: file.Mode}).Do(); err != nil {
			return err
		}
	}
	return o.removeObsolete(dir)
}

func (o *Output) has(name string) bool {
	return slices.ContainsFunc(o.Files, func(f File) bool { return f.Name == name })
}

// Obsolete returns the topology files of ours in dir that were not rendered this time. Slurm
// needs no setting to read topology.yaml, and prefers it to topology.conf.
func (o *Output) Obsolete(dir string) (names []string) {
	for _, file := range [][2]string{{TopologyYAML, header}, {TopologyConf, header}, {partYAML, partHeader}, {partConf, partHeader}} {
		if text, _ := readFile(filepath.Join(dir, file[0])); !o.has(file[0]) && strings.HasPrefix(text, file[1]) {
			names = append(names, file[0])
		}
	}
	return names
}

func (o *Output) removeObsolete(dir string) error {
	for _, name := range o.Obsolete(dir) {
		path := filepath.Join(dir, name)
		if err := os.Remove(path); err != nil {
			return err
		}
		o.Notes = append(o.Notes, fmt.Sprintf("removed %s, which no longer applies; remove any copies on other hosts", path))
		if name == TopologyYAML {
			o.Notes = append(o.Notes, `before restarting slurmctld, power down any node for which "scontrol show nodes" shows Topology=`+
				TreeTopology+", or it will not start")
		}
	}
	return nil
}

// Write is one change on disk.
type Write struct {
	Path    string
	Content string // empty removes the file
	Mode    fs.FileMode
	Append  bool // to a file of the site's
}

// Writes returns what it takes to install the files, Includes and all, in an order that is safe to stop in.
func (o *Output) Writes(in Input) (writes []Write, err error) {
	for _, file := range slices.Backward(o.Files) {
		path := in.pathOf(file.Name)
		text, err := readFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if text != file.Content {
			writes = append(writes, Write{Path: path, Content: file.Content, Mode: file.Mode})
		}
	}
	for _, inc := range slices.Backward(o.Includes) {
		name := in.pathOf(inc.File)
		if filepath.Dir(name) == filepath.Dir(in.Site.Path) {
			name = inc.File // with a slash, configless nodes would not be sent it
		}
		// The blank line ends a last one that lacks its newline, or that is continued.
		writes = append(writes, Write{Path: inc.In, Content: "\n\nInclude " + name + "\n", Append: true})
	}
	for _, name := range o.Obsolete(filepath.Dir(in.Site.Path)) {
		writes = append(writes, Write{Path: in.pathOf(name)})
	}
	return writes, nil
}

// Do makes it atomically. A file in the way that is not one of ours is kept beside it.
func (w Write) Do() (err error) {
	switch {
	case w.Append:
		err = appendTo(w.Path, w.Content)
	case w.Content == "":
		err = os.Remove(w.Path)
	default:
		if err = os.MkdirAll(filepath.Dir(w.Path), 0o755); err == nil && isForeign(w.Path) {
			err = os.Link(w.Path, backupOf(w.Path))
		}
		if err == nil {
			err = replace(w.Path, File{Content: w.Content, Mode: w.Mode})
		}
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", w.Path, err)
	}
	return nil
}

// appendTo keeps the file's owner, mode and links.
func appendTo(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close())
}

func isForeign(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	text, _ := readFile(path) // one that cannot be read is not known to be ours
	return !strings.Contains(text, header)
}

func backupOf(path string) string {
	backup := path + ".orig"
	for n := 2; exists(backup); n++ {
		backup = fmt.Sprintf("%s.orig%d", path, n)
	}
	return backup
}

func keptAs(path string) string {
	return fmt.Sprintf("%s was not written by slurm-gcpd, and is kept as %s", path, backupOf(path))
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
