// Package cli tests the built binary as separate processes, against the
// simulated cloud and with no Slurm. It uses $SLURM_GCPD_BINARY, or builds one.
package cli
