package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

// writeManPages serves "slurm-gcpd man DIR", which is for installers and so not among the commands.
func writeManPages(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := newRootCommand(&app{})
	root.InitDefaultCompletionCmd()
	root.DisableAutoGenTag = true
	escapeMarkdown(root)
	return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "slurm-gcpd " + version.String(), Manual: "slurm-gcpd"}, dir)
}

// escapeMarkdown keeps help texts as they are: cobra makes man pages by way of Markdown.
func escapeMarkdown(cmd *cobra.Command) {
	cmd.Long = strings.NewReplacer("*", `\*`, "_", `\_`, "<", `\<`, ">", `\>`).Replace(cmd.Long)
	for _, sub := range cmd.Commands() {
		escapeMarkdown(sub)
	}
}
