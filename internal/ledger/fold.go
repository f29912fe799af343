package ledger

import (
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"
)

const (
	// mostJobCharges bounds the file, at some 70 bytes for each.
	mostJobCharges = 4_000_000
	// One commit folds at most this many.
	foldedAtOnce  = 20_000
	tiersWithJobs = 2
)

// tier is a bucket of charges. As they age they are folded into the next, with less detail and the same total.
type tier struct {
	bucket  string
	keptFor int // days
	end     func(period Millis) Millis
	coarsen func(Key) Key // one of the tier before
}

func tiers() []tier {
	endOfDay := func(period Millis) Millis { return DayOf(period, 1) }
	return []tier{
		{"hours", 7, func(period Millis) Millis { return period + Hour }, nil},
		{"days", 100, endOfDay, func(k Key) Key { return Key{DayOf(k.Period, 0), k.Nodeset, k.Use, k.Job} }},
		{"days without jobs", 800, endOfDay, func(k Key) Key { return Key{k.Period, k.Nodeset, k.Use, Job{Submitter: k.Job.Submitter}} }},
		{"months", 0, func(period Millis) Millis { return MonthOf(period, 1) }, func(k Key) Key {
			return Key{Period: MonthOf(k.Period, 0), Nodeset: k.Nodeset, Use: k.Use}
		}},
	}
}

func (l *Ledger) fold(tx *bolt.Tx, now Millis) error {
	all := tiers()
	for i, from := range all[:len(all)-1] {
		b, next := tx.Bucket([]byte(from.bucket)), all[i+1]
		excess := 0
		if i < tiersWithJobs {
			excess = int(b.Sequence()) - int(l.mostJobs/tiersWithJobs)
		}
		var c charge
		var keys [][]byte
		folded, cutoff, cursor := map[Key]Amount{}, DayOf(now, -from.keptFor), b.Cursor()
		for key, value := cursor.First(); key != nil && len(keys) < foldedAtOnce; key, value = cursor.Next() {
			if err := c.decode(from, key, value); err == nil && c.period >= cutoff && len(keys) >= excess {
				break
			} else if err == nil {
				coarse := next.coarsen(c.key())
				folded[coarse] = folded[coarse].Plus(c.Amount)
			}
			keys = append(keys, slices.Clone(key))
		}
		if len(keys) == 0 {
			continue
		}
		for _, key := range keys {
			if err := b.Delete(key); err != nil {
				return err
			}
		}
		if err := errors.Join(b.SetSequence(b.Sequence()-uint64(len(keys))), addCharges(tx.Bucket([]byte(next.bucket)), folded)); err != nil {
			return err
		}
	}
	return nil
}
