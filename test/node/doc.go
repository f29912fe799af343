// Package node tests the scripts in node/ as far as they need neither Slurm nor systemd.
package node
