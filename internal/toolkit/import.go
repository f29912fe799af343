// Package toolkit makes a config from the config.yaml on the controller of a
// Cluster Toolkit cluster, and says what it cannot carry over.
package toolkit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// UsualPath is where the controller keeps the file.
const UsualPath = "/slurm/scripts/config.yaml"

// maxMistakes bounds the report on a file that cannot be imported.
const maxMistakes = 20

// Result is an imported cluster.
type Result struct {
	Config string `json:"config"` // TOML that config.Parse accepts
	// SlurmLines is what the Toolkit's cloud.conf has and ours will not, for slurm.conf.
	SlurmLines string      `json:"slurm_lines"`
	Losses     []Loss      `json:"not_carried_over"`
	LeftAlone  []LeftAlone `json:"left_alone"`
	Notes      []string    `json:"notes"`
}

// Loss is a setting that cannot be honoured.
type Loss struct {
	Setting     string `json:"setting"` // dotted, from the top of the file
	Line        int    `json:"line"`
	Consequence string `json:"consequence"`
	Accepted    bool   `json:"accepted"`

	key string
}

// LeftAlone is a nodeset whose VMs are not ours.
type LeftAlone struct {
	Nodeset     string `json:"nodeset"`
	Kind        Kind   `json:"kind"`
	Consequence string `json:"consequence"`
}

// Accept marks the losses of a setting, or those of a key wherever it stands.
// It reports whether there was one.
func (r *Result) Accept(name string) (found bool) {
	for i, loss := range r.Losses {
		if name == loss.Setting || name == loss.key {
			r.Losses[i].Accepted, found = true, true
		}
	}
	return found
}

// AcceptAll marks every loss.
func (r *Result) AcceptAll() {
	for i := range r.Losses {
		r.Losses[i].Accepted = true
	}
}

// Unaccepted returns the losses that nobody has accepted.
func (r *Result) Unaccepted() []Loss {
	return slices.DeleteFunc(slices.Clone(r.Losses), func(loss Loss) bool { return loss.Accepted })
}

type importer struct {
	Result
	file     string
	decoder  *decoder
	root     *value
	mistakes []error

	cluster, region string
	engine          string // for nodesets that choose none
	nodesets        []*nodeset
	byName          map[string]*nodeset
	partitions      []*partition
	sections        []*section
}

// Import reads a config.yaml. The file's name is for messages alone.
func Import(file string, in io.Reader) (*Result, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB; is it the controller's %s?", file, maxFileSize>>20, UsualPath)
	}
	im := &importer{
		Result: Result{Losses: []Loss{}, LeftAlone: []LeftAlone{}, Notes: []string{}},
		file:   file, decoder: newDecoder(), root: &value{}, byName: map[string]*nodeset{},
	}
	if err := im.decoder.decode(data, im.root); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if why := wrongFile(im.root); why != "" {
		return nil, fmt.Errorf("%s %s", file, why)
	}
	for _, step := range []func(){im.read, im.convert, im.finish} {
		if step(); len(im.mistakes) > 0 {
			return nil, errors.Join(im.mistakes...)
		}
	}
	return &im.Result, nil
}

// wrongFile knows the files that are easily taken for the right one.
func wrongFile(root *value) string {
	const right = "; import the controller's " + UsualPath
	switch {
	case root.get("blueprint_name").isSet():
		return "is a blueprint, which names no instance templates" + right
	case !root.get("slurm_cluster_name").isSet():
		return "has no slurm_cluster_name" + right
	case slices.ContainsFunc(root.get("partitions").fields, func(p *value) bool { return p.get("partition_nodes").isSet() }):
		return "is from slurm-gcp v5, whose partitions hold node groups; only v6 can be imported"
	case !root.get("nodeset").isSet() && !root.get("nodeset_dyn").isSet() && !root.get("nodeset_tpu").isSet():
		return "has no nodeset, like the config.yaml in the cluster's bucket" + right
	}
	return ""
}

func (im *importer) read() {
	im.cluster = im.name(im.root.get("slurm_cluster_name"), im.text(im.root.get("slurm_cluster_name")))
	im.engine = strings.ToUpper(im.text(im.root.get("provisioning_engine")))
	im.readNodesets()
	im.readPartitions()
}

func (im *importer) convert() {
	im.convertCluster()
	for _, set := range im.nodesets {
		if set.isOurs() {
			im.convertNodeset(set)
		}
	}
	for _, p := range im.partitions {
		if p.isOurs() {
			im.convertPartition(p)
		}
	}
	im.keepSlurmLines()
	im.loseUnknown(im.root)
}

func (im *importer) finish() {
	im.validate()
	slices.SortStableFunc(im.Losses, func(a, b Loss) int { return cmp.Compare(a.Line, b.Line) })
	im.Config = im.render()
	if err := problemsOf(im.Config); err != nil && len(im.mistakes) == 0 {
		im.mistakes = append(im.mistakes, fmt.Errorf("%s: the config made from it %s", im.file, err.Problems[0].Text()))
	}
}

// fail notes a mistake, after which there is no config.
func (im *importer) fail(v *value, format string, args ...any) {
	place := im.file
	if v.line > 0 {
		place += fmt.Sprint(":", v.line)
	}
	if len(im.mistakes) < maxMistakes {
		im.mistakes = append(im.mistakes, fmt.Errorf("%s: %s: %s", place, v.path(), printable(fmt.Sprintf(format, args...))))
	}
}

// lose notes a setting that cannot be honoured, with what follows from that.
func (im *importer) lose(v *value, format string, args ...any) {
	im.Losses = append(im.Losses, Loss{Setting: v.path(), Line: v.line, Consequence: printable(fmt.Sprintf(format, args...)), key: v.key})
}

// loseUnknown follows the last get on a map. It shows no value, which may be a secret.
func (im *importer) loseUnknown(v *value) {
	for _, field := range v.unknown() {
		if field.isEmpty() {
			im.note(field, "is unknown to this release, and is skipped as it is null, false or empty")
		} else {
			im.lose(field, "is unknown to this release, so whatever the scripts on the controller did with it stops")
		}
	}
}

// noteUnknown is loseUnknown for a map that is switched off, or is about machines that are not ours.
func (im *importer) noteUnknown(v *value) {
	for _, field := range v.unknown() {
		im.note(field, "is unknown to this release, and is skipped as slurm-gcpd does not act on %s", v.path())
	}
}

func (im *importer) note(v *value, format string, args ...any) {
	im.Notes = append(im.Notes, v.path()+": "+printable(fmt.Sprintf(format, args...)))
}

// name refuses a name that would not stay one word in slurm.conf.
func (im *importer) name(v *value, name string) string {
	if name == "" || len(name) > 63 || strings.Trim(name, alphanumeric+"_.-") != "" {
		im.fail(v, "%s is not a name, which has at most 63 letters, digits and _.-", quote(name))
	}
	return name
}

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// entryName returns the name of a map's entry, which a field repeats.
func (im *importer) entryName(entry *value, field string) string {
	if repeated := im.table(entry).get(field); repeated.isSet() && im.text(repeated) != entry.key {
		im.fail(repeated, "is %s, and its entry is named %s; make them the same", quote(repeated.text), quote(entry.key))
	}
	return im.name(entry, entry.key)
}
