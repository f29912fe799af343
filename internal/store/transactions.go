package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
)

// History is bounded in number and, since an event can name many nodes, in size.
const (
	MaxEvents     = 10000
	maxEventBytes = 16 << 10
)

const eventBatch = 256

// Load returns all records.
func (s *Store) Load() (State, error) {
	state := NewState()
	err := s.file.View(func(tx *bolt.Tx) (err error) {
		state, err = load(tx)
		return err
	})
	return state, err
}

// Events visits the history, newest first, until visit returns false. It reads
// in batches, so that a slow visitor does not hold up Commit.
func (s *Store) Events(visit func(Event) bool) error {
	for before := uint64(math.MaxUint64); ; {
		var batch [][]byte
		err := s.file.View(func(tx *bolt.Tx) error {
			events := tx.Bucket([]byte(eventsBucket))
			for before = min(before, events.Sequence()+1); len(batch) < eventBatch; before-- {
				value := events.Get(eventKey(before - 1))
				if value == nil {
					break
				}
				batch = append(batch, slices.Clone(value))
			}
			return nil
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, value := range batch {
			if event, err := decodeEvent(value); err != nil || !visit(event) {
				return err
			}
		}
	}
}

// Commit writes changes and events in one synced transaction. After a
// *boltfile.LostError nothing was written, and the caller must commit all it knows.
func (s *Store) Commit(changes State, events []Event) error {
	if len(changes.Nodes)+len(changes.Attempts)+len(changes.Health)+len(events) == 0 && changes.Estate == nil {
		return s.file.Update(nil)
	}
	return s.file.Update(func(tx *bolt.Tx) error {
		return errors.Join(
			boltfile.PutAll(tx, nodesBucket, changes.Nodes),
			boltfile.PutAll(tx, attemptsBucket, changes.Attempts),
			boltfile.PutAll(tx, healthBucket, changes.Health),
			putEstate(tx, changes.Estate),
			appendEvents(tx, events),
		)
	})
}

func load(tx *bolt.Tx) (State, error) {
	state, err := NewState(), error(nil)
	state.Estate, err = getEstate(tx)
	return state, errors.Join(
		err,
		boltfile.GetAll(tx, nodesBucket, state.Nodes),
		boltfile.GetAll(tx, attemptsBucket, state.Attempts),
		boltfile.GetAll(tx, healthBucket, state.Health),
	)
}

func appendEvents(tx *bolt.Tx, events []Event) error {
	b := tx.Bucket([]byte(eventsBucket))
	for _, event := range events {
		n, err := b.NextSequence()
		if err != nil {
			return err
		}
		if len(event.Nodes) > maxEventBytes {
			event.Nodes, event.JobNodes = "", nil
		}
		event.Message = event.Message[:min(len(event.Message), maxEventBytes)]
		event.Console = event.Console[max(0, len(event.Console)-maxEventBytes):]
		event.Jobs = event.Jobs[:min(len(event.Jobs), maxEventBytes/8)]
		if err := boltfile.Put(b, eventKey(n), &event); err != nil {
			return err
		}
		if n > MaxEvents {
			if err := b.Delete(eventKey(n - MaxEvents)); err != nil {
				return err
			}
		}
	}
	return nil
}

func eventKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func decodeEvent(value []byte) (event Event, err error) {
	if err := json.Unmarshal(value, &event); err != nil {
		return event, fmt.Errorf("an event is unreadable: %w", err)
	}
	return event, nil
}
