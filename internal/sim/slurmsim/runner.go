package slurmsim

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// connectTimeout is how long a command keeps trying each controller when none is up.
const connectTimeout = 9 * time.Second

// Command is one scontrol or squeue command.
type Command struct {
	Program string
	Args    []string
	Admin   bool // it came through Admin
}

func (c Command) String() string { return c.Program + " " + strings.Join(c.Args, " ") }

// Changes reports whether the command is more than a question.
func (c Command) Changes() bool {
	switch c.verb() {
	case "update", "create", "delete", "notify", "reboot", "uhold", "release", "suspend", "resume", "reconfigure":
		return true
	}
	return false
}

// Value returns what the command gives for a key such as "nodename" or "state", or "".
func (c Command) Value(key string) string {
	for _, arg := range c.Args {
		if name, value, ok := strings.Cut(arg, "="); ok && strings.EqualFold(name, key) {
			return value
		}
	}
	return ""
}

// words are the arguments after any options.
func (c Command) words() []string {
	words := c.Args
	for len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "--version" {
		words = words[1:]
	}
	return words
}

func (c Command) verb() string {
	if words := c.words(); len(words) > 0 {
		return strings.ToLower(words[0])
	}
	return ""
}

// Fault is something that goes wrong with a command.
type Fault int

// The faults.
const (
	NoFault   Fault = iota
	Refuse          // fails at once, having done nothing
	LoseReply       // takes effect, then fails
	Cut             // succeeds with its output ending in mid-line
	Empty           // succeeds with no output
	Hang            // does nothing until its context ends
)

// reply is what a command prints. It has failed if it has complained.
type reply struct {
	stdout     []byte
	complaints []string
	failed     bool
}

func (r *reply) printf(format string, args ...any) { r.stdout = fmt.Appendf(r.stdout, format, args...) }

func (r *reply) complain(format string, args ...any) {
	r.complaints, r.failed = append(r.complaints, fmt.Sprintf(format, args...)+"\n"), true
}

func (r *reply) unreachable() {
	r.complain("slurm_load_node error: Unable to contact slurm controller (connect failure)")
}

func (r *reply) err(program string) error {
	if !r.failed {
		return nil
	}
	return &slurm.CommandError{Program: program, ExitCode: 1, Stderr: strings.Join(r.complaints, "")}
}

// Run implements slurm.Runner.
func (s *Sim) Run(ctx context.Context, program string, args []string, stdin io.Reader, stdout io.Writer) error {
	commands := []Command{{Program: program, Args: args}}
	if program == "scontrol" && len(args) == 0 && stdin != nil {
		script, err := io.ReadAll(stdin)
		if err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
		commands = nil
		for line := range strings.Lines(string(script)) {
			if words := splitWords(line); len(words) > 0 {
				commands = append(commands, Command{Program: program, Args: words})
			}
		}
	}
	var r reply
	for _, command := range commands {
		if err := s.deliver(ctx, command, &r); err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
	}
	if _, err := stdout.Write(r.stdout); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return r.err(program)
}

// Admin runs scontrol as an administrator would, free of faults and delay:
// Admin("update", "nodename=n1", "state=drain", "reason=bad disk") or Admin("reboot", "asap", "n1").
func (s *Sim) Admin(args ...string) error {
	var r reply
	s.execute(Command{Program: "scontrol", Args: args, Admin: true}, &r)
	return r.err("scontrol")
}

// deliver carries a command to the controller and its reply back. Only the context's end is an error.
func (s *Sim) deliver(ctx context.Context, command Command, r *reply) error {
	fault := NoFault
	if s.cfg.Fault != nil {
		fault = s.cfg.Fault(command)
	}
	delay := s.cfg.Latency / 2
	if fault == Hang {
		delay = slurm.Infinite
	}
	if err := s.sleep(ctx, delay); err != nil {
		return err
	}
	if fault == Refuse {
		r.unreachable()
		return nil
	}
	if verb := command.verb(); verb != "ping" && verb != "--version" {
		if err := s.awaitController(ctx); err != nil {
			return err
		}
	}
	start := len(r.stdout)
	s.execute(command, r)
	switch fault {
	case LoseReply:
		r.stdout = r.stdout[:start]
		r.complain("slurm_update error: Socket timed out on send/recv operation")
	case Cut:
		r.stdout = bytes.TrimRight(r.stdout[:(start+len(r.stdout))/2], "\n")
	case Empty:
		r.stdout = r.stdout[:start]
	default:
	}
	return s.sleep(ctx, delay)
}

// awaitController retries as Slurm's commands do: briefly, or through a takeover if a backup stands by.
func (s *Sim) awaitController(ctx context.Context) error {
	for waited := time.Duration(0); ; waited += time.Second {
		s.lock()
		inCharge, standingBy := s.active >= 0, s.firstUp() >= 0
		s.unlock()
		if inCharge || !standingBy && waited >= connectTimeout*time.Duration(len(s.cfg.Controllers)) {
			return nil
		}
		if err := s.sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (s *Sim) sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.closed:
		return slurm.ErrUnreachable
	}
}

func (s *Sim) execute(command Command, r *reply) {
	verb := command.verb()
	local := verb == "ping" || verb == "--version"
	if s.cfg.OnCommand != nil && (local || s.Active() != "") {
		s.cfg.OnCommand(command)
	}
	s.lock()
	if command.Changes() {
		defer s.unlockChanged()
	} else {
		defer s.unlock()
	}
	s.byAdmin, s.byDaemon = command.Admin, !command.Admin
	defer func() { s.byAdmin, s.byDaemon = false, false }()

	switch {
	case s.active < 0 && !local:
		r.unreachable()
	case command.Program == "squeue":
		s.squeue(command, r)
	case command.Program != "scontrol":
		r.complain("%s is not simulated", command.Program)
	case verb == "--version":
		r.printf("slurm %s\n", s.cfg.Version)
	case verb == "ping":
		s.ping(r)
	case verb == "show":
		s.show(command.words()[1:], r)
	case verb == "notify":
		s.notify(command.words()[1:], r)
	case verb == "uhold" || verb == "release":
		s.holdJobs(command.words()[1:], verb == "uhold", r)
	case verb == "suspend" || verb == "resume":
		s.suspendJobs(command.words()[1:], verb == "suspend", r)
	case verb == "reconfigure":
		s.rebuild()
	case verb == "reboot":
		s.reboot(command, r)
	case command.Changes() && command.Value("reservationname") != "":
		s.reserve(command, r)
	case verb == "update" && command.Value("nodename") != "":
		s.updateNodes(command, r)
	case verb == "update" && command.Value("jobid") != "":
		s.updateJobs(command, r)
	default:
		r.complain("invalid keyword: %s", verb)
	}
}

// splitWords splits a line of scontrol's input. Quotes group words and stay in them, and one
// that opens a word does not count.
func splitWords(line string) []string {
	var words []string
	for line = strings.TrimSpace(line); line != ""; {
		end, double, single := 1, false, false
		for ; end < len(line) && (double || single || line[end] != ' ' && line[end] != '\t'); end++ {
			double = double != (line[end] == '"')
			single = single != (line[end] == '\'')
		}
		words, line = append(words, line[:end]), strings.TrimLeft(line[end:], " \t")
	}
	return words
}
