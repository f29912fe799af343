// Package simulation runs the real daemon, SDK, Slurm client, inbox and store
// between the two simulators, in virtual time. Scenarios pin down each rule, and
// seeded random runs check the invariants of docs/reliability.md.
package simulation
