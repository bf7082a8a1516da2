package results

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
)

// Compact is Close, but leaves only each item's last record, with the line that
// the item has now, and sorted by that if asked. The file is replaced whole or not at all.
func (f *File) Compact(sorted bool) error {
	// The name is fixed, so that what a kill left behind is cleared next time.
	temp := f.path + ".atmost-tidy"
	_ = os.Remove(temp)
	if f.lines.settle(f.obsolete); f.Flush() != nil || f.obsolete == nil && f.lines.changed == nil && !sorted {
		return f.Close()
	}
	f.index, f.states, f.starts, f.labels = [256][]indexed{}, nil, nil, labels{}
	defer f.file.Close()
	out, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		w := bufio.NewWriterSize(out, bufferSize)
		err = cmp.Or(f.copyCurrent(w, sorted), w.Flush(), out.Sync(), out.Close())
	}
	if err == nil {
		err = replace(f.file, temp, f.path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return fmt.Errorf("every record is in %s, but tidying it failed: %w", f.path, err)
	}
	return nil
}

func (f *File) copyCurrent(w *bufio.Writer, sorted bool) error {
	type span struct {
		at, size int64
		line     uint32
		position Position
	}
	var spans []span
	if sorted {
		spans = make([]span, 0, f.last)
	}
	write := func(p Position, l line) error {
		_, err := w.Write(f.lines.apply(p, l.text))
		if read := int64(len(l.text)); err == nil && read < l.size {
			_, err = io.Copy(w, io.NewSectionReader(f.file, l.at+read, l.size-read))
		}
		return err
	}
	err := scan(f.file, func(i int, l line) error {
		p := Position(i + 1)
		if f.obsolete.has(p) {
			return nil
		}
		if !sorted {
			return write(p, l)
		}
		h, err := l.parse()
		number := uint32(h.line)
		if f.lines.changed.has(p) {
			number = f.lines.lines[p-1]
		}
		spans = append(spans, span{l.at, l.size, number - 1, p}) // which puts line 0 last
		return err
	})
	slices.SortFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.at, b.at))
	})
	l := line{ended: true}
	for i := 0; i < len(spans) && err == nil; i++ {
		l.at, l.size = spans[i].at, spans[i].size
		if err = l.load(f.file); err == nil {
			err = write(spans[i].position, l)
		}
	}
	return err
}
