// Package contract holds tests of what the daemon assumes of Compute Engine
// where Google's documentation is silent. They run against the simulator, or
// with "make test-gce" against a real project. docs/assumptions.md lists them.
package contract
