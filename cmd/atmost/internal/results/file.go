// Package results keeps the file from which a job resumes: one JSON record a
// line, appended as items end, in which an item's last record counts.
package results

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/atmost/atmost/cmd/atmost/internal/filelock"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

// A File is an open, locked results file. It is not safe for concurrent use.
type File struct {
	file *os.File
	path string // with links resolved, so that compacting replaces the target
	size int64
	last Position
	buf  []byte
	long *bufio.Writer // nil until Extend needs it
	err  error         // of writing

	// What the file held when it was opened. The shards, sorted by key, grow one
	// at a time, so that growing never needs room for two whole indexes.
	index  [256][]indexed
	states []State // by Position-1
	starts []int64 // likewise, and then the end; nil until Record needs them
	window window
	lines  numbering
	labels labels
	filed  positions // see MayNameFile
	met    positions // see Meet

	obsolete positions // that a later record has replaced
}

// A Position is the number of a line of the file, or 0 for none.
type Position uint32

// positions is a set.
type positions []uint64

func (s *positions) add(p Position) {
	for int(p/64) >= len(*s) {
		*s = append(*s, 0)
	}
	(*s)[p/64] |= 1 << (p % 64)
}

func (s positions) has(p Position) bool { return int(p/64) < len(s) && s[p/64]&(1<<(p%64)) != 0 }

type indexed struct {
	key      Key
	position Position
}

// Open locks and reads the file at path, making it if need be. It removes a
// torn last line, and changes nothing in a file that is not a results file.
func Open(path string) (*File, error) {
	f := &File{}
	err := f.open(path)
	if err == nil {
		err = f.load()
	}
	if err != nil {
		f.file.Close()
		return nil, fmt.Errorf("results file %s: %w", path, err)
	}
	return f, nil
}

func (f *File) open(path string) (err error) {
	for {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		if f.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return errors.Unwrap(err)
		}
		if err := filelock.Try(f.file); err != nil {
			return err
		}
		// The lock's last holder may have replaced the file that was opened.
		opened, err := f.file.Stat()
		if err != nil {
			return err
		}
		if current, err := os.Stat(path); err == nil && os.SameFile(opened, current) {
			f.path, err = filepath.EvalSymlinks(path)
			return err
		}
		f.file.Close()
	}
}

func (f *File) load() error {
	records, ended := 0, true
	err := scan(f.file, func(i int, l line) error {
		text := l.text
		if !l.ended && torn(text) && (records > 0 || text[0] == '{') {
			return nil
		}
		f.last, f.size, ended = Position(i+1), l.at+l.size, l.ended
		if bytes.Contains(text, []byte(`"file"`)) {
			f.filed.add(f.last)
		}
		h, err := l.parse()
		f.states, f.lines.lines = append(f.states, h.state), append(f.lines.lines, uint32(h.line))
		switch {
		case err == nil:
			records++
			f.index[h.key[0]] = append(f.index[h.key[0]], indexed{h.key, f.last})
		case len(bytes.TrimSpace(text)) == 0:
			f.obsolete.add(f.last)
		default:
			return fmt.Errorf("line %d %w, so the file was left untouched", i+1, err)
		}
		return nil
	})
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("line %d %w, so the file was left untouched", f.last+1, errForeign)
	}
	if err != nil {
		return err
	}
	for i, shard := range f.index {
		slices.SortFunc(shard, func(a, b indexed) int {
			return cmp.Or(byKey(a, b.key), cmp.Compare(b.position, a.position))
		})
		for j := 1; j < len(shard); j++ {
			if shard[j].key == shard[j-1].key {
				f.obsolete.add(shard[j].position)
			}
		}
		f.index[i] = slices.CompactFunc(shard, func(a, b indexed) bool { return a.key == b.key })
	}
	_ = f.file.Chmod(0o600) // not every file system has modes
	if err := f.file.Truncate(f.size); err != nil || ended {
		return err
	}
	f.buf = []byte("\n")
	return f.Flush()
}

func byKey(a indexed, k Key) int { return bytes.Compare(a.key[:], k[:]) }

// Find returns what the file said of k when it was opened, and where. It notes
// that the item is now at line of the list.
func (f *File) Find(k Key, line int) (State, Position) {
	state, p := f.lookUp(k)
	f.lines.note(p, uint32(line))
	return state, p
}

func (f *File) lookUp(k Key) (State, Position) {
	shard := f.index[k[0]]
	if i := search(shard, k); i < len(shard) && shard[i].key == k {
		return f.states[shard[i].position-1], shard[i].position
	}
	return Absent, 0
}

// search returns where k is or would be. Keys are hashes, so two guesses come within
// a few places of that, where bisecting would miss the processor's cache at every step.
func search(shard []indexed, k Key) int {
	if len(shard) == 0 {
		return 0
	}
	place := func(k Key) int { return int(uint64(binary.BigEndian.Uint32(k[1:])) * uint64(len(shard)) >> 32) }
	guess := place(k)
	guess = min(max(2*guess-place(shard[guess].key), 0), len(shard)-1)
	const near = 16
	low, high := max(guess-near, 0), min(guess+near, len(shard)-1)
	if byKey(shard[low], k) > 0 {
		low = 0
	}
	if byKey(shard[high], k) < 0 {
		high = len(shard)
	}
	i, _ := slices.BinarySearchFunc(shard[low:high], k, byKey)
	return low + i
}

