package seed

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	deathTimeout = 30 * time.Second
	stopTimeout  = 2 * time.Second
)

// Guests runs a shell command when a VM boots, and another when it dies. What
// is known of the VM is in the environment, and never in the command line.
//
// The boot command may stay in the foreground: its process group ends with the
// VM. Commands for one name run in order, and those for different names at once.
type Guests struct {
	onBoot, onDeath string
	log             *zap.Logger

	mu     sync.Mutex
	closed bool
	kill   map[uint64]context.CancelFunc // by VM id
	ended  map[string]chan struct{}      // of the latest VM, by name
	lives  sync.WaitGroup
}

// NewGuests returns guests whose commands print to standard error. Either command may be empty.
func NewGuests(onBoot, onDeath string, log *zap.Logger) *Guests {
	return &Guests{onBoot: onBoot, onDeath: onDeath, log: log, kill: map[uint64]context.CancelFunc{}, ended: map[string]chan struct{}{}}
}

// Boot is for gcesim.Options.OnBoot.
func (g *Guests) Boot(vm gcesim.VM) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	life, kill := context.WithCancel(context.Background())
	namesake, ended := g.ended[vm.Name], make(chan struct{})
	g.kill[vm.ID], g.ended[vm.Name] = kill, ended
	log := g.log.With(zap.String("vm", vm.Name), zap.String("zone", vm.Zone), zap.String("ip", vm.IP))
	g.lives.Go(func() {
		defer close(ended)
		if namesake != nil {
			<-namesake
		}
		log.Info("VM booted")
		if err := run(life, g.onBoot, vm); err != nil && life.Err() == nil {
			log.Warn("the boot command failed", zap.Error(err))
		}
		<-life.Done()
		log.Info("VM died")
		ctx, cancel := context.WithTimeout(context.Background(), deathTimeout)
		defer cancel()
		if err := run(ctx, g.onDeath, vm); err != nil {
			log.Warn("the death command failed", zap.Error(err))
		}
	})
}

// Die is for gcesim.Options.OnDeath.
func (g *Guests) Die(vm gcesim.VM) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if kill := g.kill[vm.ID]; kill != nil {
		kill()
		delete(g.kill, vm.ID)
	}
}

// Close lets every VM die, and waits for their commands.
func (g *Guests) Close() {
	g.mu.Lock()
	g.closed = true
	for _, kill := range g.kill {
		kill()
	}
	g.mu.Unlock()
	g.lives.Wait()
}

func run(ctx context.Context, command string, vm gcesim.VM) error {
	if command == "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Env = append(os.Environ(), "VM_NAME="+vm.Name, "VM_ZONE="+vm.Zone, "VM_IP="+vm.IP, "VM_ID="+strconv.FormatUint(vm.ID, 10))
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr // not a pipe, which would break under a child left in the background
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	return cmd.Run()
}
