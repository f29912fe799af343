// Package slurmconf reads a site's slurm.conf, and renders the files that add
// the cloud nodes to it.
package slurmconf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Limits on a slurm.conf together with all that it includes.
const (
	maxSize     = 32 << 20
	maxIncludes = 4096
	// Slurm has some 300 keys, and under 100 for one line.
	maxIndexedKeys  = 4096
	maxLineSettings = 1000
)

// Site is a slurm.conf with its includes read in place. The zero value is a
// site that has none yet. It keeps the text, since lines that were parsed ahead
// would take forty times as much.
type Site struct {
	Path     string
	Includes []Include

	target string // if it is a symlink
	parts  []*part
	last   map[string]rawLine // the site's own last line for a key, in lower case
}

// part is the stretch of a file between two includes.
type part struct {
	path, text string
	number     int // of its first line
	Origin
}

type rawLine struct {
	part   *part
	number int
	text   string
}

// Origin says whose a line is.
type Origin struct {
	// Generated marks the lines of cloud.conf, which the next one replaces.
	Generated bool
	// Foreign marks the lines of a cloud.conf that something else wrote.
	Foreign bool
	// Late marks the site's lines below cloud.conf, which win over it.
	Late bool
}

// Line is one logical line of settings.
type Line struct {
	Place    Place
	Settings []config.Setting
	Origin
}

// Place is where a line begins.
type Place struct {
	Path   string
	Number int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.Path, p.Number) }

// Include is one Include line.
type Include struct {
	Place     string // file:line
	Written   string // as the line spells it
	Path      string
	Missing   bool
	Generated bool // it names cloud.conf
}

type reader struct {
	site    *Site
	budget  int           // bytes left
	open    []fs.FileInfo // the chain of includes being read
	cluster string
	late    bool
}

// Read reads a slurm.conf. A missing include is recorded and is no error, since
// cloud.conf is included before it is first written. With an error, the Site
// holds what was read before it.
func Read(path string) (*Site, error) {
	r := reader{site: &Site{Path: path, last: map[string]rawLine{}}, budget: maxSize}
	r.site.target, _ = os.Readlink(path)
	if _, err := r.file(path, false); err != nil {
		return r.site, fmt.Errorf("read %s: %w", filepath.Base(path), err)
	}
	return r.site, nil
}

// SlurmUser returns the user that slurmctld and its hooks run as. It is empty
// if the file cannot be read or names none, in which case Slurm uses root.
func SlurmUser(confPath string) string {
	site, _ := Read(confPath) // what came before a broken include still counts
	user, _ := site.Value("SlurmUser")
	return user
}

// Lines yields each line of settings with its position, parsing as it goes.
func (s *Site) Lines(yield func(int, Line) bool) {
	i := 0
	for raw := range s.rawLines {
		if !yield(i, raw.parse()) {
			return
		}
		i++
	}
}

// linesOf is Lines for those that begin with one of the keys. It does not parse the others.
func (s *Site) linesOf(keys ...string) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		for raw := range s.rawLines {
			begins := keyOf(raw.text)
			if slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, begins) }) && !yield(raw.parse()) {
				return
			}
		}
	}
}

// Included returns the path of the cloud.conf that it includes, or "".
func (s *Site) Included() string {
	if i := slices.IndexFunc(s.Includes, func(inc Include) bool { return inc.Generated }); i >= 0 {
		return s.Includes[i].Path
	}
	return ""
}

// IncludesOurs reports whether there is one, and slurm-gcpd wrote it.
func (s *Site) IncludesOurs() bool { return s.Included() != "" && !s.hasForeign() }

// IsLinkTo reports whether the file is a symlink to one of that name.
func (s *Site) IsLinkTo(name string) bool { return filepath.Base(s.target) == name }

func (s *Site) hasForeign() bool {
	return slices.ContainsFunc(s.parts, func(p *part) bool { return p.Foreign })
}

func (s *Site) rawLines(yield func(rawLine) bool) {
	for _, p := range s.parts {
		for l := range logicalLines(p.text) {
			if strings.Contains(l.text, "=") && !yield(rawLine{p, p.number + l.skipped, l.text}) {
				return
			}
		}
	}
}

func (l rawLine) parse() Line {
	return Line{Place: Place{l.part.path, l.number}, Settings: parseSettings(l.text), Origin: l.part.Origin}
}

func keyOf(line string) string {
	key, _, _ := strings.Cut(line, "=")
	return strings.TrimSpace(key)
}

// Value returns the site's own value for a key, and the line that sets it or
// nil. The last line wins whole.
func (s *Site) Value(key string) (string, *Line) {
	last, found := s.last[strings.ToLower(key)]
	if !found && len(s.last) == maxIndexedKeys {
		for raw := range s.rawLines {
			if !raw.part.Generated && strings.EqualFold(keyOf(raw.text), key) {
				last, found = raw, true
			}
		}
	}
	if !found {
		return "", nil
	}
	line := last.parse()
	return line.Settings[0].Value, &line
}

