package ledger

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/fnv"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

var errBrokenLife = errors.New("a VM's record is not whole")

// coder reads or writes a record. A number is a varint, and a text or a list follows its length.
type coder struct {
	data            []byte
	reading, broken bool
}

func number[T ~int64 | ~uint64 | ~int32 | ~uint8](c *coder, values ...*T) {
	for _, value := range values {
		if !c.reading {
			c.data = binary.AppendVarint(c.data, int64(*value))
			continue
		}
		read, size := binary.Varint(c.data)
		*value, c.data, c.broken = T(read), c.data[max(0, size):], c.broken || size <= 0
	}
}

func flags(c *coder, values ...*bool) {
	for _, value := range values {
		var set uint8
		if *value {
			set = 1
		}
		if number(c, &set); c.reading {
			*value = set != 0
		}
	}
}

// length returns that of a list. Each item takes a byte at least.
func (c *coder) length(have int) int {
	length := int64(have)
	if number(c, &length); c.reading && (length < 0 || length > int64(len(c.data))) {
		c.broken, length = true, 0
	}
	return int(length)
}

func texts[T ~string](c *coder, values ...*T) {
	for _, value := range values {
		if length := c.length(len(*value)); c.reading {
			*value, c.data = T(c.data[:length]), c.data[length:]
		} else {
			c.data = append(c.data, *value...)
		}
	}
}

func list[T any](c *coder, items *[]T, each func(*T)) {
	if length := c.length(len(*items)); c.reading && length > 0 {
		*items = make([]T, length)
	}
	for i := range *items {
		each(&(*items)[i])
	}
}

// code spells a life. What was bought is in the bucket "goods", under an id. A burst
// writes each VM's several times, and JSON would set the daemon's peak of memory.
func (l *Life) code(c *coder, goods *uint64, rate *price.Rate) {
	number(c, &l.VM.ID, goods)
	texts(c, &l.VM.Project, &l.VM.Zone, &l.VM.Name, &l.Nodeset)
	number(c, &l.BootGB)
	number(c, &l.Lead, &l.Created, &l.Started, &l.Stopped, &l.Up, &l.Charged, &l.Spent.Time, &l.Spent.Unpriced)
	number(c, &l.Spent.Cost, &l.Spent.Less, &l.Spent.More, &rate.Running, &rate.Suspended, &rate.Stopped)
	number(c, &l.Level)
	number(c, &l.Use)
	flags(c, &l.Listed, &l.Follows, &rate.Known, &rate.Whole)
	list(c, &l.Spans, func(s *Span) {
		number(c, &s.Until, &s.Extra[0], &s.Extra[1], &s.Extra[2])
		number(c, &s.Low, &s.Level, &s.High)
	})
	list(c, &l.Jobs, func(job *slurm.JobRef) { texts(c, job) })
}

// shelf keeps lives in one transaction, in which those of a kind share it.
type shelf struct {
	tx      *bolt.Tx
	ids     map[*Kind]uint64
	kinds   map[pricedGoods]*Kind
	scratch coder
}

type pricedGoods struct {
	id   uint64
	rate price.Rate
}

func newShelf(tx *bolt.Tx) *shelf {
	return &shelf{tx: tx, ids: map[*Kind]uint64{}, kinds: map[pricedGoods]*Kind{}}
}

func idKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func (s *shelf) put(b *bolt.Bucket, key []byte, l *Life) error {
	id, known := s.ids[l.Kind]
	if !known {
		text, err := json.Marshal(Kind{Goods: l.Kind.Goods, Reservation: l.Kind.Reservation})
		hash := fnv.New64a()
		_, _ = hash.Write(text) // it never fails
		id, s.ids[l.Kind] = hash.Sum64(), hash.Sum64()
		if err = cmp.Or(err, s.tx.Bucket([]byte(goodsBucket)).Put(idKey(id), text)); err != nil {
			return err
		}
	}
	s.scratch.data = s.scratch.data[:0]
	l.code(&s.scratch, &id, &l.Kind.Rate)
	return b.Put(key, slices.Clone(s.scratch.data))
}

func (s *shelf) read(value []byte) (*Life, error) {
	var of pricedGoods
	l, c := new(Life), &coder{data: value, reading: true}
	if l.code(c, &of.id, &of.rate); c.broken || l.Level > Running {
		return nil, errBrokenLife
	}
	if s.kinds[of] == nil {
		kind := new(Kind)
		if json.Unmarshal(s.tx.Bucket([]byte(goodsBucket)).Get(idKey(of.id)), kind) != nil {
			return nil, errBrokenLife
		}
		kind.Rate, s.kinds[of] = of.rate, kind
	}
	l.Kind = s.kinds[of]
	return l, nil
}

func (s *shelf) all() (lives []*Life, err error) {
	err = s.tx.Bucket([]byte(livesBucket)).ForEach(func(_, value []byte) error {
		life, err := s.read(value)
		lives = append(lives, life)
		return err
	})
	return lives, err
}

// update goes by the order of the keys: bbolt splits pages only at commit, so any other is quadratic.
func (s *shelf) update(lives map[uint64]*Life) error {
	b := s.tx.Bucket([]byte(livesBucket))
	b.FillPercent = boltfile.Fill
	for _, id := range slices.Sorted(maps.Keys(lives)) {
		var err error
		if lives[id] == nil {
			err = b.Delete(idKey(id))
		} else {
			err = s.put(b, idKey(id), lives[id])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *shelf) addEnded(lives []*Life) error {
	b := s.tx.Bucket([]byte(endedBucket))
	b.FillPercent = boltfile.Fill
	for _, life := range slices.SortedFunc(slices.Values(lives), func(a, b *Life) int { return cmp.Compare(a.VM.Name, b.VM.Name) }) {
		prefix := []byte(life.VM.Name + "\x00")
		if err := s.put(b, binary.BigEndian.AppendUint64(slices.Clip(prefix), uint64(life.Created)), life); err != nil {
			return err
		}
		var keys [][]byte
		for key := range withPrefix(b, prefix) {
			keys = append(keys, key)
		}
		for _, key := range keys[:max(0, len(keys)-EndedPerName)] {
			if err := b.Delete(key); err != nil {
				return err
			}
		}
	}
	return nil
}

// Ended returns the last VMs of a name, the oldest first.
func (l *Ledger) Ended(name string) (lives []Life, err error) {
	err = l.file.View(func(tx *bolt.Tx) error {
		s := newShelf(tx)
		for _, value := range withPrefix(tx.Bucket([]byte(endedBucket)), []byte(name+"\x00")) {
			life, err := s.read(value)
			if err != nil {
				return err
			}
			lives = append(lives, *life)
		}
		return nil
	})
	return lives, err
}
