package store

import (
	"encoding/json"
	"fmt"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// estateKey holds the Estate in the bucket "meta". Another version would get a key of its own.
const estateKey = "estate-1"

// Estate says whose the records are, and where that cluster may have something in the cloud.
type Estate struct {
	Identity gce.Identity   `json:"identity,omitempty"` // empty until Slurm has answered
	Earlier  []gce.Identity `json:"earlier,omitempty"`  // from before a move, or of the cluster that they were copied from
	Places   []Holding      `json:"places,omitempty"`
	// Named is what is ours, though it lacks the Identity.
	Named []string `json:"named,omitempty"`
}

// Kind is a kind of thing that a cluster has in the cloud.
type Kind string

// The kinds.
const (
	VMs       Kind = "vms"
	Policies  Kind = "policies"
	Addresses Kind = "addresses"
	MIGs      Kind = "instance_groups"
)

// Place is where to look for one kind of thing, and under which name of the cluster.
type Place struct {
	Kind    Kind   `json:"kind"`
	Cluster string `json:"cluster"`
	Project string `json:"project"`
	Region  string `json:"region"`
}

// Holding is a place, and whether something was there at the last look.
type Holding struct {
	Place
	Occupied bool `json:"occupied,omitempty"`
}

func getEstate(tx *bolt.Tx) (*Estate, error) {
	value := tx.Bucket([]byte(boltfile.MetaBucket)).Get([]byte(estateKey))
	if value == nil {
		return nil, nil
	}
	estate := new(Estate)
	if err := json.Unmarshal(value, estate); err != nil {
		return nil, fmt.Errorf("the record %s is unreadable: %w", estateKey, err)
	}
	return estate, nil
}

func putEstate(tx *bolt.Tx, estate *Estate) error {
	if estate == nil {
		return nil
	}
	return boltfile.Put(tx.Bucket([]byte(boltfile.MetaBucket)), []byte(estateKey), estate)
}
