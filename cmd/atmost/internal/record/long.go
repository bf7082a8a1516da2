package record

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/atmost/atmost/cmd/atmost/internal/spool"
)

// A Long is a member as [Fields.Bytes] makes it, but never whole in memory. It
// is kept as it came, since its spelling can be six times as long.
type Long struct {
	name   string
	data   spool.Buffer
	size   int64
	binary bool
	json   bool // it is written as the value that it spells
}

// ReadLong keeps what r yields, by way of buf. If r fails it keeps the whole characters
// up to there, as half of one would turn a text into base64. The error is the store's.
// In any case the Long must be closed.
func ReadLong(name string, store *spool.Store, r io.Reader, buf []byte) (*Long, error) {
	l := &Long{name: name, data: store.Buffer()}
	_, err := inPieces(r, buf, func(piece []byte) error {
		l.size, l.binary = l.size+int64(len(piece)), l.binary || !utf8.Valid(piece)
		_, err := l.data.Write(piece)
		return err
	})
	return l, err
}

// Size returns the number of bytes that l holds.
func (l *Long) Size() int64 { return l.size }

// MaxLength returns the most that Write may write.
func (l *Long) MaxLength() int64 {
	return int64(len(`,"":""`)+len(l.name+base64Suffix)) + l.size*int64(len(`\u0000`))
}

// Close frees what l holds. It does nothing on a nil Long.
func (l *Long) Close() {
	if l != nil {
		l.data.Reset()
	}
}

const pieceSize = 48 << 10

type workspace struct {
	raw     [pieceSize]byte
	spelled []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Write writes the member, with the comma before it. It may be called again.
func (l *Long) Write(w *bufio.Writer) error {
	s := workspaces.Get().(*workspace)
	defer workspaces.Put(s)
	l.data.Rewind()
	var readErr, err error
	if l.json {
		_, _ = w.Write(Fields(s.spelled[:0]).name(l.name))
		var c compactor
		readErr, err = inPieces(&l.data, s.raw[:], func(piece []byte) error {
			s.spelled = c.append(s.spelled[:0], piece)
			_, err := w.Write(s.spelled)
			return err
		})
		return cmp.Or(readErr, err)
	}
	if l.binary {
		_, _ = w.Write(append(Fields(s.spelled[:0]).name(l.name+base64Suffix), '"')) // w repeats its error
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		_, err = io.CopyBuffer(encoder, &l.data, s.raw[:])
		_ = encoder.Close()
	} else {
		_, _ = w.Write(append(Fields(s.spelled[:0]).name(l.name), '"'))
		readErr, err = inPieces(&l.data, s.raw[:], func(piece []byte) error {
			s.spelled = escape(s.spelled[:0], piece)
			_, err := w.Write(s.spelled)
			return err
		})
	}
	return cmp.Or(readErr, err, w.WriteByte('"'))
}

// inPieces gives fn what r yields, and never divides a character between two calls.
func inPieces(r io.Reader, buf []byte, fn func([]byte) error) (readErr, err error) {
	for held := 0; readErr == nil && err == nil; {
		var n int
		n, readErr = r.Read(buf[held:])
		read := buf[:held+n]
		if readErr == io.EOF {
			return nil, fn(read)
		}
		end := len(read)
		for i := end - 1; i >= 0 && i > len(read)-utf8.UTFMax; i-- {
			if !utf8.FullRune(read[i:]) {
				end = i
			}
		}
		err = fn(read[:end])
		held = copy(buf, read[end:])
	}
	return readErr, err
}
