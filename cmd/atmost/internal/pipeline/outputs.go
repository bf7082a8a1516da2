package pipeline

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

const (
	flushDelay = 10 * time.Millisecond
	flushSize  = 256 << 10
)

// outputs are where a run's records and failed items go. Each may be nil.
type outputs struct {
	results *results.File
	stdout  *bufio.Writer // to behind
	behind  writeBehind
	failed  *failedList
	buf     record.Fields

	// Records are written together, within flushDelay. Of a results file's, a
	// kill may lose no more than batch-1.
	unflushed, batch int
	unsaved          int64 // successes whose records no flush has yet stored
	sending          int64 // those of them that are in the write under way
}

func openOutputs[T any](s Settings, stdout io.Writer, work Work[T]) (_ *outputs, err error) {
	o := &outputs{batch: s.Jobs / 4}
	switch printed, _ := os.Stdout.Stat(); {
	case sameFile(printed, work.List):
		return nil, errors.New("standard output goes to the list itself, and would be read as items")
	case sameFile(stat(s.Results), work.List):
		return nil, errors.New("--results names the list itself")
	case streamTo(s.Results) != nil:
		return nil, errors.New("--results names the file that standard output or error goes to")
	}
	if s.Results != "" {
		if o.results, err = results.Open(s.Results); err != nil {
			return nil, err
		}
	} else if !work.OwnsStdout {
		o.behind.w = stdout
		o.stdout = bufio.NewWriterSize(&o.behind, flushSize)
	}
	if s.Failed == "" || s.DryRun {
		return o, nil
	}
	o.failed = &failedList{preamble: work.Preamble, end: "\n"}
	if work.Null {
		o.failed.end = "\x00"
	}
	if sameFile(stat(s.Failed), stat(s.Results)) {
		err = errors.New("--failed and --results name the same file")
	} else if sameFile(stat(s.Failed), work.List) {
		err = errors.New("--failed names the list itself, which would be lost; give it another name")
	} else if o.failed.file = streamTo(s.Failed); o.failed.file != nil {
		o.failed.standard = true
	} else {
		o.failed.file, err = os.OpenFile(s.Failed, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err != nil && o.results != nil {
		o.results.Close()
	}
	return o, err
}

// sameFile reports whether a and b, which may be nil, are one regular file.
func sameFile(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.Mode().IsRegular() }

func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path)
	return info
}

// streamTo returns the standard stream that goes to the file at path, or nil.
// Opened a second time, the file would be written at two offsets.
func streamTo(path string) *os.File {
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if info, _ := f.Stat(); sameFile(info, stat(path)) {
			return f
		}
	}
	return nil
}

func (o *outputs) wantsRecords() bool { return o.results != nil || o.stdout != nil }

// record buffers a record, and flushes if that is urgent or enough have gathered.
// A write never ends within a record, unless its member last is very long.
func (o *outputs) record(k results.Key, rec record.Fields, last *record.Long, position *results.Position, urgent bool) error {
	o.unflushed++
	if o.results != nil {
		*position = o.results.Append(k, rec, *position)
		if last != nil {
			o.results.Extend(last)
		}
		if urgent || last != nil || o.unflushed >= o.batch || o.results.Buffered() >= flushSize {
			return o.flush()
		}
		return nil
	}
	rec[0] = '{' // in place of the first comma
	most := int64(len(rec) + len("}\n"))
	if last != nil {
		most += last.MaxLength()
	}
	if most > int64(o.stdout.Available()) {
		_ = o.send() // the next write repeats the error
		o.unflushed++
	}
	_, _ = o.stdout.Write(rec)
	if last != nil {
		if err := last.Write(o.stdout); err != nil {
			return err
		}
	}
	_, err := o.stdout.WriteString("}\n")
	if most > flushSize {
		return o.flush()
	}
	return err
}

// listFailed adds to the failed list. That may go to the pipe of standard output, where
// a write under way would be torn.
func (o *outputs) listFailed(text, mark string) error {
	if o.failed == nil {
		return nil
	}
	_ = o.behind.wait() // the next write repeats the error
	return o.failed.add(text, mark)
}

// send begins to write the records for standard output.
func (o *outputs) send() error {
	o.unflushed = 0
	if o.stdout.Buffered() == 0 {
		return nil
	}
	err := o.stdout.Flush()
	if err == nil { // so the write before has succeeded
		o.unsaved -= o.sending
		o.sending = o.unsaved
	}
	return err
}

// tick is flush, except that it only begins a write to standard output. It then asks
// to be called again, to hear how that ended.
func (o *outputs) tick() (again bool, err error) {
	if o.stdout != nil && o.stdout.Buffered() > 0 {
		return true, o.send()
	}
	return false, o.flush()
}

func (o *outputs) flush() (err error) {
	if o.unflushed = 0; o.results != nil {
		err = o.results.Flush()
	} else if o.stdout != nil {
		err = cmp.Or(o.send(), o.behind.wait())
	}
	if err == nil {
		o.unsaved, o.sending = 0, 0
	}
	return err
}

// close compacts the results file only if asked, since that is slow. began says
// that the run got as far as reading its list.
func (o *outputs) close(began, compact, sorted bool) error {
	err := o.flush() // the results file repeats the error
	if o.results != nil && compact {
		err = o.results.Compact(sorted)
	} else if o.results != nil {
		err = o.results.Close()
	}
	return cmp.Or(err, o.failed.close(began))
}
