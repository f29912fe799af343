package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
)

func newCostCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cost",
		Short: "Show what jobs, users, accounts, partitions, nodesets or days have cost",
		Long:  "Show what was spent, in this month unless --since says otherwise.\n" + price.Caveat + "\n\n" + momentHelp,
		Args:  noArgs,
	}
	var since, until moment
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.Var(&since, "since", "begin at `TIME` (default: the first of the month)")
	flags.Var(&until, "until", "end just before `TIME` (default: now)")
	by := flags.String("by", string(ledger.ByUser), "give each `KEY` a row: "+costKeys())
	user := flags.String("user", "", "count only the jobs of the user `NAME`")
	asCSV := flags.Bool("csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		q, err := costQuery(since.Time, until.Time, *by, time.Now())
		if err != nil {
			return wrongCall{err}
		}
		q.User = *user
		r, err := a.daemon().Cost(cmd.Context(), q)
		switch out := cmd.OutOrStdout(); {
		case err != nil:
		case *asJSON:
			err = report.CostJSON(out, r)
		case *asCSV:
			if err = report.CostCSV(out, r); err == nil {
				cmd.PrintErr(report.CostNotes(r))
			}
		default:
			_, err = io.WriteString(out, styleFor(out).Cost(r))
		}
		return err
	}
	return cmd
}

func costKeys() string {
	return strings.Trim(strings.ReplaceAll(fmt.Sprint(ledger.Choices()), " ", ", "), "[]")
}

func costQuery(since, until time.Time, by string, now time.Time) (ledger.Query, error) {
	q, end := ledger.Query{Since: since, Until: until, By: ledger.By(strings.TrimSuffix(strings.ToLower(by), "s"))}, cmp.Or(until, now)
	if since.IsZero() {
		q.Since = ledger.MonthOf(ledger.At(end)-1, 0).Time()
	}
	switch {
	case !slices.Contains(ledger.Choices(), q.By):
		return q, fmt.Errorf("--by %.40q is none of %s", by, costKeys())
	case !q.Since.Before(end) && until.IsZero():
		return q, errors.New("--since lies in the future")
	case !q.Since.Before(end):
		return q, errors.New("--until must be later than --since; a date means its first moment, so name the next day to include one")
	}
	return q, nil
}
