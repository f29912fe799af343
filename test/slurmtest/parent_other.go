//go:build !linux

package slurmtest

import "os/exec"

// dieWithParent has nothing to do where every test is skipped.
func dieWithParent(*exec.Cmd) {}
