package toolkit

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const heading = `# Made by "slurm-gcpd import toolkit" from Cluster Toolkit's config.yaml.
#
# Terraform still owns the templates, and gives one a new name when it changes it.
# After "terraform apply", import again or update instance_template.
`

// literal is a value in TOML's spelling.
type literal string

func str(text string) literal {
	spelt, _ := toml.Marshal(text) // no string is refused
	return literal(spelt)
}

func strs(texts []string) literal {
	spelt, _ := toml.Marshal(texts) // nor is a list of them
	return literal(spelt)
}

func seconds(n int) literal { return str(strconv.Itoa(n) + "s") }

// section is a table of the config. The encoder cannot write comments, so it spells only keys and values.
type section struct {
	name    toml.Key
	source  *value
	comment string
	entries []*entry
}

type entry struct {
	key     toml.Key
	value   literal
	source  *value
	comment string
	// optional makes a value that the config refuses a loss, and not a mistake.
	optional bool
}

func (im *importer) section(source *value, name ...string) *section {
	s := &section{name: name, source: source}
	im.sections = append(im.sections, s)
	return s
}

// set adds one of the config's own keys, which may be dotted.
func (s *section) set(key string, value literal, source *value) *entry {
	e := &entry{key: strings.Split(key, "."), value: value, source: source}
	s.entries = append(s.entries, e)
	return e
}

// setIn adds to a table whose keys come from the file.
func (s *section) setIn(table, key, text string, source *value) {
	s.entries = append(s.entries, &entry{key: toml.Key{table, key}, value: str(text), source: source, optional: true})
}

func (s *section) has(key string) bool {
	return slices.ContainsFunc(s.entries, func(e *entry) bool { return e.key[0] == key })
}

func (s *section) write(out *strings.Builder) {
	if len(s.entries) == 0 {
		return
	}
	out.WriteString("\n")
	if s.comment != "" {
		comment(out, s.comment)
	}
	if len(s.name) > 0 {
		fmt.Fprintf(out, "[%s]\n", s.name)
	}
	for _, e := range s.entries {
		fmt.Fprintf(out, "%s = %s", e.key, e.value)
		if e.comment != "" {
			out.WriteString("  # " + e.comment)
		}
		out.WriteString("\n")
	}
}

func comment(out *strings.Builder, text string) { out.WriteString("# " + printable(text) + "\n") }

func (im *importer) tables() string {
	var out strings.Builder
	for _, s := range im.sections {
		s.write(&out)
	}
	return out.String()
}

func (im *importer) render() string {
	var out strings.Builder
	out.WriteString(heading)
	if len(im.Losses) > 0 {
		out.WriteString("#\n# Not carried over:\n")
	}
	for _, loss := range im.Losses {
		comment(&out, "  "+loss.Setting+": "+loss.Consequence)
	}
	if len(im.LeftAlone) > 0 {
		out.WriteString("#\n# Left alone, with VMs that are never slurm-gcpd's:\n")
	}
	for _, set := range im.LeftAlone {
		comment(&out, fmt.Sprintf("  %s nodeset %s: %s", set.Kind, set.Nodeset, set.Consequence))
	}
	out.WriteString(im.tables())
	out.WriteString("\n# Before \"slurm-gcpd slurm-conf --out\" replaces the Toolkit's cloud.conf, put these\n" +
		"# lines in slurm.conf, above \"include cloud.conf\":\n#\n")
	for line := range strings.SplitSeq(strings.TrimSpace(im.SlurmLines), "\n") {
		comment(&out, "  "+line)
	}
	return out.String()
}

func problemsOf(text string) *config.Error {
	_, err := config.Parse(config.DefaultPath, []byte(text))
	invalid, _ := errors.AsType[*config.Error](err)
	return invalid
}

// validate leaves the config's rules to its loader, and words what that refuses
// in the terms of config.yaml.
func (im *importer) validate() {
	invalid := problemsOf(im.tables())
	if invalid == nil {
		return
	}
	entries, sources := map[string]*entry{}, map[string]*value{}
	for _, s := range im.sections {
		sources[s.name.String()] = s.source
		for _, e := range s.entries {
			entries[slices.Concat(s.name, e.key).String()] = e
			sources[slices.Concat(s.name, e.key[:1]).String()] = e.source
			sources[slices.Concat(s.name, e.key).String()] = e.source
		}
	}
	refused := map[*entry]bool{}
	for _, problem := range invalid.Problems {
		switch e, source := entries[problem.Key], sources[problem.Key]; {
		case e != nil && e.optional && invalid.Omitted == 0:
			refused[e] = true
			im.lose(e.source, "is left out, as the config would refuse it: %s", problem.Text())
		case source != nil && problem.Key != "":
			im.fail(source, "cannot become %s: %s", problem.Key, problem.Text())
		default:
			im.mistakes = append(im.mistakes, fmt.Errorf("%s: the config made from it is refused: %s", im.file, printable(strings.TrimSpace(problem.Key+" "+problem.Text()))))
		}
	}
	for _, s := range im.sections {
		s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool { return refused[e] })
	}
}
