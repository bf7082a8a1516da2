// Package spool holds bytes that must wait: in memory while they are few, and
// beyond that in one temporary file, however many buffers there are.
package spool

import (
	"io"
	"sync"

	"github.com/atmost/atmost/internal/scratch"
)

const (
	storeMemory  = 8 << 20
	bufferMemory = 1 << 20

	// A buffer's blocks double in size, so that small ones waste little of the
	// file and large ones need few blocks.
	smallestBlock = 4 << 10
	blockSizes    = 11
)

func sizeClass(block int) int   { return min(block, blockSizes-1) }
func blockSize(block int) int64 { return smallestBlock << sizeClass(block) }

// A Store is the memory and the file that its buffers share. The file exists
// only while it is in use. The zero Store is ready.
type Store struct {
	mu     sync.Mutex
	memory int
	file   *scratch.File
	size   int64
	inUse  int
	free   [blockSizes][]int64
}

func (s *Store) reserve(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory+n > storeMemory {
		return false
	}
	s.memory += n
	return true
}

func (s *Store) addBlock(b *Buffer) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = scratch.New(); err != nil {
			return err
		}
	}
	at := s.size
	if free := &s.free[sizeClass(len(b.blocks))]; len(*free) > 0 {
		at, *free = (*free)[len(*free)-1], (*free)[:len(*free)-1]
	} else {
		s.size += blockSize(len(b.blocks))
	}
	s.inUse++
	b.file, b.blocks, b.room = s.file, append(b.blocks, at), blockSize(len(b.blocks))
	return nil
}

// A Buffer is written at its end and read from its start, by one goroutine at a time.
type Buffer struct {
	store  *Store
	head   []byte // the first bytes; the rest are in blocks
	file   *scratch.File
	blocks []int64 // offsets in file
	room   int64   // left in the last block

	readBlock int
	readAt    int64 // in head, until that is read; then len(head) more than the place in readBlock
}

// Buffer returns an empty Buffer, which must be Reset to free what it holds.
func (s *Store) Buffer() Buffer { return Buffer{store: s} }

func (b *Buffer) Write(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	if len(b.blocks) == 0 && len(b.head)+len(p) <= bufferMemory && b.store.reserve(len(p)) {
		b.head = append(b.head, p...)
		return len(p), nil
	}
	for n < len(p) {
		if b.room == 0 {
			if err := b.store.addBlock(b); err != nil {
				return n, err
			}
		}
		last := len(b.blocks) - 1
		part := p[n:][:min(int64(len(p)-n), b.room)]
		wrote, err := b.file.WriteAt(part, b.blocks[last]+blockSize(last)-b.room)
		n, b.room = n+wrote, b.room-int64(wrote)
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (b *Buffer) Read(p []byte) (n int, err error) {
	at := b.readAt - int64(len(b.head))
	if at < 0 {
		n = copy(p, b.head[b.readAt:])
		b.readAt += int64(n)
		return n, nil
	}
	if at == blockSize(b.readBlock) {
		b.readBlock, b.readAt, at = b.readBlock+1, int64(len(b.head)), 0
	}
	left := blockSize(b.readBlock) - at
	if b.readBlock == len(b.blocks)-1 {
		left -= b.room
	}
	if b.readBlock >= len(b.blocks) || left == 0 {
		return 0, io.EOF
	}
	n, err = b.file.ReadAt(p[:min(int64(len(p)), left)], b.blocks[b.readBlock]+at)
	b.readAt += int64(n)
	return n, err
}

// Reset empties the buffer.
func (b *Buffer) Reset() {
	if len(b.head) == 0 && len(b.blocks) == 0 {
		return
	}
	s := b.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory -= len(b.head)
	for i, at := range b.blocks {
		s.free[sizeClass(i)] = append(s.free[sizeClass(i)], at)
	}
	if s.inUse -= len(b.blocks); s.inUse == 0 {
		s.file.Close()
		s.file, s.size, s.free = nil, 0, [blockSizes][]int64{}
	}
	*b = Buffer{store: s}
}
