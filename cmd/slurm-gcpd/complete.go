package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

// names says which of the config's names Tab offers.
type names struct{ nodes, nodesets, logins, partitions bool }

// complete has Tab offer what each argument and flag takes, and file names only where those are meant.
func (a *app) complete(root *cobra.Command) {
	nodes, nodesets, all := names{nodes: true}, names{nodesets: true}, names{nodes: true, nodesets: true, logins: true}
	arguments := map[string]names{
		"explain": {true, true, true, true}, "vms": all, "events": all, "status": nodesets, "reset": nodesets, "pause": nodesets, "unpause": nodesets,
		"hold": nodes, "release": nodes, "replace": nodes, "report-faulty": nodes, "destroy": {nodesets: true, logins: true},
	}
	words := func(list string) cobra.CompletionFunc {
		return cobra.FixedCompletions(strings.Fields(strings.NewReplacer(",", "", " or ", " ").Replace(list)), cobra.ShellCompDirectiveNoFileComp)
	}
	times := words("today yesterday 1h 12h 7d")
	values := map[string]cobra.CompletionFunc{
		"reason": words(control.FaultReasons), "by": words(costKeys()), "since": times, "until": times, "node": a.offer(nodes),
		"slurm-version": words("22.05 23.02 23.11 24.05 24.11 25.05 25.11 26.05"), "out": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	for _, cmd := range root.Commands() {
		if !cmd.HasSubCommands() {
			cmd.ValidArgsFunction = a.offer(arguments[cmd.Name()])
		}
		for _, cmd := range slices.Concat(cmd.Commands(), []*cobra.Command{cmd}) {
			cmd.Flags().VisitAll(func(flag *pflag.Flag) {
				offer := values[flag.Name]
				if offer == nil {
					offer = cobra.NoFileCompletions
				}
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, offer) // it fails only for a flag that does not exist
			})
		}
	}
}

func (a *app) offer(wanted names) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		cfg, err := config.Load(a.configPath())
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		add := func(wanted bool, all ...string) {
			before, last := typed[:strings.LastIndexByte(typed, ',')+1], typed[strings.LastIndexByte(typed, ',')+1:]
			for i := 0; wanted && i < len(all); i++ {
				if strings.HasPrefix(all[i], last) {
					offers = append(offers, before+all[i])
				}
			}
		}
		for _, set := range cfg.Nodesets {
			add(wanted.nodesets, set.Name)
			add(wanted.nodes, set.Nodes...)
		}
		for _, partition := range cfg.Partitions {
			add(wanted.partitions && cfg.Nodeset(partition.Name) == nil, partition.Name)
		}
		for _, group := range cfg.Groups {
			add(wanted.logins, group.Name)
			add(wanted.nodes, group.Names...)
		}
		return slices.Compact(offers), cobra.ShellCompDirectiveNoFileComp
	}
}
