package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/apply"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

func newSlurmConfCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "slurm-conf",
		Short: "Render the nodes, partitions, topology and power saving for slurm.conf",
		Long: "Render cloud.conf, for slurm.conf to include. Nodes get their sizes from Compute Engine,\n" +
			"and what slurm.conf already sets is kept. What a job depends on stays as it is, if slurmctld\n" +
			"is running to say so. \"slurm-gcpd apply\" does this and all that must follow.",
		Args: noArgs,
	}
	outDir := cmd.Flags().String("out", "", "write cloud.conf and the files that go with it into `DIR`")
	release := cmd.Flags().String("slurm-version", "", "render for this `VERSION` of Slurm (default: the installed one)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var version slurm.Version
		var err error
		if *release != "" {
			if version, err = slurm.ParseVersion(*release); err != nil {
				return wrongCall{fmt.Errorf("--slurm-version: %w", err)}
			}
		}
		output, err := a.renderSlurmConf(cmd, version, *outDir)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), output)
		}
		return printSlurmConf(cmd, output, *outDir)
	}
	return cmd
}

// renderSlurmConf renders and, given a directory, writes.
func (a *app) renderSlurmConf(cmd *cobra.Command, release slurm.Version, outDir string) (output slurmconf.Output, err error) {
	ctx := cmd.Context()
	cfg, err := a.loadConfig()
	if err != nil {
		return output, err
	}
	var notes []string
	in, err := slurmconf.Gather(cfg, outDir)
	if errors.Is(err, slurm.ErrNoConf) {
		notes = append(notes, fmt.Sprintf("run this again once slurm.conf exists, so that its settings are kept (%v)", err))
	} else if err != nil {
		return output, err
	}
	if outDir == "" {
		in.Hooks.OutDir = ""
	}
	if in.Version = release; release == (slurm.Version{}) {
		if in.Version, err = connectSlurm(cfg).Version(ctx); err != nil {
			notes = append(notes, fmt.Sprintf("rendering for Slurm 22.05, which later ones accept too, as --slurm-version is not given and %v", err))
		}
	}
	cloud, err := connectCloud(ctx, cfg)
	if err != nil {
		return output, err
	}
	defer cloud.Close()
	if in.Hardware, err = slurmconf.Survey(ctx, cloud, cfg); err != nil {
		return output, err
	}
	if output, err = (apply.ByHand{Input: in, Slurm: connectSlurm(cfg), Daemon: a.daemon(), Write: outDir != "", Progress: progressTo(cmd)}).Render(ctx); err != nil {
		return output, err
	}
	output.Notes = append(output.Notes, notes...)
	for i := 1; outDir == "" && i < len(output.Files); i++ {
		output.Notes = append(output.Notes, output.Files[i].Name+" goes with this file; --out DIR writes both")
	}
	return output, nil
}

func printSlurmConf(cmd *cobra.Command, output slurmconf.Output, outDir string) error {
	text := output.Files[0].Content
	if outDir != "" {
		text = ""
		for _, file := range output.Files {
			text += "wrote " + filepath.Join(outDir, file.Name) + "\n"
		}
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	for _, note := range output.Notes {
		cmd.PrintErrln("note:", note)
	}
	return err
}
