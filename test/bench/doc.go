// Package bench measures the built program, as separate hook and daemon processes, between a real
// slurmctld and the simulated cloud. It needs the build tag "bench"; see docs/performance.md.
package bench
