package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const (
	manualDir = "/usr/share/doc/slurm-gcpd"
	rootHelp  = "Turn Slurm's power-saving calls into Compute Engine VMs.\n\n" +
		`To see it work, run "slurm-gcpd demo". When something is wrong, begin with "slurm-gcpd status".` + "\nThe manual is in " + manualDir + ", and begins with README.md."
	listHelp = "A LIST names nodes as Slurm does, such as hpc-cpu-[0-3],hpc-gpu-7. Several arguments make one list."
)

// task is a group of commands in the help.
type task struct {
	title    string
	commands []entry
}

// entry is a command, and the arguments of each of its examples.
type entry struct {
	*cobra.Command
	examples []string
}

func like(cmd *cobra.Command, examples ...string) entry { return entry{cmd, examples} }

func tasks(a *app) []task {
	return []task{
		{"See what is happening", []entry{
			like(newStatusCommand(a), "", "gpu --watch"),
			like(newExplainCommand(a), "47", "47_3", "hpc-gpu-0", "gpu"),
			like(newVMsCommand(a), "", "gpu", "'hpc-cpu-[0-9]' --json"),
			like(newEventsCommand(a), "--since 12h", "gpu --follow"),
			like(newCostCommand(a), "", "--by job --user alice --since 7d", "--by account --since 2027-03 --until 2027-04 --csv"),
		}},
		{"Set up and change the cluster", []entry{
			like(newApplyCommand(a), "", "--yes --wait"),
			like(newPlanCommand(a), "", "--config draft.toml"),
			like(newCheckCommand(a), "", "--offline --config draft.toml", "--smoke"),
			like(newReloadCommand(a), ""),
			like(newSlurmConfCommand(a), "", "--out /etc/slurm"),
			like(newImportCommand()),
		}},
		{"Act on nodes and VMs", []entry{
			like(newPauseCommand(a), "gpu", "--all --now"),
			like(newUnpauseCommand(a), "gpu", "--all"),
			like(newResetCommand(a), "gpu", "--sync"),
			like(newReplaceCommand(a), "'hpc-cpu-[0-3]'"),
			like(newHoldCommand(a), "hpc-cpu-3", "hpc-cpu-3 hpc-gpu-0"),
			like(newReleaseCommand(a), "hpc-cpu-3"),
			like(newReportFaultyCommand(a), `hpc-gpu-3 --reason gpu-error --description "Xid 79"`),
			like(newDestroyCommand(a), "login", "--leftovers", "--all --yes"),
			like(newClaimCommand(a), ""),
		}},
		{"Try it without Slurm or a cloud", []entry{
			like(newDemoCommand(), ""),
			like(newSimulateCommand(a), "--cluster --config my.toml", "--capacity 4 --capacity us-central1-a=0", `--on-boot 'exec slurmd -D -b -N "$VM_NAME"'`),
		}},
		{"Run by systemd and by Slurm, not by hand", append([]entry{like(newServeCommand(a), "", "--shadow")}, hooks(a)...)},
	}
}

// addTasks adds the commands under their headings.
func addTasks(root *cobra.Command, all []task) {
	guesses := map[string][]string{"vms": {"list", "ls", "nodes", "instances"}, "events": {"log", "logs", "history"}, "explain": {"why"}, "pause": {"stop"}}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		meant := map[string]string{"apply --dry-run": "plan", "resume --all": "unpause --all", "suspend --all": "pause --all"}
		if other := meant[cmd.Name()+strings.TrimPrefix(err.Error(), "unknown flag:")]; other != "" {
			return fmt.Errorf(`%w; you may want "slurm-gcpd %s"`, err, other)
		}
		return err
	})
	for _, t := range all {
		root.AddGroup(&cobra.Group{ID: t.title, Title: t.title + ":"})
		for _, e := range t.commands {
			var lines []string
			for _, args := range e.examples {
				lines = append(lines, strings.TrimRight("  "+root.Name()+" "+e.Name()+" "+args, " "))
			}
			if e.GroupID, e.Example = t.title, strings.Join(lines, "\n"); strings.Contains(e.Use, "LIST") {
				e.Long = cmp.Or(e.Long, e.Short+".") + "\n\n" + listHelp
			}
			e.SuggestFor = guesses[e.Name()]
			root.AddCommand(e.Command)
		}
	}
}
