// Package early is all that a prolog's process does. Slurm starts one for every job, so it must
// not wait for Google's SDK to initialise. Go initialises a package as soon as its imports are
// ready, and this one imports so little, not even os or strings, that it comes first.
package early

import (
	"errors"
	"strconv"
	"syscall"
	"time"
)

const (
	// SocketVar is set by the rendered prolog, and by nothing else. It names the daemon's socket.
	SocketVar = "SLURM_GCPD_PROLOG_SOCKET"
	// PrologPath is the route on that socket.
	PrologPath = "/v1/prolog"
	// Round is the longest that the daemon keeps a request. It answers the first at once.
	Round = time.Second

	// A daemon that is slower than this counts as away.
	firstPatience = Round / 2
	laterPatience = 3 * Round

	goOn = `{"wait":true}` + "\n"
)

func init() { //nolint:gochecknoinits // main would begin only after the SDK
	if socket, _ := syscall.Getenv(SocketVar); socket != "" {
		_ = Prolog(socket) // Slurm keeps no output, and any other status would cost the job
		syscall.Exit(0)
	}
}

// Prolog is PrologSlurmctld. It returns when the job's nodes have registered,
// when the job has lost them, or when the daemon is away.
func Prolog(socket string) error {
	id, _ := syscall.Getenv("SLURM_JOB_ID")
	nodes, _ := syscall.Getenv("SLURM_JOB_NODELIST")
	job, err := strconv.ParseUint(id, 10, 32)
	if err != nil || nodes == "" {
		return errors.New("SLURM_JOB_ID and SLURM_JOB_NODELIST name no job; Slurm sets them when it runs this as PrologSlurmctld")
	}
	fields := `"job":` + strconv.FormatUint(job, 10) + `,"nodes":` + strconv.Quote(nodes) + `,"started":"` + time.Now().UTC().Format(time.RFC3339Nano) + `"`
	answer, err := post(socket, `{"first":true,`+fields+`}`, firstPatience)
	for err == nil && answer[max(0, len(answer)-len(goOn)):] == goOn {
		answer, err = post(socket, `{`+fields+`}`, laterPatience)
	}
	if err != nil {
		return errors.New("no daemon answers on " + socket + ": " + err.Error())
	}
	return nil
}

// post returns the whole reply. In HTTP/1.0 that is never chunked, and ends with the connection.
func post(socket, body string, patience time.Duration) (string, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer syscall.Close(fd) //nolint:errcheck // the reply has been read
	limit := syscall.NsecToTimeval(patience.Nanoseconds())
	for _, option := range []int{syscall.SO_SNDTIMEO, syscall.SO_RCVTIMEO} { // the first also bounds the wait at a full backlog
		if err := syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, option, &limit); err != nil {
			return "", err
		}
	}
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: socket}); err != nil {
		return "", err
	}
	for rest := []byte("POST " + PrologPath + " HTTP/1.0\r\nContent-Length: " + strconv.Itoa(len(body)) + "\r\n\r\n" + body); len(rest) > 0; {
		n, err := syscall.Write(fd, rest)
		if err != nil {
			return "", err
		}
		rest = rest[n:]
	}
	for reply, part := "", make([]byte, 512); ; {
		n, err := syscall.Read(fd, part)
		if n <= 0 {
			return reply, err
		}
		reply += string(part[:n])
	}
}
