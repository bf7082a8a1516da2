package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
	"github.com/atmost/atmost/httplimit"
)

const (
	// A file of this length is kept from its first byte, in case of a kill. A shorter
	// one is kept once it has broken off or taken keptAfter, which spares most files the cost.
	keptAtOnce = 256 << 10
	keptAfter  = 50 * time.Millisecond

	// An attempt has made progress if it got leastGain bytes, or one of mostPieces of the file.
	leastGain  = 4 << 10
	mostPieces = 1000

	// An item gets this many free attempts that do not add to an earlier part. Then it
	// gets no ranges, so that it spends its retries and ends.
	freeStarts = 5

	// After this many errors in a row for a range, the whole file is asked for once.
	mostRebuffs = 3
)

var errMisfit = errors.New("the server did not send the rest of the file")

// setbacks are what an item's download has met with in this run.
type setbacks struct {
	starts     uint8 // see freeStarts
	rebuffs    uint8 // see mostRebuffs
	mismatched bool  // it has had a wrong checksum
}

// wantsWhole reports whether x's request is for a whole file, which may come in pieces.
func (x *exchange) wantsWhole() bool {
	h := x.headers.of(x.a.Value)
	return x.req.Method == http.MethodGet && x.req.Body == nil && h["Range"] == nil && h["If-Range"] == nil
}

// resumable reports whether x's request may ask for a range.
func (x *exchange) resumable() bool { return x.wantsWhole() && x.a.Value.setbacks.starts < freeStarts }

// canKeep reports whether the rest of a file could be told from that of another.
func (x *exchange) canKeep(s folder.Source) bool {
	return x.resumable() && (s.Validator != "" || x.naming.checksum != nil)
}

// askForRest makes x's request go on from the part that an earlier attempt or run has left.
func (x *exchange) askForRest() {
	part := x.folder.Reopen(x.a.Identity())
	if part == nil || !x.canKeep(part.Source) {
		part.Discard()
		return
	}
	if x.part = part; x.a.Value.setbacks.rebuffs == mostRebuffs {
		return
	}
	x.req.Header = x.req.Header.Clone()
	x.req.Header.Set("Range", fmt.Sprintf("bytes=%d-", part.Size))
	if v := part.Source.Validator; v != "" {
		x.req.Header.Set("If-Range", v)
	}
}

// rebuffed is given the failure of an item that has a part. Servers turn a range down
// with all kinds of status, so only a request without one tells whether the part is to
// blame. It is kept until such a request succeeds.
func (x *exchange) rebuffed(status int, o pipeline.Outcome) pipeline.Outcome {
	count := &x.a.Value.setbacks.rebuffs
	if !mayRefuseRange(status) || *count > mostRebuffs {
		return o
	}
	last := errors.Is(o.Err, atmost.ErrFinal) || status == http.StatusForbidden || atmost.RetriesLeft(x.task) == 0
	if *count++; last {
		*count = max(*count, mostRebuffs)
	}
	if *count == mostRebuffs {
		return x.freeStart(o)
	}
	return o
}

// startOver throws the part away, and has the item tried again at no cost.
func (x *exchange) startOver(o pipeline.Outcome) pipeline.Outcome {
	x.part.Discard()
	return x.freeStart(o)
}

func (x *exchange) freeStart(o pipeline.Outcome) pipeline.Outcome {
	x.a.Value.setbacks.starts++
	o.Next = x.a.Key
	return o
}

// A fit is how a successful response stands to the part that x had.
type fit int

const (
	whole   fit = iota // it starts at the first byte
	ignored            // so it does, although the part was good
	rest               // it goes on from the part
	misfit             // it is of no use
	asIs               // its range, if any, is the user's affair, or counts an API's rows
)

// sourceOf returns what resp is a piece of. stated is the length of its body.
func (x *exchange) sourceOf(resp *http.Response, stated int64) (folder.Source, fit) {
	h := resp.Header
	s := folder.Source{Length: stated, Encoding: contentEncoding(resp), Leaf: leafOf(x.req.URL), Filename: filenameIn(h)}
	piece := resp.StatusCode == http.StatusPartialContent
	if !x.wantsWhole() || piece && x.part == nil && !countsBytes(h) {
		return s, asIs
	}
	if !strings.EqualFold(h.Get("Accept-Ranges"), "none") {
		s.Validator = validatorIn(h)
	}
	first, length, ranged := contentRange(h)
	if ranged = ranged && (piece || x.part != nil); ranged {
		s.Length = length
	}
	partial := ranged && (first > 0 || piece && length < 0) || !ranged && piece
	switch p := x.part; {
	case p == nil && partial:
		return s, misfit
	case p == nil:
		return s, whole
	case partial && ranged && first == p.Size && sameFile(p.Source, s, h) && max(s.Length, p.Source.Length) >= 0: // or its end could not be told
		return s, rest
	case partial, s.Validator == p.Source.Validator && s.Length >= 0 && s.Length == p.Source.Length-p.Size: // a range, but which?
		return s, misfit
	case sameFile(p.Source, s, h):
		return s, ignored
	}
	return s, whole
}

