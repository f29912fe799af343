package slurm

import (
	"context"
	"fmt"
	"strings"
)

// Version is a Slurm release, such as 24.11.5.
type Version struct {
	Major, Minor, Patch int
}

// ParseVersion reads "24.11", "24.11.5" or "slurm-wlm 24.11.5-0rc1".
func ParseVersion(text string) (Version, error) {
	for word := range strings.FieldsSeq(text) {
		var v Version
		if n, _ := fmt.Sscanf(word, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch); n >= 2 && v.Major > 0 && v.Minor >= 0 && v.Patch >= 0 {
			return v, nil
		}
	}
	return Version{}, fmt.Errorf("%q is no Slurm version, such as 24.11", excerpt([]byte(text)))
}

// AtLeast reports whether v is that release or a later one.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

// HasInstanceType reports whether nodes have an InstanceType.
func (v Version) HasInstanceType() bool { return v.AtLeast(23, 11) }

// HasLiveTopology reports whether Slurm reads topology.yaml, and lets scontrol move a node in it.
func (v Version) HasLiveTopology() bool { return v.AtLeast(25, 5) }

func (v Version) String() string { return fmt.Sprintf("%d.%02d.%d", v.Major, v.Minor, v.Patch) }

// Version returns the release of the installed commands. It needs no controller and no slurm.conf.
func (c *Client) Version(ctx context.Context) (Version, error) {
	var text string
	if err := c.read(ctx, func(line []byte) { text += string(line) + " " }, "scontrol", "--version"); err != nil {
		return Version{}, fmt.Errorf("reading Slurm's version: %w", err)
	}
	return ParseVersion(text)
}
