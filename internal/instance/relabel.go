package instance

import (
	"crypto/sha256"
	"encoding/base32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Relabel returns the changes, for gce.Relabel, that give a VM the labels of
// the spec's VM at an index; nil if there are none or the VM is not ours. It
// stamps a missing fingerprint and never overwrites one, and removes only
// labels that we once set. byHand says that someone has changed one of ours.
func (s *Spec) Relabel(vm VM, index int) (changes map[string]string, byHand bool) {
	if (!vm.Ours && vm.Group == "") || vm.Labels == (Labels{}) || (vm.Labels == s.interned && vm.Fingerprint != "") {
		return nil, false
	}
	have := vm.Labels.Map()
	changes = map[string]string{}
	for key, want := range s.interned.All() {
		if value, ok := have[key]; !ok || value != want {
			if changes[key] = want; want == "" {
				changes[key] = gce.BlankLabel
			}
		}
	}
	if vm.Fingerprint == "" {
		changes[SpecLabel] = string(s.FingerprintOf(index))
	}
	if len(changes) == 0 {
		return nil, false
	}
	_, last := gce.Unstamp(have[ManagedLabel])
	onceSet, byHand := receipt(last).read(have)
	for _, key := range onceSet {
		if _, wanted := s.Labels[key]; !wanted {
			changes[key] = ""
		}
	}
	return changes, byHand
}

// receipt follows the identity's stamp in ManagedLabel, and says what we last set: a digest of
// those labels, a digit for the width of a key's hash, and a hash of each key
// but the marks. The more keys there are, the shorter their hashes must be.
type receipt string

const (
	receiptDigest = 7
	receiptRoom   = 63 - gce.StampLength - receiptDigest - 1
	widestHash    = 6
	// A shorter hash could well match a stranger's key, so the digest must confirm it.
	trustedHash = 4
)

func receiptFor(labels map[string]string) receipt {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(labels)), isMark)
	width := min(widestHash, receiptRoom/max(len(keys), 1))
	text := shortHash(encode(labels), receiptDigest) + strconv.Itoa(width)
	for _, key := range keys {
		text += shortHash(key, width)
	}
	return receipt(text)
}

// read returns which of a VM's labels we set, and whether they have been changed since.
func (r receipt) read(have map[string]string) (keys []string, changed bool) {
	if len(r) <= receiptDigest {
		return nil, false
	}
	width, err := strconv.Atoi(string(r[receiptDigest]))
	if err != nil {
		return nil, false
	}
	hashes := map[string]bool{"": width == 0}
	for hash := range slices.Chunk([]byte(r[receiptDigest+1:]), max(width, 1)) {
		hashes[string(hash)] = true
	}
	ours := maps.Clone(have)
	maps.DeleteFunc(ours, func(key, _ string) bool {
		return !isMark(key) && (strings.HasPrefix(key, ownPrefix) || config.IsJobLabel(key) || !hashes[shortHash(key, width)])
	})
	changed = shortHash(encode(ours), receiptDigest) != string(r[:receiptDigest])
	if changed && width < trustedHash {
		return nil, true
	}
	return slices.Collect(maps.Keys(ours)), changed
}

func isMark(key string) bool {
	return key == ClusterLabel || key == RoleLabel || key == NodesetLabel || key == GroupLabel
}

func shortHash(text string, width int) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:width])
}

// Restamped returns the VM's ManagedLabel with another identity.
func (vm VM) Restamped(id gce.Identity) string {
	last := vm.Labels.Map()[ManagedLabel]
	if _, rest := gce.Unstamp(last); len(rest) > maxLabelValue-gce.StampLength {
		last = "" // the first release's receipt leaves no room, and the next sync writes another
	}
	return id.Stamp(last)
}
