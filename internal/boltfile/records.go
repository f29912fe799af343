package boltfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// GetAll reads a bucket of records in JSON.
func GetAll[T any](tx *bolt.Tx, bucket string, into map[string]*T) error {
	return tx.Bucket([]byte(bucket)).ForEach(func(key, value []byte) error {
		record := new(T)
		if err := json.Unmarshal(value, record); err != nil {
			return fmt.Errorf("a record in %s is unreadable: %w", bucket, err)
		}
		into[string(key)] = record
		return nil
	})
}

// Fill is how full pages are packed. Records come in sorted batches, and bbolt's half-full pages would double the memory that a file maps.
const Fill = 0.9

// PutAll writes records to one, and deletes those that are nil.
func PutAll[T any](tx *bolt.Tx, bucket string, records map[string]*T) error {
	b := tx.Bucket([]byte(bucket))
	b.FillPercent = Fill
	// bbolt splits pages only at commit, so unsorted inserts are quadratic.
	for _, key := range slices.Sorted(maps.Keys(records)) {
		var err error
		if record := records[key]; record == nil {
			err = b.Delete([]byte(key))
		} else {
			err = Put(b, []byte(key), record)
		}
		if err != nil {
			return fmt.Errorf("%s %.100q: %w", bucket, key, err)
		}
	}
	return nil
}

// Put writes one record.
func Put[T any](b *bolt.Bucket, key []byte, record *T) error {
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return b.Put(key, value)
}
