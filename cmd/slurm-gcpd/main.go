// Command slurm-gcpd turns Slurm's power-saving calls into Compute Engine VMs.
package main

import (
	"context"
	"fmt"
	"os"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == "man" {
		if err := writeManPages(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, "slurm-gcpd: write the man pages:", err)
			os.Exit(exitFailure)
		}
		return
	}
	os.Exit(run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
