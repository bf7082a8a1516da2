package pipeline

import (
	"io"
	"slices"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/progress"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
	"github.com/atmost/atmost/cmd/atmost/internal/spool"
)

// An entry is an item on its way through. It belongs to feed, then to each
// attempt, and once it is finished to the recorder.
type entry[T any] struct {
	Item[T]
	key      results.Key
	repeat   uint32  // how many equal items came before it
	result   *result // of the latest attempt; nil if there is nothing to record
	attempts int32

	// These are for an item of several steps; see Outcome.Next.
	steps   int16         // how many are behind it
	goesOn  bool          // the coming call of Do is part of the latest attempt
	awaited bool          // a drain waits for that call
	took    time.Duration // by the steps that are behind it
	carried *spool.Buffer // see Attempt.Carry

	transfer *progress.Transfer // see Attempt.Transfer

	// The recorder writes these, under its lock.
	position     results.Position // of its latest record
	intentLogged bool             // see Attempt.LogIntent
	replay       bool             // it succeeded earlier, and takes a turn only for Work.Replay
	finished     bool
	next         *entry[T]
	onTurn       func() error // see Attempt.OnTurn
}

// A result is what is kept of an attempt until it is written or tried again.
type result struct {
	state     results.State
	cancelled bool // by its context, whose cause is err
	err       error
	cause     string
	took      time.Duration
	fields    fields
	last      *record.Long
	output    Output
}

func (e *entry[T]) discardResult() {
	res := e.result
	if res == nil {
		return
	}
	e.result = nil
	res.last.Close()
	if res.fields.spooled != nil {
		res.fields.spooled.Reset()
	}
	if res.output != nil {
		res.output.Close()
	}
}

func (e *entry[T]) discardCarried() {
	if e.carried != nil {
		e.carried.Reset()
		e.carried = nil
	}
}

// fields are an attempt's part of a record. They are borrowed from the attempt's
// buffer, and copied to a spool only if the record must wait, for its turn or
// for a retry.
type fields struct {
	borrowed []byte
	spooled  *spool.Buffer
	size     int // of spooled
}

func (f *fields) moveTo(store *spool.Store) (err error) {
	if len(f.borrowed) > 0 {
		f.spooled = new(store.Buffer())
		f.size, err = f.spooled.Write(f.borrowed)
	}
	f.borrowed = nil
	return err
}

// appendTo may be called only once on fields that are spooled.
func (f *fields) appendTo(dst []byte) ([]byte, error) {
	if f.spooled == nil {
		return append(dst, f.borrowed...), nil
	}
	dst = slices.Grow(dst, f.size)[:len(dst)+f.size]
	_, err := io.ReadFull(f.spooled, dst[len(dst)-f.size:])
	return dst, err
}
