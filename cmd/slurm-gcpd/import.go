package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/toolkit"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Make a config from another tool's",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return wrongCall{errors.New(`say what to import, as in "import toolkit ` + toolkit.UsualPath + `"`)}
		},
	}
	cmd.AddCommand(newImportToolkitCommand())
	return cmd
}

func newImportToolkitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "toolkit FILE",
		Short: "Print a config made from Cluster Toolkit's config.yaml",
		Long: "Print a config with the nodes and partitions of a Cluster Toolkit cluster. FILE is the\n" +
			"controller's " + toolkit.UsualPath + ", or - for standard input. Nothing is changed.\n\n" +
			"Each setting that cannot be carried over is named on stderr with its consequence. The config\n" +
			"is printed all the same, but the exit status is 1 until you accept each of them.",
		Example: "  sudo slurm-gcpd import toolkit " + toolkit.UsualPath + " > config.toml",
		Args:    oneArg("the path of config.yaml, usually "+toolkit.UsualPath, true),
	}
	accept := cmd.Flags().StringArray("accept", nil, "accept the loss of a `SETTING`, by its full name or its last key; repeat it, or use commas")
	acceptAll := cmd.Flags().Bool("accept-all", false, "accept the loss of every setting that cannot be carried over")
	slurmLines := cmd.Flags().Bool("slurm-lines", false, "print the lines of the Toolkit's cloud.conf that slurm.conf must keep, and not the config")
	asJSON := jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("slurm-lines", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := importToolkit(args[0], cmd.InOrStdin())
		if err != nil {
			return err
		}
		acceptLosses(result, *accept, *acceptAll)
		switch {
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), result)
		case *slurmLines:
			_, err = io.WriteString(cmd.OutOrStdout(), result.SlurmLines)
		default:
			_, err = io.WriteString(cmd.OutOrStdout(), result.Config)
			result.Notes = append(result.Notes, "slurm.conf must keep some lines of the Toolkit's cloud.conf, such as those from cloud_parameters; "+
				"the config ends with them, and --slurm-lines prints them alone")
		}
		if err != nil {
			return err
		}
		return reportImport(cmd, result)
	}
	return cmd
}

func importToolkit(path string, stdin io.Reader) (*toolkit.Result, error) {
	if path == "-" {
		return toolkit.Import("standard input", stdin)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; only root and slurm may read the controller's file, so use sudo", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w; the controller has the file at %s", err, toolkit.UsualPath)
	}
	defer file.Close() //nolint:errcheck // only read
	return toolkit.Import(path, file)
}

func acceptLosses(result *toolkit.Result, lists []string, all bool) {
	if all {
		result.AcceptAll()
	}
	for _, list := range lists {
		if result.Accept(list) { // a key can hold a comma
			continue
		}
		for name := range strings.SplitSeq(list, ",") {
			if !result.Accept(strings.TrimSpace(name)) {
				result.Notes = append(result.Notes, fmt.Sprintf("--accept %q names no setting that is lost", name))
			}
		}
	}
}

func reportImport(cmd *cobra.Command, result *toolkit.Result) error {
	for _, set := range result.LeftAlone {
		cmd.PrintErrf("left alone: %s nodeset %s: %s\n", set.Kind, set.Nodeset, set.Consequence)
	}
	for _, note := range result.Notes {
		cmd.PrintErrln("note:", note)
	}
	for _, loss := range result.Losses {
		verdict := "not carried over"
		if loss.Accepted {
			verdict = "accepted"
		}
		cmd.PrintErrf("%s: %s: %s\n", verdict, loss.Setting, loss.Consequence)
	}
	if open := result.Unaccepted(); len(open) > 0 {
		return fmt.Errorf("not every setting is carried over (%d to accept); use --accept SETTING for each, or --accept-all", len(open))
	}
	return nil
}
