package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal returns what a command prints to a terminal.
func (s site) onTerminal(cmd *exec.Cmd) string {
	s.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(s.t, err)
	defer func() { must(s.t, screen.Close()) }()
	must(s.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(s.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(s.t, err)
	cmd.Stdout = terminal
	must(s.t, cmd.Start())
	must(s.t, terminal.Close())
	text, _ := io.ReadAll(screen) // a terminal ends with EIO
	must(s.t, cmd.Wait())
	return string(text)
}

func TestColourOnlyOnATerminal(t *testing.T) {
	s := parallelSite(t)
	s.serve()
	for _, args := range [][]string{{"status"}, {"explain", "n1"}} {
		s.wantText(s.onTerminal(s.command(args...)), "\x1b[1m")
		for name, text := range map[string]string{
			"a pipe":          s.ok(args...),
			"NO_COLOR":        s.onTerminal(withEnv(s.command(args...), "NO_COLOR=1")),
			"a dumb terminal": s.onTerminal(withEnv(s.command(args...), "TERM=dumb")),
		} {
			if text == "" || strings.Contains(text, "\x1b") {
				t.Errorf("%s with %s: %q", args, name, text)
			}
		}
	}
}

func TestWatchShowsABurstAndOutlastsARestart(t *testing.T) {
	s := parallelSite(t)
	d := s.serve()
	watch := s.start(s.command("status", "--watch"))
	watch.awaitLog("Cluster hpc")
	d.stop(syscall.SIGTERM, 0)
	watch.awaitLog("no daemon answers")
	s.serve()
	s.ok("-resume", "n[1-3]")
	watch.awaitLog(`Starting n: \[[=.]{30}\] 0/3 up`)
	watch.stop(syscall.SIGINT, 0)
}
