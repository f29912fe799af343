package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Root is the repository, as seen from a package of tests.
const Root = "../.."

// Step is one thing that a page does. Only one of Command, Diff and Directive is set.
type Step struct {
	Line      int
	Command   string
	Output    string // of the command
	Diff      string
	Directive string
}

// Block is fenced text.
type Block struct {
	Line           int
	Language, Text string
}

// Pages returns the paths of all pages, from the repository's root.
func Pages() ([]string, error) {
	pages, err := fs.Glob(os.DirFS(Root), "docs/*.md")
	return append(pages, "README.md", "CHANGELOG.md"), err
}

// Read returns a page's text outside its blocks, and the blocks. A directive is one of the language "test".
func Read(page string) (prose string, blocks []Block, err error) {
	text, err := os.ReadFile(filepath.Join(Root, page))
	var open *Block
	var indent string
	for i, line := range strings.Split(string(text), "\n") {
		before, language, fence := strings.Cut(line, "```")
		words, directive := strings.CutPrefix(strings.TrimSpace(line), "<!-- test: ")
		switch {
		case fence && open == nil:
			open, indent = &Block{Line: i + 1, Language: language}, before
		case fence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.Text += strings.TrimPrefix(line, indent) + "\n"
		case directive:
			blocks = append(blocks, Block{i + 1, "test", strings.TrimSuffix(words, " -->")})
		default:
			prose += line + "\n"
		}
	}
	return prose, blocks, err
}

// Steps returns what a page does, in order.
func Steps(page string) (steps []Step, err error) {
	_, blocks, err := Read(page)
	for _, b := range blocks {
		switch b.Language {
		case "test":
			steps = append(steps, Step{Line: b.Line, Directive: b.Text})
		case "diff":
			steps = append(steps, Step{Line: b.Line, Diff: b.Text})
		case "console":
			for i, line := range strings.Split(b.Text, "\n") {
				if command, found := strings.CutPrefix(line, "$ "); found || i == 0 {
					steps = append(steps, Step{Line: b.Line + i + 1, Command: command})
				} else {
					steps[len(steps)-1].Output += line + "\n"
				}
			}
		}
	}
	return steps, err
}

// Edit applies the step's Diff. One that only adds lines adds them at the end.
func (s Step) Edit(config string) (string, error) {
	var before, after string
	for line := range strings.Lines(s.Diff) {
		text := line[min(1, len(line)-1):]
		if line[0] != '+' {
			before += text
		}
		if line[0] != '-' {
			after += text
		}
	}
	if before == "" {
		return config + "\n" + after, nil
	} else if strings.Count(config, before) != 1 {
		return "", fmt.Errorf("the config does not have this exactly once:\n%s\nIt is:\n%s", before, config)
	}
	return strings.Replace(config, before, after, 1), nil
}

// OnlyReads reports whether the command may be repeated until it shows what the page does.
func (s Step) OnlyReads() bool {
	return regexp.MustCompile(`^(sudo )?(slurm-gcpd (status|explain|vms|events|cost|plan)|squeue|sinfo|scontrol show|curl)\b`).MatchString(s.Command)
}

// steady leaves out what differs from run to run, and where lines are broken.
func steady(text string) string {
	const varies = `\(slurm-gcpd [^)]+\)|operation-[0-9a-f-]+|[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\d([ T]\d\d:\d\d)?(:[\d.]+(Z|[+-][\d:]+)?)?|([A-Z][a-z]{2} \d+ )?\d\d:\d\d:\d\d( [A-Z+-][A-Z\d]{2,4}\b)?|` +
		`\d+\.\d+\.\d+\.\d+(:\d+)?|\b(\d+h)?(\d+m)?[\d.]+m?s\b|\d+\.\d+|\d{9,}|us-central1-[a-f]\b|/tmp/gcpd-\d+`
	return regexp.MustCompile(varies).ReplaceAllString(strings.Join(strings.Fields(text), " "), "#")
}

// Shows reports whether some output is what the page has. The reader's "yes" is no part of it.
func (s Step) Shows(output string) bool {
	parts := strings.Split(steady(strings.ReplaceAll(s.Output, "go on: yes", "go on:")), "...")
	for i := range parts {
		parts[i] = regexp.QuoteMeta(strings.TrimSpace(parts[i]))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(steady(output))
}
