package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"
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
	err := s.view(func(tx *bolt.Tx) (err error) {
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
		err := s.view(func(tx *bolt.Tx) error {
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

func (s *Store) view(read func(*bolt.Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return nil
	}
	err := guarded(func() error { return s.db.View(read) })
	if errors.Is(err, errDamaged) {
		return errors.Join(err, s.setAside(err)) // the next Commit begins afresh
	}
	return err
}

// Commit writes changes and events in one synced transaction. After a
// *LostError nothing was written, and the caller must commit all it knows.
func (s *Store) Commit(changes State, events []Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ensureOpen(); err != nil {
		return err
	}
	if len(changes.Nodes)+len(changes.Attempts)+len(changes.Health)+len(events) == 0 && changes.Estate == nil {
		return nil
	}
	err := guarded(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			return errors.Join(
				putAll(tx, nodesBucket, changes.Nodes),
				putAll(tx, attemptsBucket, changes.Attempts),
				putAll(tx, healthBucket, changes.Health),
				putEstate(tx, changes.Estate),
				appendEvents(tx, events),
			)
		})
	})
	if errors.Is(err, errDamaged) {
		if err := s.setAside(err); err != nil {
			return err
		}
		return s.ensureOpen()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", s.path(), err)
	}
	return nil
}

func load(tx *bolt.Tx) (State, error) {
	state, err := NewState(), error(nil)
	state.Estate, err = getEstate(tx)
	return state, errors.Join(
		err,
		getAll(tx, nodesBucket, state.Nodes),
		getAll(tx, attemptsBucket, state.Attempts),
		getAll(tx, healthBucket, state.Health),
	)
}

func getAll[T any](tx *bolt.Tx, bucket string, into map[string]*T) error {
	return tx.Bucket([]byte(bucket)).ForEach(func(key, value []byte) error {
		record := new(T)
		if err := json.Unmarshal(value, record); err != nil {
			return fmt.Errorf("a record in %s is unreadable: %w", bucket, err)
		}
		into[string(key)] = record
		return nil
	})
}

func putAll[T any](tx *bolt.Tx, bucket string, records map[string]*T) error {
	b := tx.Bucket([]byte(bucket))
	// bbolt splits pages only at commit, so unsorted inserts are quadratic.
	for _, key := range slices.Sorted(maps.Keys(records)) {
		var err error
		if record := records[key]; record == nil {
			err = b.Delete([]byte(key))
		} else {
			err = putJSON(b, []byte(key), record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func putJSON[T any](b *bolt.Bucket, key []byte, record *T) error {
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return b.Put(key, value)
}

func appendEvents(tx *bolt.Tx, events []Event) error {
	b := tx.Bucket([]byte(eventsBucket))
	for _, event := range events {
		n, err := b.NextSequence()
		if err != nil {
			return err
		}
		if len(event.Nodes) > maxEventBytes {
			event.Nodes = ""
		}
		event.Message = event.Message[:min(len(event.Message), maxEventBytes)]
		event.Console = event.Console[max(0, len(event.Console)-maxEventBytes):]
		event.Jobs = event.Jobs[:min(len(event.Jobs), maxEventBytes/8)]
		if err := putJSON(b, eventKey(n), &event); err != nil {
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
