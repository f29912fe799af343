// Package privacy keeps from ordinary users what Slurm's PrivateData keeps from them.
package privacy

import "strings"

// Policy is what ordinary users may not see.
type Policy struct {
	Jobs         bool // of others
	Nodes        bool // their state
	Events       bool // what has happened to nodes
	Reservations bool // Slurm's
	Usage        bool // what others have spent
}

func closed() Policy {
	return Policy{Jobs: true, Nodes: true, Events: true, Reservations: true, Usage: true}
}

// PolicyOf reads the values of PrivateData. One that a later Slurm has added could mean anything.
func PolicyOf(values []string) (p Policy) {
	for _, value := range values {
		// slurm.conf takes the singular too.
		switch strings.TrimSuffix(strings.ToLower(strings.TrimSpace(value)), "s") {
		case "job":
			p.Jobs = true
		case "node":
			p.Nodes = true
		case "event":
			p.Events = true
		case "reservation":
			p.Reservations = true
		case "", "none", "cloud": // these hide nothing
		case "account", "usage", "user":
			p.Usage = true
		case "partition": // we show only their names, and only with the jobs that have run in them
		default:
			return closed()
		}
	}
	return p
}

func (p Policy) or(other Policy) Policy {
	return Policy{p.Jobs || other.Jobs, p.Nodes || other.Nodes, p.Events || other.Events, p.Reservations || other.Reservations, p.Usage || other.Usage}
}

// words names what is hidden, as PrivateData does.
func (p Policy) words() (words []string) {
	for i, hidden := range []bool{p.Jobs, p.Nodes, p.Events, p.Reservations, p.Usage} {
		if hidden {
			words = append(words, []string{"jobs", "nodes", "events", "reservations", "usage"}[i])
		}
	}
	return words
}
