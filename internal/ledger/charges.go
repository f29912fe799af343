package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A charge's key is its period in seconds, its job and its user id, each in four big-endian
// bytes, and its use in one. Then come its job's ref, nodeset, user, account and partition, each after its
// length as a varint. Its value is the five fields of an Amount as varints.
const (
	jobPrefix = 8
	fixedKey  = 13

	forEver = Millis(math.MaxUint32) * Second
)

var errUnreadable = errors.New("a charge in the ledger is unreadable")

// charge is a record in place. Its texts are valid only in its transaction.
type charge struct {
	Amount
	period, end, day                       Millis
	job                                    slurm.JobID
	uid                                    uint32
	use                                    Use
	ref, nodeset, user, account, partition []byte
}

func (k Key) encode() []byte {
	key := binary.BigEndian.AppendUint32(make([]byte, 0, 64), uint32(k.Period/Second))
	key = binary.BigEndian.AppendUint32(key, uint32(k.Job.ID))
	key = append(binary.BigEndian.AppendUint32(key, k.Job.UID), byte(k.Use))
	for _, text := range []string{string(k.Job.Ref), k.Nodeset, k.Job.User, k.Job.Account, k.Job.Partition} {
		key = append(binary.AppendUvarint(key, uint64(len(text))), text...)
	}
	return key
}

func (a Amount) encode() (value []byte) {
	value = make([]byte, 0, 24)
	for _, field := range []int64{int64(a.Cost), int64(a.Less), int64(a.More), int64(a.Time), int64(a.Unpriced)} {
		value = binary.AppendVarint(value, field)
	}
	return value
}

func decodeAmount(value []byte) (Amount, error) {
	var fields [5]int64
	for i := range fields {
		size := 0
		if fields[i], size = binary.Varint(value); size <= 0 {
			return Amount{}, errUnreadable
		}
		value = value[size:]
	}
	return Amount{price.Money(fields[0]), price.Money(fields[1]), price.Money(fields[2]), Millis(fields[3]), Millis(fields[4])}, nil
}

func (c *charge) decode(t tier, key, value []byte) (err error) {
	if len(key) < fixedKey {
		return errUnreadable
	}
	if period := Millis(binary.BigEndian.Uint32(key)) * Second; period != c.period || c.end == 0 {
		c.period, c.end, c.day = period, t.end(period), DayOf(period, 0)
	}
	c.job, c.uid, c.use = slurm.JobID(binary.BigEndian.Uint32(key[4:])), binary.BigEndian.Uint32(key[8:]), min(Use(key[12]), Unseen)
	key = key[fixedKey:]
	for _, text := range [...]*[]byte{&c.ref, &c.nodeset, &c.user, &c.account, &c.partition} {
		length, size := binary.Uvarint(key)
		if size <= 0 || length > uint64(len(key)-size) {
			return errUnreadable
		}
		*text, key = key[size:size+int(length)], key[size+int(length):]
	}
	c.Amount, err = decodeAmount(value)
	return err
}

func (c *charge) key() Key {
	return Key{c.period, string(c.nodeset), c.use, Job{c.job, slurm.JobRef(c.ref), slurm.Submitter{User: string(c.user), Account: string(c.account), Partition: string(c.partition), UID: c.uid}}}
}

// addCharges counts a bucket's records in its sequence.
func addCharges(b *bolt.Bucket, charges map[Key]Amount) error {
	type record struct {
		key []byte
		Amount
	}
	records, count := make([]record, 0, len(charges)), b.Sequence()
	for key, amount := range charges {
		records = append(records, record{key.encode(), amount})
	}
	slices.SortFunc(records, func(a, b record) int { return bytes.Compare(a.key, b.key) })
	b.FillPercent = boltfile.Fill
	for _, r := range records {
		if value := b.Get(r.key); value == nil {
			count++
		} else if before, err := decodeAmount(value); err == nil { // or else this record begins anew
			r.Amount = r.Plus(before)
		}
		if err := b.Put(r.key, r.encode()); err != nil {
			return err
		}
	}
	return b.SetSequence(count)
}

func periodKey(period Millis) []byte {
	return binary.BigEndian.AppendUint32(nil, uint32(min(max(0, period), forEver)/Second))
}

// eachCharge visits those whose period overlaps a span of time.
func eachCharge(tx *bolt.Tx, since, until Millis, visit func(*charge)) error {
	for _, t := range tiers() {
		var c charge
		cursor := tx.Bucket([]byte(t.bucket)).Cursor()
		for key, value := cursor.Seek(periodKey(MonthOf(max(1, since), 0))); key != nil; key, value = cursor.Next() {
			if err := c.decode(t, key, value); err != nil {
				return err
			} else if c.period >= until {
				break
			} else if c.end > since {
				visit(&c)
			}
		}
	}
	return nil
}

// eachChargeOf visits a job's, by one search in each period.
func eachChargeOf(tx *bolt.Tx, job slurm.JobID, visit func(*charge)) error {
	for _, t := range tiers()[:tiersWithJobs] {
		var c charge
		b := tx.Bucket([]byte(t.bucket))
		cursor := b.Cursor()
		for first, _ := cursor.First(); len(first) >= jobPrefix; {
			for key, value := range withPrefix(b, binary.BigEndian.AppendUint32(slices.Clone(first[:4]), uint32(job))) {
				if err := c.decode(t, key, value); err != nil {
					return err
				}
				visit(&c)
			}
			first, _ = cursor.Seek(append(slices.Clone(first[:4]), bytes.Repeat([]byte{0xff}, fixedKey)...))
		}
	}
	return nil
}
