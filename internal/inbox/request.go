// Package inbox is the directory through which hooks hand Slurm's requests to
// the daemon. Slurm never repeats a request, so it is on disk before the hook
// exits.
//
// Format 1: one file a request, named so that the names sort by time. Its first
// line is a JSON object with "version", "kind", "at" and "nodes"; the rest is
// Slurm's resume file, untouched. Names that begin with a dot are unfinished.
package inbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const formatVersion = 1

// Limits.
const (
	MaxDepth      = 10000
	MaxNodeList   = 1 << 20
	MaxResumeFile = 32 << 20
	maxFile       = MaxResumeFile + 8*MaxNodeList
)

// Kind says which hook was called.
type Kind string

// The hooks.
const (
	Resume     Kind = "resume"
	Suspend    Kind = "suspend"
	ResumeFail Kind = "resume-fail"
)

// Request is one call of a hook.
type Request struct {
	Kind       Kind      `json:"kind"`
	At         time.Time `json:"at"`    // when the hook started
	Nodes      string    `json:"nodes"` // a hostlist
	ResumeFile []byte    `json:"-"`
}

type header struct {
	Version int `json:"version"`
	Request
}

// Encode returns the request in the stored format.
func (r Request) Encode() ([]byte, error) {
	if len(r.Nodes) > MaxNodeList || len(r.ResumeFile) > MaxResumeFile {
		return nil, fmt.Errorf("a request holds at most %d bytes of node list and %d of resume file", MaxNodeList, MaxResumeFile)
	}
	line, err := json.Marshal(header{formatVersion, r})
	if err != nil {
		return nil, err
	}
	return append(append(line, '\n'), r.ResumeFile...), nil
}

// Decode reads a request in the stored format.
func Decode(data []byte) (Request, error) {
	line, rest, whole := bytes.Cut(data, []byte{'\n'})
	var h header
	if !whole || json.Unmarshal(line, &h) != nil {
		return Request{}, errors.New("its first line is not a request")
	}
	if h.Version != formatVersion {
		return Request{}, fmt.Errorf("it has format %d, and this release reads format %d", h.Version, formatVersion)
	}
	if h.Kind != Resume && h.Kind != Suspend && h.Kind != ResumeFail {
		return Request{}, fmt.Errorf("%.40q is not a hook", h.Kind)
	}
	h.ResumeFile = rest
	return h.Request, nil
}
