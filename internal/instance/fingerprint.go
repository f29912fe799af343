package instance

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Fingerprint is the value of SpecLabel: "v1-TRIGGER-SHAPE-EDITS", three hashes
// in hexadecimal. TRIGGER covers replace_trigger, SHAPE all that shapes the VM,
// and EDITS the part of that which the config says, so that a change can be
// blamed on the config or on the template.
//
// Any change to what is hashed needs a new version.
type Fingerprint string

const fingerprintVersion = "v1"

func fingerprintOf(trigger string, b *gce.Blueprint) Fingerprint {
	return Fingerprint(strings.Join([]string{
		fingerprintVersion,
		digest(10, trigger),
		digest(16, b.Shape()...),
		digest(10, append(b.Overrides(), b.Template.Ref.String())...),
	}, "-"))
}

func digest(length int, lines ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:])[:length]
}
