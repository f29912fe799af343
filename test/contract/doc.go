// Package contract holds the simulated Slurm to the real one: each scenario runs against both,
// through the client that the daemon uses.
package contract
