package pipeline

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/atmost/atmost/internal/record"
	"github.com/atmost/atmost/internal/results"
)

// outputs are where a run's records and failed items go. Each may be nil.
type outputs struct {
	results *results.File
	printer *printer
	failed  *failedList
	buf     record.Fields
}

func openOutputs[T any](s Settings, stdout io.Writer, work Work[T], abort func(error)) (_ *outputs, err error) {
	o := &outputs{}
	if s.Results != "" {
		if sameFile(s.Results, work.List) {
			return nil, errors.New("--results names the list itself")
		}
		if o.results, err = results.Open(s.Results); err != nil {
			return nil, err
		}
	} else if !work.OwnsStdout {
		o.printer = &printer{w: bufio.NewWriterSize(stdout, 64<<10), abort: abort}
	}
	if s.Failed == "" || s.DryRun {
		return o, nil
	}
	o.failed = &failedList{preamble: work.Preamble, end: "\n"}
	if work.Null {
		o.failed.end = "\x00"
	}
	if resultsInfo, _ := os.Stat(s.Results); sameFile(s.Failed, resultsInfo) {
		err = errors.New("--failed and --results name the same file")
	} else if sameFile(s.Failed, work.List) {
		err = errors.New("--failed names the list itself, which would be lost; give it another name")
	} else {
		o.failed.file, err = os.OpenFile(s.Failed, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err != nil && o.results != nil {
		o.results.Close()
	}
	return o, err
}

func sameFile(path string, other fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && os.SameFile(info, other)
}

func (o *outputs) wantsRecords() bool { return o.results != nil || o.printer != nil }

func (o *outputs) record(k results.Key, fields record.Fields, old results.Place) (results.Place, error) {
	if o.results != nil {
		return o.results.Append(k, fields, old)
	}
	return 0, o.printer.print(fields)
}

// close skips the slow work of tidying unless there is time for it. began says
// that the run got as far as reading its list.
func (o *outputs) close(began, leisurely, sorted bool) error {
	var err error
	switch {
	case o.printer != nil:
		err = o.printer.flush()
	case o.results != nil && leisurely:
		err = o.results.Tidy(sorted)
	case o.results != nil:
		err = o.results.Close()
	}
	return cmp.Or(err, o.failed.close(began))
}

// A printer writes records to standard output within printDelay, in one write
// for all that came meanwhile. A write never ends within a record.
type printer struct {
	mu    sync.Mutex
	w     *bufio.Writer
	due   bool
	abort func(error)
}

const printDelay = 5 * time.Millisecond

func (p *printer) print(fields record.Fields) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.due {
		p.due = true
		time.AfterFunc(printDelay, func() {
			if err := p.flush(); err != nil {
				p.abort(err)
			}
		})
	}
	fields[0] = '{' // in place of the first comma
	line := append(fields, '}', '\n')
	if len(line) > p.w.Available() {
		_ = p.w.Flush() // Write repeats the error
	}
	_, err := p.w.Write(line)
	return err
}

func (p *printer) flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.due = false
	return p.w.Flush()
}

// A failedList collects failed items, as a list that can be fed back in.
type failedList struct {
	file     *os.File
	preamble func() string
	end      string
	begun    bool
}

// begin empties the file. That is left until there is something to put in it or
// the run has ended, so that a mistyped command does not cost the last run's list.
func (l *failedList) begin() error {
	l.begun = true
	if info, err := l.file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	_ = l.file.Chmod(0o600) // not every file system has modes
	return l.file.Truncate(0)
}

// These comment out the items that must not be sent just because the list is
// fed back in.
const (
	markUnknown  = "# outcome unknown: "
	markWithheld = "# not sent: "
)

func (l *failedList) add(text, mark string) error {
	if l == nil || text == "" {
		return nil
	}
	text = mark + strings.ReplaceAll(text, "\n", "\n"+mark)
	if !l.begun {
		if err := l.begin(); err != nil {
			return err
		}
		if l.preamble != nil {
			text = l.preamble() + text
		}
	}
	_, err := fmt.Fprint(l.file, text, l.end)
	return err
}

func (l *failedList) close(began bool) error {
	if l == nil {
		return nil
	}
	var err error
	if began && !l.begun {
		err = l.begin()
	}
	return cmp.Or(err, l.file.Close())
}
