package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// lock waits for any other run that changes the files in dir. It ends with the process.
func lock(ctx context.Context, dir string, progress func(string)) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(dir, ".slurm-gcpd.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; try sudo", err)
	}
	unlock = func() { _ = file.Close() } // nothing was written
	for first := true; ; first = false {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if first && errors.Is(err, syscall.EWOULDBLOCK) {
			progress("waiting for another apply or slurm-conf to end")
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || !sleep(ctx, poll) {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
		}
	}
}
