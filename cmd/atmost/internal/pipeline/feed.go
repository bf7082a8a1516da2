package pipeline

import (
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// A feeder gives each item its key, and with that its record of an earlier run.
type feeder[T any] struct {
	*pipeline[T]
	yield func(*entry[T]) bool
	seen  results.Tally
	label record.Fields // a buffer

	// An item that finds only a record with another label is either that item, edited,
	// or a second one with the same content. It waits here for the record's owner to show up.
	doubtful     []*entry[T]
	doubtfulSize int
}

// The bytes of items that may be in doubt, each counted as its text and entrySize.
const mostDoubtful, entrySize = 8 << 20, 400

// feed yields the items that need an attempt, and deals with the others.
func (p *pipeline[T]) feed(yield func(*entry[T]) bool) {
	f := &feeder[T]{pipeline: p, yield: yield}
	defer f.seen.Close()
	for item, err := range p.work.Items {
		if err != nil {
			p.stop.fail(err)
			f.settleDoubts(0)
			return
		}
		if p.stop.stopping() || !f.take(&entry[T]{Item: item}) || !f.settleDoubts(mostDoubtful) {
			return
		}
	}
	if f.settleDoubts(0) {
		p.counts.AllRead.Store(true)
	}
}

// The methods that return only a bool report whether to go on.

func (f *feeder[T]) take(e *entry[T]) bool {
	s := &f.settings
	if !e.Repeat && (s.Unique || f.work.Identify || s.Results != "") {
		if e.hasContent() {
			e.key = results.KeyOf(f.work.Content(&e.Item))
		} else {
			e.key = results.KeyOf("\x00" + e.Text)
		}
		if err := f.count(e); err != nil {
			return f.pass(e, false, err)
		}
	}
	switch {
	case e.Repeat:
		f.counts.Repeats.Add(1)
		return f.pass(e, false, nil)
	case s.Results == "":
		return f.pass(e, true, nil)
	}
	return f.resume(e, true)
}

func (e *entry[T]) hasContent() bool { return e.Err == nil || e.Withheld }

// count numbers e, and marks it as a Repeat if Unique skips it.
func (f *feeder[T]) count(e *entry[T]) error {
	unique := f.settings.Unique && e.Text != ""
	if unique && e.Err == nil && f.work.Variant != nil {
		if variant := f.work.Variant(&e.Item); variant != "" {
			before, err := f.seen.Add(results.KeyOf("\x00" + string(e.key[:]) + variant))
			if e.Repeat = before > 0; e.Repeat || err != nil {
				return err
			}
			unique = false
		}
	}
	err := f.number(e)
	e.Repeat = unique && e.repeat > 0
	return err
}

// number gives e the next key of those for its content. The results file notes the first
// item that it has a record of, which spares a long resume the tally's disk.
func (f *feeder[T]) number(e *entry[T]) (err error) {
	first := e.key.Repeat(-e.repeat)
	var recorded, met bool
	f.recorder.consult(func(file *results.File) { recorded, met = file.Meet(first) })
	if e.repeat = 0; !recorded || met {
		if e.repeat, err = f.seen.Add(first); recorded {
			e.repeat++
		}
	}
	e.key = first.Repeat(e.repeat)
	return err
}

func (f *feeder[T]) resume(e *entry[T], mayWait bool) bool {
	match, err := f.claim(e, mayWait)
	if err != nil {
		return f.pass(e, false, err)
	}
	if match == results.Spare && mayWait {
		f.doubtful, f.doubtfulSize = append(f.doubtful, e), f.doubtfulSize+len(e.Text)+entrySize
		return true
	}
	todo, succeeded, err := f.recorder.resume(e, results.Amendment{Relabel: match == results.Spare, Label: f.label})
	if succeeded && f.work.DoneEarlier != nil {
		f.work.DoneEarlier(&e.Item)
	}
	return f.pass(e, todo, err)
}

// claim changes e's key to that of its record, or to one that no other item's record has.
func (f *feeder[T]) claim(e *entry[T], mayWait bool) (match results.Match, err error) {
	labeled, key := false, e.key
	f.recorder.consult(func(file *results.File) {
		if f.work.Label == nil || !e.hasContent() || !file.HasEqual(key) {
			return
		}
		if f.label, labeled = f.work.Label(f.label[:0], &e.Item); labeled {
			key, match, err = file.Match(key, results.LabelOf(f.label))
		}
	})
	switch {
	case match == results.Spare && mayWait:
		return match, err
	case match != results.NoMatch:
		e.key, e.repeat = key, e.repeat+key.Since(e.key)
		return match, err
	}
	for err == nil && (labeled || e.repeat > 0) {
		var recorded, taken bool
		f.recorder.consult(func(file *results.File) { recorded, taken = file.Has(e.key) })
		if !recorded || !labeled && !taken {
			break
		}
		err = f.number(e)
	}
	return match, err
}

// settleDoubts ends the wait of the oldest items, until the rest have at most this size.
func (f *feeder[T]) settleDoubts(size int) bool {
	for f.doubtfulSize > size {
		e := f.doubtful[0]
		f.doubtful[0], f.doubtful, f.doubtfulSize = nil, f.doubtful[1:], f.doubtfulSize-len(e.Text)-entrySize
		if f.stop.stopping() || !f.resume(e, false) {
			return false
		}
	}
	return true
}

// pass counts e as read, and hands it on if it is to be done.
func (f *feeder[T]) pass(e *entry[T], todo bool, err error) bool {
	if err != nil {
		f.stop.abort(err)
		return false
	}
	if f.counts.Read.Add(1); !todo {
		return true
	}
	f.recorder.expect(e)
	switch {
	case e.replay:
		f.recorder.finish(e)
	case e.Err != nil:
		f.stop.enter() // or a drain could end the run before this is recorded
		f.giveUp(e, e.Err)
		f.stop.leave()
	case !f.yield(e):
		return false
	}
	f.ahead.wait(f.stop.draining)
	return true
}
