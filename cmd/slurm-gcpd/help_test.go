package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slurm-gcpd/slurm-gcpd/test/manual"
)

// parses reports why a command line would be refused before it runs.
func parses(line string) error {
	var args []string
	for _, word := range regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`).FindAllString(line, -1) {
		args = append(args, strings.Trim(word, `'"`))
	}
	cmd, args, err := newRootCommand(&app{}).Find(args)
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	if err == nil {
		err = errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateFlagGroups())
	}
	return err
}

func commandsIn(text string) (lines []string) {
	for _, found := range regexp.MustCompile(`(?m)(?:^ *|sudo (?:-u \w+ )?|bin/)slurm-gcpd ([a-z][^|>#\n]*)`).FindAllStringSubmatch(text, -1) {
		lines = append(lines, found[1])
	}
	return lines
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	for _, sub := range cmd.Commands() {
		if sub.HasSubCommands() {
			eachCommand(sub, visit)
		} else if !sub.Hidden {
			visit(sub)
		}
	}
}

func TestExamplesInTheHelpAndTheManualParse(t *testing.T) {
	var text string
	eachCommand(newRootCommand(&app{}), func(cmd *cobra.Command) { text += cmd.Example + "\n" })
	pages, err := manual.Pages()
	for _, page := range pages {
		_, blocks, readErr := manual.Read(page)
		err = errors.Join(err, readErr)
		for _, block := range blocks {
			if block.Language == "sh" {
				text += block.Text
			}
		}
	}
	if err != nil || len(commandsIn(text)) < 50 {
		t.Fatalf("%d commands: %v", len(commandsIn(text)), err)
	}
	for _, line := range commandsIn(text) {
		if err := parses(line); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestManualListsEachCommandWithItsFlags(t *testing.T) {
	page := readText(t, "../../docs/commands.md")
	eachCommand(newRootCommand(&app{}), func(cmd *cobra.Command) {
		row := regexp.MustCompile("(?m)^\\| `" + strings.TrimPrefix(cmd.CommandPath(), "slurm-gcpd ") + "[ `][^|]*\\|([^|]*)").FindStringSubmatch(page)
		if row == nil {
			t.Fatalf("it lacks %s", cmd.Name())
		}
		var flags []string
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, "--"+flag.Name) })
		if listed := slices.Sorted(slices.Values(regexp.MustCompile(`--[a-z-]+`).FindAllString(row[1], -1))); !slices.Equal(listed, flags) {
			t.Errorf("%s has %q, and the manual %q", cmd.Name(), flags, listed)
		}
	})
}

func TestMistakesNameWhatIsWanted(t *testing.T) {
	for line, want := range map[string]string{"explain": "needs", "hold": "one or more nodes", "reset a b": "one argument", "plan x": "takes no argument", "check my.toml": "--config my.toml", "hold a b": "", "status cpu": ""} {
		if err := parses(line); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestTabOffersWhatIsMeant(t *testing.T) {
	t.Setenv("SLURM_GCPD_CONFIG", "../../packaging/config.toml")
	for line, want := range map[string]string{
		"explain hpc-cpu-9": "hpc-cpu-9", "explain c": "cpu", "explain m": "main", "reset m": "", "import toolkit --accept ": "",
		"reset ": "cpu", "hold hpc-cpu-0,hpc-cpu-7": "hpc-cpu-0,hpc-cpu-7", "hold c": "", "plan ": "",
		"report-faulty x --reason ": "performance silent-data-corruption gpu-error chip-error unspecified", "cost --by ": "job user account partition nodeset day",
	} {
		var out bytes.Buffer
		root := newRootCommand(&app{})
		root.SetArgs(append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(line, " ")...))
		root.SetOut(&out)
		root.SetErr(io.Discard)
		if err := root.Execute(); err != nil || !slices.Equal(strings.Fields(out.String()), strings.Fields(fmt.Sprint(want, " :", cobra.ShellCompDirectiveNoFileComp))) {
			t.Errorf("%q: %q, %v", line, out.String(), err)
		}
	}
}

func TestManPages(t *testing.T) {
	dir, cmd := t.TempDir(), newManCommand()
	if err := cmd.RunE(cmd, []string{dir, "../../docs/configuration.md"}); err != nil {
		t.Fatal(err)
	}
	for page, parts := range map[string][]string{
		"man1/slurm-gcpd-hold.1":   {"EXIT STATUS", "FILES", "EXAMPLE", "A LIST names nodes", "slurm-gcpd-config", `\fB--config\fP \fIFILE\fP`},
		"man5/slurm-gcpd-config.5": {"keep_failed", "Default: ", "Hooks (slurm-files.md)"},
	} {
		text := readText(t, filepath.Join(dir, page))
		for _, part := range parts {
			if !strings.Contains(text, part) || strings.Contains(text, "](") {
				t.Errorf("%s lacks %q, or has a link", page, part)
			}
		}
	}
}
