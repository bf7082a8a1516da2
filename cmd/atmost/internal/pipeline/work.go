package pipeline

import (
	"context"
	"io"
	"io/fs"
	"iter"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// Settings are the choices that mean the same in every command.
type Settings struct {
	Jobs    int
	Overall int             // if above Jobs, how far the limit may rise; see spareSlots
	Options []atmost.Option // of the limiter
	Retries int
	Timeout time.Duration // of each attempt; 0 for none

	Unique        bool
	KeepOrder     bool
	FailFast      bool
	Quiet         bool
	DryRun        bool // skip what Results has as done, but write neither it nor Failed
	ResendUnknown bool // do again what an earlier run left with an unknown outcome

	Results string // paths, or ""
	Failed  string
}

// Work is what differs between commands. T is what Do needs of an item.
type Work[T any] struct {
	// Items is read on a goroutine of its own, and may block. An error ends the
	// list, and the run with ExitError once the items before it are done.
	Items iter.Seq2[Item[T], error]

	// Content returns what makes an item the same as another, for Unique and for
	// resuming. It is not called for an item with an Err, unless that is Withheld.
	Content func(*Item[T]) string

	// Describe adds the fields that say which item a record is about.
	Describe func(record.Fields, *Item[T]) record.Fields

	// Do makes one attempt, or one step of it. ctx ends on a timeout, a lost shared
	// slot, and when the run must stop at once; the first Ctrl-C does not end it.
	Do func(ctx context.Context, a *Attempt[T]) Outcome

	// The rest is optional.

	// Variant returns what keeps Unique from skipping an item whose Content has come
	// before, such as another name for its file. It is no part of the item's key.
	Variant func(*Item[T]) string

	// Label adds the "row" or "id" that Describe would, if any. It returns true if that is
	// no part of Content, and so is all that tells the item's record from an equal item's.
	Label func(record.Fields, *Item[T]) (record.Fields, bool)

	// Options appends those of the task that makes an item's next step.
	Options func([]atmost.TaskOption, *Item[T]) []atmost.TaskOption

	// OwnsStdout says that standard output is for Outcome.Output, so records are
	// kept only in a results file.
	OwnsStdout bool

	// Terse leaves out the summary of a run in which every item was done and
	// succeeded, unless standard error is a terminal.
	Terse bool

	// Identify asks for Attempt.Identity.
	Identify bool

	// Audit says whether what an item stored when it succeeded is still there. It is
	// called for one item at a time. An error stops the run.
	Audit func(*Item[T], Earlier) (Finding, error)

	// DoneEarlier hears of each item that is skipped because it has succeeded.
	DoneEarlier func(*Item[T])

	// Replay prints what Output.Keep put in the record of such an item. It is called
	// as Output.Print would be. An Err fails the item in this run, but not its record.
	Replay func(item *Item[T], record []byte) Outcome

	Untried record.Fields // in place of Attempt.Fields, for an item that had no attempt
	Grace   time.Duration // how long Do may take to return once the run is cancelled; a second is added

	List     fs.FileInfo    // the list's file, which must not be written to
	Fraction func() float64 // how much of the list has been read, for the ETA
	Preamble func() string  // what the failed list starts with, such as a header row and its newline
	Null     bool           // the failed list's items end with NUL, not a newline
}

// Earlier is where an item's record of an earlier run is. It is valid during Audit.
type Earlier struct {
	Results  *results.File
	Position results.Position
	Key      results.Key
}

// A Finding is what an audit found. At most one field is set, and none if all is well.
type Finding struct {
	Redo    bool   // the item is to be done again
	Lost    error  // it must not be, and fails in this run; its record stays
	MovedTo string // its file is whole, but here
}

// An Item is one entry of a list. Tens of thousands wait at once, so Value
// should be small, and share its strings with Text.
type Item[T any] struct {
	Line  int
	Text  string // as the list has it, without its ending: what goes in the failed list
	Key   string // see atmost.Key
	Err   error  // fails the item without an attempt
	Value T

	// Withheld says that Err comes from the settings and not from the item. It is
	// then known by its Content, and is commented out in the failed list, where
	// other neighbours might let it through.
	Withheld bool

	Repeat bool // skips the item as Unique would, for a command that finds repeats itself
}

// An Attempt is one call of Do. It is not valid afterwards.
type Attempt[T any] struct {
	*Item[T]
	Fields record.Fields // Do adds what it found, for the record
	Last   *record.Long  // and perhaps a long member, which the pipeline closes

	pipeline *pipeline[T]
	entry    *entry[T]
	bulky    bool
}

// Identity returns the key of the item's Content and of how many equal items
// came before it. It needs Work.Identify.
func (a *Attempt[T]) Identity() results.Key { return a.entry.key }

// ContentKey returns the key of the item's Content alone. It needs Work.Identify.
func (a *Attempt[T]) ContentKey() results.Key { return a.entry.key.Repeat(-a.entry.repeat) }

// Transfer shows the item as a download, in place of an earlier attempt's and until
// it is finished; see [progress.Counts.Transfer].
func (a *Attempt[T]) Transfer(have, length int64) *progress.Transfer {
	a.entry.transfer.End(false)
	a.entry.transfer = a.pipeline.counts.Transfer(have, length)
	return a.entry.transfer
}

// LogIntent notes in the results file that the attempt is about to do something that
// must not be done twice, so that a kill leaves the item's outcome as unknown.
// If it returns an error, the run is stopping and Do must not go ahead.
func (a *Attempt[T]) LogIntent() error { return a.pipeline.recorder.logIntent(a.entry) }

// OnTurn calls fn once no earlier item has output still to print: at once
// without KeepOrder, and perhaps never. An error from fn stops the run.
func (a *Attempt[T]) OnTurn(fn func() error) { a.pipeline.recorder.onTurn(a.entry, fn) }

// Carry keeps text for the item's later calls of Do, in place of any before it. Unlike
// Value it may be long, as it goes to a file once the waiting items have much of it.
func (a *Attempt[T]) Carry(text string) error {
	a.entry.discardCarried()
	a.entry.carried = new(a.pipeline.recorder.spool.Buffer())
	_, err := io.WriteString(a.entry.carried, text)
	return err
}

// Carried returns what Carry was last given. It must have been called.
func (a *Attempt[T]) Carried() (string, error) {
	a.entry.carried.Rewind()
	text, err := io.ReadAll(a.entry.carried)
	return string(text), err
}

// MarkBulky says that the attempt is moving much data, and not just waiting.
func (a *Attempt[T]) MarkBulky() {
	if !a.bulky {
		a.bulky = true
		a.pipeline.spare.bulky.Add(1)
	}
}

// Probe queues fn as the next task of the item's key, and returns a channel that is
// closed once it has ended or been dropped. It is no item, and is not retried: only
// the limiter hears its outcome.
func (a *Attempt[T]) Probe(fn func(context.Context) error) <-chan struct{} {
	return a.pipeline.probe(a.Key, fn)
}

// An Outcome is how an attempt ended.
type Outcome struct {
	// Err is nil for success. It is retried unless it is atmost.Final, and may be
	// atmost.Throttled. Its text goes in the record.
	Err error

	// Cause groups failures in the summary, so it should not name the item.
	// The default is Err's text.
	Cause string

	// Next, if set, is the key of the item's next step: Do is called again, as a new
	// task with retries of its own, and finds its place from the item's Value. That
	// goes on with the attempt, or if Err is set begins another. The rest of the
	// outcome is for the record in case there is no such call.
	Next string

	Unknown bool // it failed, but may have taken effect
	Fatal   bool // Err is no fault of the item, such as a full disk: the run stops at once

	// Output, if not nil, is printed before the item is recorded, if this proves
	// to be the last attempt.
	Output Output
}

// Output is what an attempt has to show.
type Output interface {
	// Print is called at most once, never during another's, and in input order
	// with KeepOrder. An error stops the run, and leaves the item unrecorded.
	Print() error
	// Keep adds to the record of an attempt that succeeded, after Print.
	Keep(record.Fields) (record.Fields, error)
	// Close is called once, printed or not.
	Close()
}
