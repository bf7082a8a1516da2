package fetch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/httplimit"
)

const (
	// smallBody is the size from which an exchange moves data more than it waits.
	smallBody = 60 << 10

	// A body of inlineBody or more goes through the spool, which holds
	// spoolMemory of them all in memory.
	inlineBody  = 8 << 10
	spoolMemory = 16 << 20
)

// A bodyBuffer is all the memory that an exchange has for its body.
type bodyBuffer [32 << 10]byte

var bodyBuffers = sync.Pool{New: func() any { return new(bodyBuffer) }}

// A watchedBody holds off the stall timer, ends at its bounds, and keeps read
// errors apart from those of whatever it is copied to.
type watchedBody struct {
	x      *exchange
	resp   *http.Response
	bounds bounds
	size   int64
	err    error

	storing bool // it has entered the backlog, for what it last read
}

// stored must follow the last Read.
func (w *watchedBody) stored() {
	if w.storing {
		w.storing = false
		w.x.transport.backlog.leave()
	}
}

func (w *watchedBody) Read(p []byte) (int, error) {
	if w.stored(); w.err != nil {
		return 0, w.err
	}
	n, err := w.resp.Body.Read(p)
	if err == nil {
		w.x.stall.reset()
		err = w.bounds.checkPace(w.size + int64(n))
	}
	if room := w.bounds.most - w.size; int64(n) > room {
		n, err = int(room), w.bounds.tooLarge()
	}
	if w.size += int64(n); w.size >= smallBody {
		w.x.a.MarkBulky()
		if w.storing = w.resp.ProtoMajor == 2; w.storing {
			w.x.transport.backlog.enter()
		}
	}
	if err != io.EOF { //nolint:errorlint // a wrapped one is a body that broke off
		w.err = err
	}
	return n, err
}

// receive reads the response into the record or a file.
func (x *exchange) receive(resp *http.Response, verdict error) pipeline.Outcome {
	a := x.a
	failed := verdict != nil || resp.StatusCode/100 != 2
	if x.settings.Check {
		x.addStatus(resp.StatusCode)
		drain(resp, x.stall)
		if a.Fields = a.Fields.Int("bytes", 0); failed {
			return rejected(resp, verdict)
		}
		return pipeline.Outcome{}
	}
	length := resp.ContentLength
	if x.req.Method == http.MethodHead {
		length = 0
	}
	body := &watchedBody{x: x, resp: resp, bounds: x.boundsOf(x.req, length)}
	defer body.stored()
	buf := bodyBuffers.Get().(*bodyBuffer)
	defer bodyBuffers.Put(buf)
	if x.folder != nil && !failed {
		return x.download(body, buf)
	}
	resp.Header = nil // it may be larger than all else that the exchange holds
	x.addStatus(resp.StatusCode)

	var err error
	switch {
	case failed:
		body.bounds.most = maxErrorBody
		if err = x.keep(body, buf, true); err == nil {
			return rejected(resp, verdict)
		}
		body.err = nil // a part of an error page will do
	case body.bounds.stated > body.bounds.most:
		a.Fields, err = a.Fields.Int("bytes", 0), body.bounds.tooLarge()
	default:
		err = x.keep(body, buf, false)
	}
	if err == nil && body.err == nil {
		return pipeline.Outcome{}
	}
	return x.unreceived(body, err)
}

func (x *exchange) addStatus(status int) {
	a := x.a
	a.Fields = a.Fields.Int("status", int64(status))
	if h := a.Value.hop; h != nil {
		a.Fields = a.Fields.String("final_url", request.Redact(h.url))
	}
}

// unreceived returns the outcome of a body that could not be read, or else stored because of err.
func (x *exchange) unreceived(body *watchedBody, err error) pipeline.Outcome {
	if refusal, ok := errors.AsType[*folder.Refusal](err); ok {
		return pipeline.Outcome{Err: atmost.Final(err), Cause: refusal.Cause}
	}
	if bound, ok := errors.AsType[*boundError](cmp.Or(body.err, err)); ok {
		return pipeline.Outcome{Err: atmost.Final(bound)}
	}
	if body.err != nil {
		return x.broken(body.err)
	}
	return pipeline.Outcome{Err: atmost.Final(err), Fatal: true}
}

// A body that is not wanted is read up to this size and for this time, so that its
// connection can be used again. Beyond those, a new connection is cheaper.
const (
	drainSize = 64 << 10
	drainTime = 50 * time.Millisecond
)

// drain discards resp's body. stall is the watchdog of its request.
func drain(resp *http.Response, stall *watchdog) {
	if resp.ProtoMajor == 1 && resp.ContentLength != 0 && resp.ContentLength <= drainSize {
		stall.limit = drainTime
		stall.restart()
		_, _ = io.CopyN(io.Discard, resp.Body, drainSize+1)
	}
}

// rejected returns the outcome of a response that is no success.
func rejected(resp *http.Response, verdict error) pipeline.Outcome {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	if verdict == nil { // a redirect that cannot be followed, or a 304
		verdict = atmost.Final(errors.New(status))
	}
	if answer, ok := errors.AsType[*httplimit.StatusError](verdict); ok && answer.Message != "" {
		status += ": " + answer.Message
	}
	return pipeline.Outcome{Err: reworded{verdict, status}, Cause: status}
}

// keep puts body in the record: if it breaks off, only if a part will do. It
// returns a failure to store it, and leaves one to read it in body.
func (x *exchange) keep(body *watchedBody, buf *bodyBuffer, partWillDo bool) (err error) {
	a := x.a
	n, _ := io.ReadFull(body, buf[:inlineBody])
	size := int64(n)
	if n == inlineBody {
		rest := io.MultiReader(bytes.NewReader(buf[:n]), body)
		if a.Last, err = record.ReadLong("body", x.bodies, rest, buf[n:]); err == nil && x.settings.API.ParseJSON && body.err == nil {
			err = a.Last.AsJSON("json")
		}
		if err != nil {
			err = fmt.Errorf("keeping a body in the temporary folder: %w", err)
		}
		size = a.Last.Size()
	}
	if err != nil || body.err != nil && !partWillDo {
		a.Last.Close()
		a.Fields, a.Last = a.Fields.Int("bytes", size), nil
		return err
	}
	if body.err != nil {
		a.Fields = a.Fields.Bool("body_truncated", true)
	}
	if a.Fields = a.Fields.Int("bytes", size); a.Last == nil {
		x.addBody(buf[:n])
	}
	return nil
}
