package results

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/atmost/atmost/cmd/atmost/internal/scratch"
)

// A Tally counts keys in bounded memory: it is a hash table that moves to a
// temporary file when it outgrows tallyMemory. The zero Tally is empty.
//
// A slot is a key and its count, which is 0 if the slot is free. A key's first
// bits choose its bucket, so doubling the table splits bucket i into 2i and
// 2i+1 in one sequential pass.
type Tally struct {
	table  table
	bits   int
	bucket [bucketSize]byte
}

const (
	slotSize    = len(Key{}) + 4
	bucketSize  = 64 * slotSize
	tallyMemory = 4 << 20
)

type table interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

type memoryTable []byte

func (m memoryTable) ReadAt(p []byte, off int64) (int, error)  { return copy(p, m[off:]), nil }
func (m memoryTable) WriteAt(p []byte, off int64) (int, error) { return copy(m[off:], p), nil }
func (memoryTable) Close() error                               { return nil }

// Add counts k, and returns how often it had been counted before.
func (t *Tally) Add(k Key) (uint32, error) {
	if t.table == nil {
		t.table = make(memoryTable, bucketSize)
	}
	for {
		at := bucketOf(k[:], t.bits) * int64(bucketSize)
		if _, err := t.table.ReadAt(t.bucket[:], at); err != nil {
			return 0, err
		}
		for i := 0; i < bucketSize; i += slotSize {
			slot := t.bucket[i : i+slotSize]
			if n := countIn(slot); n == 0 || Key(slot) == k {
				binary.LittleEndian.PutUint32(slot[copy(slot, k[:]):], n+1)
				_, err := t.table.WriteAt(slot, at+int64(i))
				return n, err
			}
		}
		if err := t.grow(); err != nil {
			return 0, err
		}
	}
}

func bucketOf(key []byte, bits int) int64 {
	return int64(binary.BigEndian.Uint64(key) >> (64 - bits))
}

func countIn(slot []byte) uint32 { return binary.LittleEndian.Uint32(slot[len(Key{}):]) }

func (t *Tally) grow() error {
	size := int64(bucketSize) << t.bits
	var bigger table
	var err error
	if 2*size <= tallyMemory {
		bigger = make(memoryTable, 2*size)
	} else if bigger, err = scratch.New(); err != nil {
		return err
	}
	old := t.table
	defer old.Close()
	t.table = bigger
	t.bits++

	// Writing a page at a time keeps the kernel from caching the file in large
	// folios, each of which a later write of one slot would dirty whole.
	in := make([]byte, min(size, 2*int64(bucketSize)))
	out := make([]byte, 2*len(in))
	for at := int64(0); at < size; at += int64(len(in)) {
		if _, err := old.ReadAt(in, at); err != nil {
			return err
		}
		clear(out)
		var used [4]int
		for slot := range slices.Chunk(in, slotSize) {
			if countIn(slot) > 0 {
				b := int(bucketOf(slot, t.bits) % 4)
				used[b] += copy(out[b*bucketSize+used[b]:], slot)
			}
		}
		if _, err := bigger.WriteAt(out, 2*at); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the table.
func (t *Tally) Close() error {
	if t.table == nil {
		return nil
	}
	return t.table.Close()
}
