// Package version says which release this binary is.
package version

import "runtime/debug"

// stamped is set by the linker.
var stamped string

// String returns the release, or "devel" for a build that does not know.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// UserAgent is how the program names itself to Google.
func UserAgent() string { return "slurm-gcpd/" + String() }