// file reads one file, and reports whether it is a generated one.
func (r *reader) file(path string, generated bool) (bool, error) {
	text, info, err := r.load(path)
	if err != nil {
		return generated, err
	}
	r.open = append(r.open, info)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	ours, first := strings.HasPrefix(text, header), len(r.site.parts)
	generated = generated || ours

	begin := func(offset, number int) *part {
		p := &part{path: path, text: text[offset:], number: number, Origin: Origin{Generated: generated, Late: r.late && !generated}}
		r.site.parts = append(r.site.parts, p)
		return p
	}
	current, offset := begin(0, 1), 0
	for l := range logicalLines(text) {
		i := strings.IndexAny(l.text, " \t")
		if i < 0 || !strings.EqualFold(l.text[:i], "Include") {
			r.index(rawLine{current, l.skipped + 1, l.text})
			continue
		}
		current.text = text[offset:l.start]
		if err := r.include(path, Include{Place: Place{path, l.skipped + 1}.String(), Written: strings.TrimSpace(l.text[i:])}, generated); err != nil {
			return generated, err
		}
		current, offset = begin(l.end, l.skipped+1+strings.Count(text[l.start:l.end], "\n")), l.end
	}
	for i := first; generated && i < len(r.site.parts); i++ {
		r.site.parts[i].Foreign = !ours
	}
	return generated, nil
}

func (r *reader) index(line rawLine) {
	if !strings.Contains(line.text, "=") {
		return
	}
	key := strings.ToLower(keyOf(line.text))
	if key == "clustername" {
		r.cluster = strings.ToLower(line.parse().Settings[0].Value)
	}
	if _, known := r.site.last[key]; !line.part.Generated && (known || len(r.site.last) < maxIndexedKeys) {
		r.site.last[key] = line
	}
}

// logicalLine is a line without its comments, joined with those that continue it.
type logicalLine struct {
	text       string
	skipped    int // lines before it
	start, end int // in the file
}

// logicalLines yields those that are not blank.
func logicalLines(text string) iter.Seq[logicalLine] {
	return func(yield func(logicalLine) bool) {
		var (
			joined strings.Builder
			l      logicalLine
			count  int
		)
		for raw := range strings.Lines(text) {
			count, l.end = count+1, l.end+len(raw)
			piece, continued := stripLine(raw)
			if continued || joined.Len() > 0 {
				if joined.WriteString(piece); continued && l.end < len(text) {
					continue
				}
				piece = joined.String()
				joined.Reset()
			}
			if l.text = strings.TrimSpace(piece); l.text != "" && !yield(l) {
				return
			}
			l.skipped, l.start = count, l.end
		}
	}
}

func (r *reader) load(path string) (string, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe must not hang a hook
	if err != nil {
		return "", nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return "", nil, err
	}
	if slices.ContainsFunc(r.open, func(open fs.FileInfo) bool { return os.SameFile(open, info) }) {
		return "", nil, fmt.Errorf("%s includes itself; remove that Include", path)
	}
	var text strings.Builder
	text.Grow(int(min(info.Size(), int64(r.budget))))
	_, err = io.Copy(&text, io.LimitReader(file, int64(r.budget)+1))
	if r.budget -= text.Len(); r.budget < 0 {
		return "", nil, fmt.Errorf("%s takes the configuration past %d MiB; is it the right file?", path, maxSize>>20)
	}
	return strings.TrimPrefix(text.String(), "\ufeff"), info, err
}

// stripLine drops a comment, which starts even inside quotes, and undoes
// escapes. What is left continues on the next line if it ends in a backslash.
func stripLine(raw string) (text string, continued bool) {
	if !strings.Contains(raw, `\`) {
		text, _, _ = strings.Cut(raw, "#")
		return text, false
	}
	var out strings.Builder
	for i := 0; i < len(raw) && raw[i] != '#'; i++ {
		if raw[i] == '\\' {
			if rest := strings.TrimLeftFunc(raw[i+1:], unicode.IsSpace); rest == "" || rest[0] == '#' && raw[i+1] != '#' {
				return out.String(), true
			}
			i++
		}
		out.WriteByte(raw[i])
	}
	return out.String(), false
}

func (r *reader) include(from string, inc Include, generated bool) error {
	if len(r.site.Includes) == maxIncludes {
		return fmt.Errorf("%s: more than %d includes", inc.Place, maxIncludes)
	}
	if len(inc.Written)+strings.Count(inc.Written, "%c")*len(r.cluster) > syscall.PathMax {
		return fmt.Errorf("%s: this Include is longer than a path can be", inc.Place)
	}
	inc.Path = strings.ReplaceAll(inc.Written, "%c", r.cluster)
	if name := inc.Path; !filepath.IsAbs(name) {
		// Newer releases start from slurm.conf's directory, 22.05 from the including file's.
		inc.Path = filepath.Join(filepath.Dir(r.site.Path), name)
		if nested := filepath.Join(filepath.Dir(from), name); !exists(inc.Path) && exists(nested) {
			inc.Path = nested
		}
	}
	inc.Missing = !exists(inc.Path)
	inc.Generated = filepath.Base(inc.Path) == CloudConf || filepath.Base(inc.Path) == GresConf
	i := len(r.site.Includes)
	r.site.Includes = append(r.site.Includes, inc)
	if !inc.Missing {
		var err error
		if inc.Generated, err = r.file(inc.Path, generated || inc.Generated); err != nil {
			return err
		}
	}
	r.site.Includes[i] = inc
	r.late = r.late || inc.Generated
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// parseSettings reads Key=Value pairs. Blanks may surround the sign, and only
// double quotes group a value.
func parseSettings(text string) []config.Setting {
	var settings []config.Setting
	for {
		key, rest, found := strings.Cut(text, "=")
		if !found || len(settings) == maxLineSettings {
			return settings
		}
		rest, quoted := strings.CutPrefix(strings.TrimSpace(rest), `"`)
		end := strings.IndexAny(rest, " \t")
		if quoted {
			end = strings.IndexByte(rest, '"')
		}
		if end < 0 {
			end = len(rest)
		}
		settings = append(settings, config.Setting{Key: strings.TrimSpace(key), Value: rest[:end]})
		text = rest[min(end+1, len(rest)):]
	}
}