// Has reports whether the file had a record of k, and whether Find has been asked for it.
func (f *File) Has(k Key) (has, taken bool) {
	_, p := f.lookUp(k)
	return p != 0, f.lines.found.has(p)
}

// Meet reports whether the file had a record of k, and if so whether it has met k before.
func (f *File) Meet(k Key) (has, before bool) {
	_, p := f.lookUp(k)
	before = f.met.has(p)
	f.met.add(p)
	return p != 0, before
}

// equals returns the records of the item k and of its repeats.
func (f *File) equals(k Key) []indexed {
	shard := f.index[k[0]]
	clear(k[repeatAt:])
	shard = shard[search(shard, k):]
	isOther := func(i int) bool { return !bytes.HasPrefix(shard[i].key[:], k[:repeatAt]) }
	n := min(len(shard), 2) // most items have no equal
	if n > 0 && !isOther(n-1) {
		n = len(shard)
	}
	return shard[:sort.Search(n, isOther)]
}

// HasEqual reports whether the file had a record of k or of one of its repeats.
func (f *File) HasEqual(k Key) bool { return len(f.equals(k)) > 0 }

// Successes yields where the file had the successes of the item k and of its repeats.
func (f *File) Successes(k Key) iter.Seq[Position] {
	return func(yield func(Position) bool) {
		for _, r := range f.equals(k) {
			if f.states[r.position-1] == OK && !yield(r.position) {
				return
			}
		}
	}
}

// MayNameFile is false if the record at p has no member "file", which spares reading it.
func (f *File) MayNameFile(p Position) bool { return f.filed.has(p) }

// An Amendment brings a record up to date. The zero Amendment changes nothing.
type Amendment struct {
	File    string // if not "", where its file is now
	Relabel bool
	Label   record.Fields // its "row" or "id", or neither
}

// Amend replaces the record at p, which Find returned, and returns where it is now.
func (f *File) Amend(p Position, a Amendment) (Position, error) {
	if a.File == "" && !a.Relabel {
		return p, nil
	}
	text, err := f.Record(p)
	if err != nil {
		return p, err
	}
	if text = f.lines.apply(p, text); a.File != "" {
		text = withValue(text, `"file"`, record.Quote(nil, a.File))
	}
	if a.Relabel {
		text = withLabel(text, a.Label)
	}
	f.buf = append(f.buf, text...)
	f.obsolete.add(p)
	if f.last++; len(f.buf) >= bufferSize {
		err = f.Flush()
	}
	return f.last, err
}

// EndOfList notes that Find has been asked about every item of the list.
func (f *File) EndOfList() { f.lines.ended = true }

// Record returns the JSON of the record at p, which Find returned. It must not be changed.
func (f *File) Record(p Position) (text []byte, err error) {
	if f.starts == nil {
		f.starts = make([]int64, 1, f.last+1)
		err = scan(f.file, func(_ int, l line) error {
			f.starts = append(f.starts, l.at+l.size)
			return nil
		})
	}
	if err != nil || int(p) >= len(f.starts) {
		return nil, fmt.Errorf("reading %s again: %w", f.path, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	text, err = f.window.read(f.file, f.starts[p-1], f.starts[p], f.starts[len(f.starts)-1])
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// Append adds a record for k that replaces the one at old. fields start with
// [Head]. The record survives a kill once Flush has been called.
func (f *File) Append(k Key, fields record.Fields, old Position) Position {
	f.buf = appendLine(f.buf, k, fields)
	if old != 0 {
		f.obsolete.add(old)
	}
	f.last++
	return f.last
}

// Extend adds a last member to the record that has just been appended, and writes
// that out. Flush reports an error.
func (f *File) Extend(last *record.Long) {
	if f.err != nil {
		return
	}
	if f.long == nil {
		f.long = bufio.NewWriterSize(nil, bufferSize)
	}
	out := io.NewOffsetWriter(f.file, f.size)
	f.long.Reset(out)
	_, _ = f.long.Write(bytes.TrimSuffix(f.buf, []byte(lineEnd))) // Flush repeats the error
	if f.err = last.Write(f.long); f.err == nil {
		_, _ = f.long.WriteString(lineEnd)
		f.err = f.long.Flush()
	}
	if f.buf = f.buf[:0]; f.err != nil {
		_ = f.file.Truncate(f.size) // else the next Open does it
		return
	}
	written, _ := out.Seek(0, io.SeekCurrent)
	f.size += written
}

// Buffered returns the number of bytes that await Flush.
func (f *File) Buffered() int { return len(f.buf) }

// Flush hands the records to the operating system. After an error the file
// holds only whole records, and can only be closed.
func (f *File) Flush() error {
	if f.err == nil && len(f.buf) > 0 {
		if _, f.err = f.file.WriteAt(f.buf, f.size); f.err != nil {
			_ = f.file.Truncate(f.size) // else the next Open does it
		}
		f.size += int64(len(f.buf))
	}
	f.buf = f.buf[:0]
	return f.err
}

// Close flushes the file and unlocks it.
func (f *File) Close() error { return cmp.Or(f.Flush(), f.file.Close()) }
