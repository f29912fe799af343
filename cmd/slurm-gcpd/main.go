// Command slurm-gcpd turns Slurm's power-saving calls into Compute Engine VMs.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
