package ownership

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Only an empty record is dropped.
func TestDisownLeavesNothingOfAMarkedVM(t *testing.T) {
	n := &store.Node{Boot: &store.Boot{}, Replace: 7, ReplaceAt: 1767323045}
	Disown(store.State{Nodes: map[string]*store.Node{"c-n-0": n}})
	if *n != (store.Node{}) {
		t.Errorf("left: %+v", *n)
	}
}
