package results

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

const (
	bufferSize = 256 << 10

	// Of a success that is as atmost wrote it, no more than lineStart is read. What
	// follows can only be a body or a job's output.
	lineStart = 8 << 20

	// longestLine bounds the cost of a wrong file.
	longestLine = 256 << 20
)

// A line is one of a results file.
type line struct {
	at, size int64  // with its newline
	ended    bool   // it has one
	text     []byte // all of it, or its start
}

func (l line) parse() (head, error) {
	if int64(len(l.text)) == l.size {
		return parse(l.text)
	}
	h, _ := parseAsWritten(l.text)
	return h, nil
}

// withoutBody returns the record as JSON, with no body unless it was read whole.
func (l line) withoutBody() []byte {
	if int64(len(l.text)) == l.size {
		return l.text
	}
	end := 0
	for m := range record.Members(l.text) {
		end = m.End
	}
	return append(l.text[:end:end], '}')
}

// load reads the line's text, into the memory of the one that it had.
func (l *line) load(f io.ReaderAt) error {
	read := func(n int64) error {
		l.text = slices.Grow(l.text[:0], int(n))[:n]
		_, err := f.ReadAt(l.text, l.at)
		return err
	}
	if err := read(min(l.size, lineStart)); err != nil || l.size <= lineStart {
		return err
	}
	var end [len(lineEnd)]byte
	if _, err := f.ReadAt(end[:], l.at+l.size-int64(len(end))); err != nil {
		return err
	}
	h, asWritten := parseAsWritten(l.text)
	cutShort := !l.ended && (end[1] != '}' || l.size > longestLine)
	switch {
	case asWritten && h.state == OK && (string(end[:]) == lineEnd || cutShort):
		return nil
	case l.size > longestLine:
		return bufio.ErrTooLong
	}
	return read(l.size)
}

// scan calls fn with each line and its index. The text is valid during the call.
func scan(f io.ReaderAt, fn func(i int, l line) error) error {
	r := bufio.NewReaderSize(io.NewSectionReader(f, 0, 1<<62), bufferSize)
	var long line
	for i, at := 0, int64(0); ; i++ {
		text, err := r.ReadSlice('\n')
		l := line{at: at, size: int64(len(text)), text: text}
		inBuffer := !errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			text, err = r.ReadSlice('\n')
			l.size += int64(len(text))
		}
		if err != nil && err != io.EOF {
			return err
		}
		if l.ended = err == nil; l.size == 0 {
			return nil
		}
		if !inBuffer {
			l.text = long.text
			if err := l.load(f); err != nil {
				return err
			}
			long = l
		}
		if err := fn(i, l); err != nil {
			return err
		}
		at += l.size
	}
}
