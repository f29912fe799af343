package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

const configPage = "slurm-gcpd-config"

// commonSections end the page of each command.
const commonSections = `.SH EXIT STATUS
.TP
.B 0
Success. A report succeeds even if what it reports is a problem, unless its description says otherwise.
.TP
.B 1
A failure, or a refusal.
.TP
.B 2
A mistake in the command line.
.SH ENVIRONMENT
.TP
.B SLURM_GCPD_CONFIG
The config file, unless \-\-config names one.
.TP
.B NO_COLOR
If set, no colour is used.
.SH FILES
.TP
.I ` + config.DefaultPath + `
The config. See
.BR ` + configPage + ` (5).
.TP
.I ` + config.DefaultStateDir + `
The daemon's records, its history, the ledger of costs, and the hooks' requests.
.TP
.I ` + config.DefaultSocket + `
The socket through which commands reach the daemon.
.TP
.I ` + manualDir + `
The manual, which begins with README.md.
`

// newManCommand is for installers, and so hidden.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man DIR CONFIGURATION.md",
		Short:  "Write the man pages into DIR/man1 and DIR/man5",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			root := newRootCommand(&app{})
			root.InitDefaultCompletionCmd()
			root.DisableAutoGenTag = true
			return errors.Join(writeCommandPages(root, filepath.Join(args[0], "man1")), writeConfigPage(args[1], filepath.Join(args[0], "man5")))
		},
	}
}

func writePage(dir, name string, page []byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), page, 0o644)
}

func writeCommandPages(cmd *cobra.Command, dir string) error {
	// Cobra makes man pages by way of Markdown.
	cmd.Long = strings.NewReplacer("*", `\*`, "_", `\_`, "<", `\<`, ">", `\>`).Replace(cmd.Long)
	var page bytes.Buffer
	if err := doc.GenMan(cmd, &doc.GenManHeader{Section: "1", Source: "slurm-gcpd " + version.String(), Manual: "slurm-gcpd"}, &page); err != nil {
		return err
	}
	text := strings.Replace(withArguments(cmd, page.String()), ".SH SEE ALSO", commonSections+".SH SEE ALSO", 1)
	err := writePage(dir, strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1", []byte(text))
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			err = errors.Join(err, writeCommandPages(sub, dir))
		}
	}
	return err
}

// withArguments names each flag's argument, where cobra has put only its default.
func withArguments(cmd *cobra.Command, page string) string {
	heading := regexp.MustCompile(`(?m)\\fB--([a-z-]+)\\fP\[?=.*$`)
	return heading.ReplaceAllStringFunc(page, func(line string) string {
		flag := cmd.Flag(heading.FindStringSubmatch(line)[1])
		line = `\fB--` + flag.Name + `\fP`
		if argument, _ := pflag.UnquoteUsage(flag); argument != "" {
			line += ` \fI` + strings.ToUpper(argument) + `\fP`
		}
		if !slices.Contains([]string{"", "[]", "false", "0", "0s"}, flag.DefValue) {
			line += " (default: " + flag.DefValue + ")"
		}
		return line
	})
}

// withoutLinks names the file that a link leads to, since a man page cannot be followed.
func withoutLinks(text string) string {
	link := regexp.MustCompile(`\[([^\[\]]*(?:\[[^\]]*\][^\[\]]*)*)\]\(([^)#]*)[^)]*\)`)
	return link.ReplaceAllStringFunc(text, func(whole string) string {
		parts := link.FindStringSubmatch(whole)
		if parts[2] == "" {
			return parts[1]
		}
		return parts[1] + " (" + strings.TrimPrefix(parts[2], "../") + ")"
	})
}

// writeConfigPage makes it of the manual's page. Its tables are too wide for a terminal, and become lists.
func writeConfigPage(source, dir string) error {
	manual, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("%% %s 5 \"\" \"slurm-gcpd %s\" \"slurm-gcpd\"\n\n# NAME\n\n%s - the keys of %s\n\n# DESCRIPTION\n", strings.ToUpper(configPage), version.String(), configPage, config.DefaultPath)
	_, body, _ := strings.Cut(withoutLinks(string(manual)), "\n")
	var headings []string
	for line := range strings.Lines(body) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		switch {
		case !strings.HasPrefix(line, "|"):
			text, headings = text+line, nil
		case headings == nil:
			headings = cells
		case !strings.HasPrefix(line, "|-"):
			text += "\n" + cells[0] + "\n: " + describeCells(headings, cells) + "\n"
		}
	}
	text += "\n# SEE ALSO\n\n**slurm-gcpd**(1), **slurm-gcpd-check**(1), and the manual in " + manualDir + ". The pages named here are in its docs, and the examples in /usr/share/slurm-gcpd.\n"
	return writePage(dir, configPage+".5", md2man.Render([]byte(text)))
}

// describeCells puts a row's last cell first, and the others after their headings.
func describeCells(headings, cells []string) string {
	text := strings.TrimSuffix(cells[len(cells)-1], ".") + "."
	for i := 1; i < min(len(cells), len(headings))-1; i++ {
		if cell := strings.TrimSpace(cells[i]); cell != "" {
			text += " " + headings[i] + ": " + cell + "."
		}
	}
	return text
}
