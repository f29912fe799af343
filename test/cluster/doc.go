// Package cluster tests the built program, as hooks and as a daemon, on a real slurmctld.
// Compute Engine is simulated, and each simulated VM runs a real slurmd.
package cluster
