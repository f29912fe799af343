package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"math"
	"os"
)

// The layout of a bbolt file, version 2.
const (
	headerSize  = 16 // of a page: id, flags, count, overflow
	elementSize = 16
	bucketSize  = 16 // root page, sequence
	metaSize    = 64

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketEntry  = 0x01
)

// pageCheck walks a file's pages. bbolt trusts the sizes and links in them, its
// own check included, so one flipped bit can make it loop or allocate until the
// process is killed. No recover helps with that.
type pageCheck struct {
	file     *os.File
	pageSize uint64
	seen     []bool // by page id
}

// CheckPages refuses a file unless each page in use lies within it, holds its
// elements, and is reached only once.
func CheckPages(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // opened for reading only
	info, err := file.Stat()
	if err != nil {
		return err
	}
	meta := latestMeta(file)
	if meta == nil {
		return nil // bbolt fills an empty file, and refuses any other
	}
	pageSize, root, freelist, pages := word(meta[8:]), long(meta[16:]), long(meta[32:]), long(meta[40:])
	if pageSize < headerSize+metaSize || pages > uint64(info.Size())/pageSize {
		return errors.New("it is cut short")
	}
	c := pageCheck{file, pageSize, make([]bool, pages)}
	if err := c.tree(root); err != nil || freelist == math.MaxUint64 {
		return err
	}
	return c.freelist(freelist)
}

func short(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func word(b []byte) uint64  { return uint64(binary.NativeEndian.Uint32(b)) }
func long(b []byte) uint64  { return binary.NativeEndian.Uint64(b) }

// latestMeta returns the newer of the first two pages' records that is intact.
func latestMeta(file *os.File) (latest []byte) {
	pageSize := int64(os.Getpagesize())
	for id := range int64(2) {
		meta := make([]byte, metaSize)
		if _, err := file.ReadAt(meta, id*pageSize+headerSize); err != nil {
			break
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		if sum.Sum64() == long(meta[56:]) && (latest == nil || long(meta[48:]) > long(latest[48:])) {
			latest, pageSize = meta, int64(word(meta[8:]))
		}
	}
	return latest
}

func (c pageCheck) claim(id uint64) error {
	if id < 2 || id >= uint64(len(c.seen)) || c.seen[id] {
		return fmt.Errorf("page %d is out of bounds, or used twice", id)
	}
	c.seen[id] = true
	return nil
}

func (c pageCheck) read(id uint64) ([]byte, error) {
	if err := c.claim(id); err != nil {
		return nil, err
	}
	header, offset := make([]byte, headerSize), int64(id*c.pageSize)
	if _, err := c.file.ReadAt(header, offset); err != nil {
		return nil, err
	}
	if long(header) != id {
		return nil, fmt.Errorf("page %d is overwritten", id)
	}
	overflow := word(header[12:])
	for i := range overflow {
		if err := c.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page := make([]byte, (1+overflow)*c.pageSize)
	_, err := c.file.ReadAt(page, offset)
	return page, err
}

func (c pageCheck) tree(id uint64) error {
	page, err := c.read(id)
	if err != nil {
		return err
	}
	return c.elements(page)
}

func (c pageCheck) elements(page []byte) error {
	if len(page) < headerSize {
		return errDamaged
	}
	kind, count := short(page[8:]), short(page[10:])
	if headerSize+count*elementSize > uint64(len(page)) || kind != leafPage && (kind != branchPage || count == 0) {
		return errDamaged
	}
	for i := range count {
		check := c.leaf
		if kind == branchPage {
			check = c.branch
		}
		if err := check(page[headerSize+i*elementSize:]); err != nil {
			return err
		}
	}
	return nil
}

// branch checks an element: key offset, key size, child page.
func (c pageCheck) branch(element []byte) error {
	if size := word(element[4:]); size == 0 || word(element)+size > uint64(len(element)) {
		return errDamaged
	}
	return c.tree(long(element[8:]))
}

// leaf checks an element: flags, key offset, key size, value size.
func (c pageCheck) leaf(element []byte) error {
	keySize := word(element[8:])
	start := word(element[4:]) + keySize
	end := start + word(element[12:])
	if keySize == 0 || end > uint64(len(element)) {
		return errDamaged
	}
	switch value := element[start:end]; {
	case word(element)&bucketEntry == 0:
		return nil
	case len(value) < bucketSize:
		return errDamaged
	case long(value) == 0:
		return c.elements(value[bucketSize:]) // a small bucket's page is inline
	default:
		return c.tree(long(value))
	}
}

func (c pageCheck) freelist(id uint64) error {
	page, err := c.read(id)
	if err != nil {
		return err
	}
	ids, count := page[headerSize:], short(page[10:])
	if count == math.MaxUint16 {
		ids, count = ids[8:], long(ids)
	}
	if short(page[8:]) != freelistPage || count > uint64(len(ids))/8 {
		return errDamaged
	}
	for i := range count {
		if err := c.claim(long(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}
