package fleet

// limited is how the spending limits bear on a node.
type limited struct {
	capped, vacates bool
	why             *string
}

// Capped reports whether jobs are kept from the node, because there is no money for its VM.
func (n *Node) Capped() bool { return n.limited.capped }

// Cap says so, or lets them in again.
func (n *Node) Cap(capped bool) {
	if n.limited.capped != capped {
		n.limited.capped = capped
		n.fleet.changes += uint64(len(n.fleet.roster)) // at once
	}
}

// Vacates reports whether the node's VM is to go once it is idle, because a job that waits needs the money.
func (n *Node) Vacates() bool { return n.limited.vacates && n.HasBoot() }

// Vacate says so, or lets it stay.
func (n *Node) Vacate(vacates bool) {
	if vacates && !n.limited.vacates {
		n.Note(SpendingLimit, "making way for a job", "it takes no new job, and its VM goes once it is idle")
		n.Ask(NodeAndJobs)
	}
	n.limited.vacates = vacates
}

// Refusal returns why the VM that the node waits for is not bought, or "".
func (n *Node) Refusal() string { return valueOf(n.limited.why) }

// SetRefusal takes nil for none, and reports whether the node's wait has just begun.
func (n *Node) SetRefusal(why *string) (begun bool) {
	if begun = why != nil && n.limited.why == nil; begun {
		n.Note(SpendingLimit, "no VM is bought for now", *why)
	} else if why == nil && n.limited.why != nil && n.Resuming() {
		n.Review()
	}
	n.limited.why = why
	return begun
}
