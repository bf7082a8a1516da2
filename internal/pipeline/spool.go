package pipeline

import (
	"slices"
	"sync"

	"github.com/atmost/atmost/internal/scratch"
)

const (
	spoolMemory = 2 << 20
	segmentSize = 64 << 20
)

// A spool holds the fields of records that must wait, for their turn or for a
// retry. Past spoolMemory they go to temporary files, each of which is removed
// when the last record in it is freed.
type spool struct {
	mu       sync.Mutex
	inMemory int
	current  *segment
}

type segment struct {
	*scratch.File
	size  int64
	users int
}

// held is some bytes: borrowed until they are kept, then in memory or a segment.
type held struct {
	bytes   []byte
	segment *segment
	at      int64
	size    int // 0 until kept
}

func (s *spool) keep(h *held) error {
	if h.size > 0 || len(h.bytes) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := h.bytes
	if s.inMemory+len(b) <= spoolMemory {
		s.inMemory += len(b)
		*h = held{bytes: slices.Clone(b), size: len(b)}
		return nil
	}
	*h = held{}
	if s.current == nil || s.current.size >= segmentSize {
		f, err := scratch.New()
		if err != nil {
			return err
		}
		s.current = &segment{File: f}
	}
	seg := s.current
	*h = held{segment: seg, at: seg.size, size: len(b)}
	seg.users++
	seg.size += int64(len(b))
	_, err := seg.WriteAt(b, h.at)
	return err
}

func (s *spool) free(h *held) {
	if h.size == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.segment == nil {
		s.inMemory -= h.size
	} else if h.segment.users--; h.segment.users == 0 {
		h.segment.Close()
		if s.current == h.segment {
			s.current = nil
		}
	}
}

func (h *held) appendTo(dst []byte) ([]byte, error) {
	if h.segment == nil {
		return append(dst, h.bytes...), nil
	}
	dst = slices.Grow(dst, h.size)[:len(dst)+h.size]
	_, err := h.segment.ReadAt(dst[len(dst)-h.size:], h.at)
	return dst, err
}
