// Package ledger keeps what VMs have cost in ledger.db, a bbolt file of its own, so that a
// damaged state.db does not take it along.
//
// Format 1: the bucket "meta" holds "version" in decimal and "head" in JSON. "orders" and "goods"
// map an id to a record in JSON. "lives" maps a VM's big-endian id to a Life, as lives.go spells that, and "ended"
// does so with its name, a NUL and its big-endian time of creation. The other buckets hold charges, as charges.go spells them.
package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
)

const (
	formatVersion = 1
	fileName      = "ledger.db"

	headKey      = "head"
	livesBucket  = "lives"
	ordersBucket = "orders"
	endedBucket  = "ended"
	goodsBucket  = "goods"

	// EndedPerName is how many of a node's past VMs are kept. What the others cost stays in the charges.
	EndedPerName = 10
)

// Ledger is safe for concurrent use.
type Ledger struct {
	dir      string
	file     *boltfile.File
	mostJobs uint64
}

// New is for a directory that the caller has locked. The file is opened by Load, since checking a large one takes a while.
func New(dir string) *Ledger {
	format := boltfile.Format{Version: formatVersion, Buckets: []string{livesBucket, ordersBucket, endedBucket, goodsBucket}, Verify: func(tx *bolt.Tx) error {
		_, err := load(tx)
		return err
	}}
	for _, t := range tiers() {
		format.Buckets = append(format.Buckets, t.bucket)
	}
	return &Ledger{dir: dir, mostJobs: mostJobCharges, file: boltfile.New(filepath.Join(dir, fileName), format, func() error { return os.MkdirAll(dir, 0o750) })}
}

// Open is for reading without Load.
func (l *Ledger) Open() error { return l.file.Open() }

// Close may be followed by another Load.
func (l *Ledger) Close() { l.file.Close() }

// Load returns an empty State with any error. With a *boltfile.LostError, that is what the ledger now holds.
func (l *Ledger) Load(now Millis) (State, error) {
	state, err := State{}, l.file.Update(nil)
	if err == nil {
		err = l.file.View(func(tx *bolt.Tx) (err error) {
			state, err = load(tx)
			state.Days = map[Day]Spend{}
			return cmp.Or(err, eachCharge(tx, DayOf(now, -RecentDays), forEver, func(c *charge) {
				day := Day{c.day, string(c.nodeset)}
				state.Days[day] = state.Days[day].Plus(c.use, c.Cost)
			}))
		})
	}
	if err != nil {
		return State{}, err
	}
	return state, nil
}

func load(tx *bolt.Tx) (State, error) {
	head, headErr := headOf(tx)
	lives, livesErr := newShelf(tx).all()
	state := State{Head: head, Lives: lives, Orders: map[string]*Order{}}
	err := errors.Join(headErr, livesErr, boltfile.GetAll(tx, ordersBucket, state.Orders))
	for _, order := range state.Orders {
		if order.Kind == nil {
			err = errors.New("an order's record is not whole")
		}
	}
	return state, err
}

func headOf(tx *bolt.Tx) (head Head, err error) {
	if value := tx.Bucket([]byte(boltfile.MetaBucket)).Get([]byte(headKey)); value != nil {
		err = json.Unmarshal(value, &head)
	}
	return head, err
}

// Commit writes a batch in one synced transaction, unless it has been. So a batch whose
// outcome is not known can be sent again, and nothing is counted twice.
func (l *Ledger) Commit(b *Batch) error {
	return l.file.Update(func(tx *bolt.Tx) error {
		if head, err := headOf(tx); err != nil || head.Sequence >= b.Head.Sequence {
			return err
		}
		lives := newShelf(tx)
		return errors.Join(
			boltfile.Put(tx.Bucket([]byte(boltfile.MetaBucket)), []byte(headKey), &b.Head),
			lives.update(b.Lives),
			boltfile.PutAll(tx, ordersBucket, b.Orders),
			lives.addEnded(b.Ended),
			addCharges(tx.Bucket([]byte(tiers()[0].bucket)), b.Charges),
			l.fold(tx, b.Head.Through),
		)
	})
}

func withPrefix(b *bolt.Bucket, prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		c := b.Cursor()
		key, value := c.Seek(prefix)
		for key != nil && bytes.HasPrefix(key, prefix) && yield(key, value) {
			key, value = c.Next()
		}
	}
}
