package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

func newSlurmConfCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "slurm-conf",
		Short: "Render the nodes, partitions, topology and power saving for slurm.conf",
		Long: "Render cloud.conf, for slurm.conf to include. Nodes get their sizes from Compute Engine,\n" +
			"and what slurm.conf already sets is kept. slurmctld need not be running.",
		Args: cobra.NoArgs,
	}
	outDir := cmd.Flags().String("out", "", "write cloud.conf and the files that go with it into `DIR`")
	release := cmd.Flags().String("slurm-version", "", "render for this `VERSION` of Slurm (default: the installed one)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var in slurmconf.Input
		var err error
		if *release != "" {
			if in.Version, err = slurm.ParseVersion(*release); err != nil {
				return wrongCall{fmt.Errorf("--slurm-version: %w", err)}
			}
		}
		if in.Config, err = a.loadConfig(); err != nil {
			return err
		}
		output, err := renderSlurmConf(cmd.Context(), in, *outDir)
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

// renderSlurmConf completes the input, renders it and, given a directory, writes it.
func renderSlurmConf(ctx context.Context, in slurmconf.Input, outDir string) (output slurmconf.Output, err error) {
	var notes []string
	if in.Version == (slurm.Version{}) {
		if in.Version, err = connectSlurm(in.Config).Version(ctx); err != nil {
			notes = append(notes, fmt.Sprintf("rendering for Slurm 22.05, which later ones accept too, as --slurm-version is not given and %v", err))
		}
	}
	in.Site = &slurmconf.Site{}
	if path, err := slurm.FindConf(in.Config.Slurm.Conf); err != nil {
		notes = append(notes, fmt.Sprintf("run this again once slurm.conf exists, so that its settings are kept (%v)", err))
	} else if in.Site, err = slurmconf.Read(path); err != nil {
		return output, err
	}
	var dirs []string
	if in.Site.Path != "" {
		dirs = append(dirs, filepath.Dir(in.Site.Path))
	}
	if outDir != "" {
		dirs = append(dirs, outDir)
	}
	if in.Topology, err = slurmconf.FindTopology(dirs...); err != nil {
		return output, err
	}
	binary, err := os.Executable()
	if err != nil {
		return output, fmt.Errorf("find this program's path: %w", err)
	}
	if in.Hooks, err = slurmconf.FindHooks(binary, in.Config.Path, outDir); err != nil {
		return output, err
	}
	if in.Hardware, err = surveyHardware(ctx, in.Config); err != nil {
		return output, err
	}
	if output, err = slurmconf.Render(in); err != nil {
		return output, err
	}
	output.Notes = append(output.Notes, notes...)
	if outDir != "" {
		err = output.Write(outDir)
		return output, err
	}
	for _, file := range output.Files[1:] {
		output.Notes = append(output.Notes, file.Name+" goes with this file; --out DIR writes both")
	}
	return output, nil
}

func surveyHardware(ctx context.Context, cfg *config.Config) (map[string]slurmconf.Hardware, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cloud, err := connectCloud(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer cloud.Close()
	hardware, err := slurmconf.Survey(ctx, cloud, cfg)
	if err != nil {
		return nil, fmt.Errorf("%w\n\"slurm-gcpd check\" says how to mend this", err)
	}
	return hardware, nil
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
