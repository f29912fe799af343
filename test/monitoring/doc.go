// Package monitoring tests the daemon's HTTP port with what reads it: a real
// Prometheus, promtool and Chromium.
package monitoring
