package slurmtest

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps an interrupted test from leaving a cluster behind.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