// download saves a successful response as the item's file, or as more of it.
func (x *exchange) download(body *watchedBody, buf *bodyBuffer) pipeline.Outcome {
	a := x.a
	source, fit := x.sourceOf(body.resp, body.bounds.stated)
	body.resp.Header = nil // it may be larger than all else that the exchange holds
	status, past := body.resp.StatusCode, &a.Value.setbacks
	if status == http.StatusPartialContent && fit != asIs && fit != misfit {
		status = http.StatusOK // the record is of the file, and not of its last piece
	}
	x.addStatus(status)
	switch past.rebuffs = 0; {
	case fit == misfit:
		a.Fields = a.Fields.Int("bytes", 0)
		if x.part == nil {
			return pipeline.Outcome{Err: atmost.Final(errors.New("the server sent a part of the file, although none was asked for"))}
		}
		return x.startOver(pipeline.Outcome{Err: errMisfit})
	case fit == rest:
		x.part.Source.Length = max(x.part.Source.Length, source.Length)
		source, body.size = x.part.Source, x.part.Size
	case x.part != nil:
		x.part.Discard()
		x.part = nil
	}
	from := body.size
	body.bounds = x.boundsOf(x.req, source.Length)
	body.bounds.before = from

	t, err := x.target(source.Filename)
	if err != nil {
		a.Fields = a.Fields.Int("bytes", 0)
		return pipeline.Outcome{Err: atmost.Final(err)}
	}
	if err = x.save(&t, source, body, buf); err == nil {
		file := stored{Checksum: t.Sum.String(), Bytes: body.size, File: x.folder.Path(t.Name)}
		if t.Chosen {
			file.Filename = source.Filename
		}
		a.Fields = file.appendTo(a.Fields)
		return pipeline.Outcome{}
	}
	a.Fields = a.Fields.Int("bytes", body.size)
	o := x.unreceived(body, err)
	refusal, refused := errors.AsType[*folder.Refusal](err)
	_, exceeded := errors.AsType[*boundError](err)
	switch {
	case fit == rest && errors.Is(err, errMisfit):
		return x.startOver(o)
	case refused && refusal.Cause == folder.Mismatch && !past.mismatched && (fit == rest || fit != asIs && source.Length < 0):
		past.mismatched = true // the pieces may have been of two files, or a break may have looked like the end
		return x.startOver(o)
	case (refused || exceeded) && (source.Length < 0 || source.Length > body.bounds.most):
		x.part.Discard() // any other may yet be finished, with more room or time
	case x.part != nil && x.part.Size > 0 && x.canKeep(source):
		x.part.Keep(a.Identity())
	}
	if body.err != nil && x.part.Kept() && fit != ignored && isProgress(body.size-from, source.Length) &&
		!errors.Is(o.Err, atmost.ErrFinal) && !errors.Is(x.task.Err(), context.Canceled) {
		if o.Next, a.Value.renewals = a.Key, 0; fit != rest {
			past.starts++
		}
	}
	return o
}

// isProgress keeps a server that sends a byte at a time from being asked without end.
func isProgress(gain, length int64) bool {
	return gain >= leastGain || gain > 0 && length >= 0 && gain >= length/mostPieces
}

// target returns the item's file, which follows from its own request and not from a redirect's.
func (x *exchange) target(filename string) (folder.Target, error) {
	a, own := x.a, x.req
	if a.Value.hop != nil {
		own, _ = x.request(x.task, Job{Request: a.Value.Request}) // it has been made before
	}
	t, err := x.naming.target(a.Value.Request, filename)
	t.Owner, t.Private = a.Identity(), carriesCredential(own)
	switch {
	case t.Chosen && isSafe(own.Method): // the file stays its own if its id or its row is edited
		t.Owner = results.KeyOf(x.contentWith(a.Value, "", details(a.Value).Body))
	case httplimit.Idempotent(own): // its repeats have the same answer, and share a file
		t.Owner = a.ContentKey()
	}
	if !t.Chosen {
		t.Name = folder.NameFor(own.URL, t.Owner)
	}
	return t, err
}

// save adds body to x's part, or to a new one, and makes that the file of t. It leaves
// the size of the file, or of as much as there is, in body.
func (x *exchange) save(t *folder.Target, source folder.Source, body *watchedBody, buf *bodyBuffer) error {
	if max(source.Length, body.size) > body.bounds.most {
		return body.bounds.tooLarge()
	}
	x.stall.pause() // a file that is there may take long to check
	size, there, err := x.folder.Claim(t, source.Length)
	x.stall.restart()
	if err != nil || there {
		x.part.Discard()
		drain(body.resp, x.stall)
		body.size = size
		return err
	}
	if x.part == nil {
		if x.part, err = x.folder.Begin(t, source); err != nil {
			return err
		}
	}
	switch err = x.fill(t, body, buf); {
	case err != nil:
		return err
	case source.Length >= 0 && body.size > source.Length:
		x.part.Discard()
		body.err = errMisfit
	case body.size < source.Length: // a server may send less than the range that was asked for
		body.err = io.ErrUnexpectedEOF
	default:
		return x.part.Finish(t)
	}
	return body.err
}

// fill adds body to x's part, and sees to it that a kill loses little of that.
func (x *exchange) fill(t *folder.Target, body *watchedBody, buf *bodyBuffer) error {
	defer body.stored()
	part, item := x.part, x.a.Identity()
	switch {
	case part.Kept() || !x.canKeep(part.Source):
	case part.Source.Length >= keptAtOnce:
		part.Keep(item)
	default:
		kept := make(chan struct{})
		timer := time.AfterFunc(keptAfter, func() { part.Keep(item); close(kept) })
		defer func() {
			if !timer.Stop() {
				<-kept
			}
		}()
	}
	counted := &countedBody{body, x.a.Transfer(part.Size, part.Source.Length)}
	if length := part.Source.Length; length >= 0 { // only a Content-Length is enforced by the transport
		counted.body = io.LimitReader(body, min(length-part.Size, math.MaxInt64-1)+1)
	}
	return part.Append(t, counted, buf[:], x.settings.MaxSize > 0)
}

// A countedBody shows in the display.
type countedBody struct {
	body     io.Reader
	transfer *progress.Transfer
}

func (c *countedBody) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	c.transfer.Add(n)
	return n, err
}
