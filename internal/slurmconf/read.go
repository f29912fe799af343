// Package slurmconf reads a site's slurm.conf, and renders the files that add
// the cloud nodes to it.
package slurmconf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Limits on a slurm.conf together with all that it includes.
const (
	maxSize     = 32 << 20
	maxIncludes = 4096
)

// Site is a slurm.conf with its includes read in place. The zero value is a
// site that has none yet.
type Site struct {
	Path     string
	Lines    []Line
	Includes []Include
}

// Line is one logical line of settings.
type Line struct {
	Place    string // file:line
	Settings []config.Setting
	// Generated marks the lines of cloud.conf, which the next one replaces.
	Generated bool
	// Foreign marks the lines of a cloud.conf that something else wrote.
	Foreign bool
	// Late marks the site's lines below cloud.conf, which win over it.
	Late bool
}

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
	r := reader{site: &Site{Path: path}, budget: maxSize}
	if _, err := r.file(path, false); err != nil {
		return r.site, fmt.Errorf("read slurm.conf: %w", err)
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

// Value returns the site's own value for a key, and the line that sets it or
// nil. The last line wins whole.
func (s *Site) Value(key string) (string, *Line) {
	for i, line := range slices.Backward(s.Lines) {
		if !line.Generated && strings.EqualFold(line.Settings[0].Key, key) {
			return line.Settings[0].Value, &s.Lines[i]
		}
	}
	return "", nil
}

// file reads one file, and reports whether it is a generated one.
func (r *reader) file(path string, generated bool) (bool, error) {
	text, info, err := r.load(path)
	if err != nil {
		return generated, err
	}
	r.open = append(r.open, info)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	ours, start := strings.HasPrefix(text, header), len(r.site.Lines)
	generated = generated || ours

	var joined strings.Builder
	number, first := 0, 0
	for raw := range strings.Lines(text + "\n\n") { // the blank line ends a dangling continuation
		number++
		first = cmp.Or(first, number)
		part, continued := stripLine(raw)
		if joined.WriteString(part); continued {
			continue
		}
		if line := strings.TrimSpace(joined.String()); line != "" {
			if err := r.line(path, fmt.Sprintf("%s:%d", path, first), line, generated); err != nil {
				return generated, err
			}
		}
		joined.Reset()
		first = 0
	}
	for i := start; generated && i < len(r.site.Lines); i++ {
		r.site.Lines[i].Foreign = !ours
	}
	return generated, nil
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
	data, err := io.ReadAll(io.LimitReader(file, int64(r.budget)+1))
	if r.budget -= len(data); r.budget < 0 {
		return "", nil, fmt.Errorf("%s takes the configuration past %d MiB; is it the right file?", path, maxSize>>20)
	}
	return strings.TrimPrefix(string(data), "\ufeff"), info, err
}

// stripLine drops a comment, which starts even inside quotes, and undoes
// escapes. What is left continues on the next line if it ends in a backslash.
func stripLine(raw string) (text string, continued bool) {
	var out strings.Builder
	for i := 0; i < len(raw) && raw[i] != '#'; i++ {
		if raw[i] == '\\' {
			if rest := strings.TrimSpace(raw[i+1:]); rest == "" || rest[0] == '#' && raw[i+1] != '#' {
				return out.String(), true
			}
			i++
		}
		out.WriteByte(raw[i])
	}
	return out.String(), false
}

func (r *reader) line(file, place, text string, generated bool) error {
	if i := strings.IndexAny(text, " \t"); i > 0 && strings.EqualFold(text[:i], "Include") {
		return r.include(file, Include{Place: place, Written: strings.TrimSpace(text[i:])}, generated)
	}
	if settings := parseSettings(text); len(settings) > 0 {
		if strings.EqualFold(settings[0].Key, "ClusterName") {
			r.cluster = strings.ToLower(settings[0].Value)
		}
		r.site.Lines = append(r.site.Lines, Line{Place: place, Settings: settings, Generated: generated, Late: r.late && !generated})
	}
	return nil
}

func (r *reader) include(from string, inc Include, generated bool) error {
	if len(r.site.Includes) == maxIncludes {
		return fmt.Errorf("%s: more than %d includes", inc.Place, maxIncludes)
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
	inc.Generated = filepath.Base(inc.Path) == CloudConf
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
		if !found {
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
