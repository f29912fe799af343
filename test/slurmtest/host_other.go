//go:build !linux

package slurmtest

import (
	"os/exec"
	"time"
)

// dieWithParent has nothing to do where every test is skipped.
func dieWithParent(*exec.Cmd) {}

func uptime() time.Duration { return 0 }
