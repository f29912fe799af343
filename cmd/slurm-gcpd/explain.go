package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func newExplainCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain ID...",
		Short: "Say why a job, a node or a nodeset is as it is, and what happens next",
		Long: "Say why a job or some nodes are as they are. The first line is the answer: the state, its cause,\n" +
			"and what happens next. What to do and the timeline follow.\n\n" +
			"An ID is whatever squeue and sinfo print: a job such as 47, 47_1, 47_[2-9], 7+1 or 47.0, a node,\n" +
			"a list of nodes such as hpc-cpu-[0-3], a nodeset or a partition.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool { return strings.TrimSpace(arg) == "" }) {
				return errors.New(`explain needs a job, a node or a nodeset, as in "slurm-gcpd explain 47"`)
			}
			return nil
		},
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (failure error) {
		out, gap := cmd.OutOrStdout(), ""
		for _, subject := range subjectsIn(args) {
			explanation, err := a.daemon().Explain(cmd.Context(), subject)
			if err == nil && *asJSON {
				err = printJSON(out, explanation)
			} else if err == nil {
				_, err = io.WriteString(out, gap+styleFor(out).Explanation(explanation, time.Now()))
				gap = "\n"
			}
			failure = errors.Join(failure, err)
		}
		return failure
	}
	return cmd
}

// subjectsIn takes 1,2 as two jobs, as squeue does. Nodes with commas between them are one list.
func subjectsIn(args []string) (subjects []string) {
	for _, arg := range args {
		parts := strings.Split(arg, ",")
		if _, whole := slurm.ParseJobName(arg); whole && strings.Contains(arg, "[") || slices.ContainsFunc(parts, func(part string) bool {
			_, isJob := slurm.ParseJobName(part)
			return !isJob
		}) {
			parts = []string{arg}
		}
		subjects = append(subjects, parts...)
	}
	return subjects
}
