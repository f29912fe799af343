package config

import "strings"

// HookPaths returns daemon.state_dir, daemon.socket and slurm.conf as Load
// would, whatever else is wrong with the file, and the default for any that
// cannot be read. A hook runs once and is never retried, so this cannot fail.
func HookPaths(path string) (stateDir, socket, slurmConf string) {
	stateDir, socket = DefaultStateDir, DefaultSocket
	take := func(text string) bool {
		root, err := parseDocument(path, text)
		if err != nil {
			return false
		}
		daemon := root.table("daemon")
		stateDir, socket = daemon.file("state_dir", stateDir), daemon.file("socket", socket)
		slurmConf = root.table("slurm").file("conf", slurmConf)
		return true
	}
	data, err := readFile(path)
	text := decodeText(data)
	if err != nil || take(text) {
		return stateDir, socket, slurmConf
	}
	// The running daemon still watches these paths while the file has a syntax
	// error, so try each likely line alone under its heading.
	heading := ""
	for line := range strings.Lines(text) {
		switch {
		case strings.HasPrefix(strings.TrimSpace(line), "["):
			heading = line
		case strings.Contains(line, "state_dir"), strings.Contains(line, "socket"), strings.Contains(line, "conf"):
			take(heading + line)
		}
	}
	return stateDir, socket, slurmConf
}

// HasNodeset reports whether the file has a table for such a nodeset. Unlike Load, it takes no longer with more nodes.
func HasNodeset(path, name string) bool {
	data, _ := readFile(path) // then it has none
	root, err := parseDocument(path, decodeText(data))
	return err == nil && root.table("nodeset").has(name)
}
