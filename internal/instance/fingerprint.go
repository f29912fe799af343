package instance

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Fingerprint is the value of SpecLabel: "v1-TRIGGER-SHAPE-EDITS", three hashes
// in hexadecimal. TRIGGER covers replace_trigger, SHAPE all that shapes the VM,
// and EDITS the part of that which the config says, so that a change can be
// blamed on the config or on the template.
//
// Any change to what is hashed needs a new version.
type Fingerprint string

const (
	fingerprintVersion = "v1"

	triggerDigits = 10
	shapeDigits   = 16
	editsDigits   = 10
)

// Cause says why a VM is stale.
type Cause string

// The causes.
const (
	CauseTrigger  Cause = "trigger"  // replace_trigger changed
	CauseEdit     Cause = "edit"     // the VM's settings have changed
	CauseTemplate Cause = "template" // the template does
)

type hashes struct{ trigger, shape, edits string }

func (h hashes) fingerprint() Fingerprint {
	return Fingerprint(fingerprintVersion + "-" + h.trigger + "-" + h.shape + "-" + h.edits)
}

func (f Fingerprint) hashes() (h hashes, ok bool) {
	parts := strings.Split(string(f), "-")
	if len(parts) != 4 || parts[0] != fingerprintVersion {
		return h, false
	}
	valid := func(hash string, digits int) bool {
		return len(hash) == digits && strings.Trim(hash, "0123456789abcdef") == ""
	}
	h = hashes{parts[1], parts[2], parts[3]}
	return h, valid(h.trigger, triggerDigits) && valid(h.shape, shapeDigits) && valid(h.edits, editsDigits)
}

// Stale reports whether a VM with this fingerprint should be replaced, and why.
// One that is empty, unreadable or of another version says nothing, so it is not.
func (f Fingerprint) Stale(want Fingerprint, when config.ReplaceWhen) (Cause, bool) {
	if f == want || when == config.WhenNever {
		return "", false
	}
	have, readable := f.hashes()
	wanted, known := want.hashes()
	switch {
	case !readable || !known:
		return "", false
	case have.trigger != wanted.trigger:
		return CauseTrigger, true
	case when != config.WhenChanged || have.shape == wanted.shape:
		return "", false
	case have.edits != wanted.edits:
		return CauseEdit, true
	}
	return CauseTemplate, true
}

// at returns the fingerprint of the VM that has a static address.
func (f Fingerprint) at(addr netip.Addr) Fingerprint {
	h, _ := f.hashes()
	return hashes{h.trigger, digest(shapeDigits, h.shape, addr.String()), digest(editsDigits, h.edits, addr.String())}.fingerprint()
}

func fingerprintOf(trigger string, b *gce.Blueprint, placement *config.Placement) Fingerprint {
	shape, edits := b.Shape(), append(b.Overrides(), b.Template.Ref.String())
	if placement != nil {
		line := "placement=" + placement.String() + " per " + string(placement.Scope)
		shape, edits = append(shape, line), append(edits, line)
	}
	return hashes{
		digest(triggerDigits, trigger),
		digest(shapeDigits, shape...),
		digest(editsDigits, edits...),
	}.fingerprint()
}

func digest(length int, lines ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:])[:length]
}
