package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/httplimit"
)

// An exchange is one request of an item: its own, or one that a redirect asked for.
type exchange struct {
	*fetcher
	a     *attempt
	task  context.Context
	stall *watchdog
	req   *http.Request
	part  *folder.Part // of the item's file, or nil
}

func (f *fetcher) do(task context.Context, a *attempt) pipeline.Outcome {
	o := f.step(task, a)
	if len(a.Fields) == 0 {
		a.Fields = append(a.Fields, unanswered...)
	}
	return o
}

// step makes a's next request. It adds no fields unless that gets a response to record.
func (f *fetcher) step(task context.Context, a *attempt) pipeline.Outcome {
	if err := f.turns.take(task); err != nil {
		return pipeline.Outcome{Err: err, Unknown: a.Value.hop.afterEffect()}
	}
	defer f.turns.release()
	waiting := a.Value.hop
	whole, err := wholeHop(a)
	if err != nil {
		return pipeline.Outcome{Err: atmost.Final(err), Fatal: true, Unknown: waiting.afterEffect()}
	}
	a.Value.hop = whole
	defer func() {
		if a.Value.hop == whole { // it may wait again, for a retry
			a.Value.hop = waiting
		}
	}()
	x := &exchange{fetcher: f, a: a, task: task, stall: f.watch(task, a.Value)}
	defer f.watchdogs.put(x.stall)
	job := a.Value // as it is before a redirect moves it on
	if x.req, err = f.request(x.stall.ctx, job); err != nil {
		return pipeline.Outcome{Err: atmost.Final(errors.New("not a valid URL")), Unknown: job.hop.afterEffect()}
	}
	once := !httplimit.Idempotent(x.req)
	if once {
		if err := a.LogIntent(); err != nil {
			return pipeline.Outcome{Err: err}
		}
	}
	if x.req.ContentLength >= smallBody {
		a.MarkBulky()
	}
	if f.folder != nil {
		x.askForRest()
		defer func() { x.part.Close() }()
	}
	o := x.send()
	failed := o.Err != nil
	if failed && once && !httplimit.NotApplied(o.Err) {
		o.Err, o.Unknown = atmost.Final(o.Err), true
	}
	o.Unknown = o.Unknown || (failed || o.Next != "") && a.Value.hop.afterEffect()
	x.noteHealth(job, o)
	return o
}

// request returns what job is to send next.
func (f *fetcher) request(ctx context.Context, job Job) (*http.Request, error) {
	d := details(job)
	var body io.Reader
	if d.HasBody && !job.hop.asGet() {
		body = strings.NewReader(d.Body)
	}
	req, err := http.NewRequestWithContext(ctx, f.methodOf(job), job.URL, body)
	if err != nil {
		return nil, err
	}
	req.Header = f.headers.of(job)
	if host := req.Header["Host"]; host != nil {
		req.Host = host[0]
	}
	if authorize(req); job.hop != nil {
		err = job.hop.redirect(req)
	}
	return req, err
}

// authorize sends the user and password of req's URL, unless a header has others.
func authorize(req *http.Request) {
	if user := req.URL.User; user != nil && req.Header["Authorization"] == nil {
		password, _ := user.Password()
		req.Header = req.Header.Clone()
		req.SetBasicAuth(user.Username(), password)
	}
}

// watch returns the watchdog of job's next request.
func (f *fetcher) watch(task context.Context, job Job) *watchdog {
	if f.isSafeItem(job) {
		return f.watchdogs.get(task, f.settings.Stall, f.settings.Stall)
	}
	return f.watchdogs.get(task, f.settings.FirstByte, f.settings.Stall)
}

func (x *exchange) send() pipeline.Outcome {
	resp, err := x.transport.RoundTrip(x.req)
	if err != nil {
		return x.broken(err)
	}
	x.stall.restart()
	if x.folder == nil || resp.StatusCode/100 != 2 { // a file is saved as it was sent
		decode(resp)
	}
	verdict := httplimit.Outcome(x.task, x.req, resp, nil)
	defer resp.Body.Close() // which Outcome may have replaced
	if verdict == nil && isRedirect(resp) {
		return x.follow(resp)
	}
	if coding := contentEncoding(resp); coding != "" && x.req.Method != http.MethodHead && !x.settings.Check {
		x.a.Fields = x.a.Fields.String("content_encoding", coding)
	}
	x.inspect(resp)
	o := x.receive(resp, verdict)
	if o.Err != nil && o.Next == "" && !errors.Is(o.Err, atmost.ErrThrottled) && !errors.Is(o.Err, atmost.ErrGaveUp) {
		if o.Next = x.renew(resp); o.Next == "" && x.part != nil {
			return x.rebuffed(resp.StatusCode, o)
		}
	}
	return o
}

// broken returns the outcome of an exchange that err cut short.
func (x *exchange) broken(err error) pipeline.Outcome {
	verdict := httplimit.Outcome(x.task, x.req, nil, err)
	switch {
	case x.stall.stalled():
		err = fmt.Errorf("stalled: no bytes for %v (see --stall)", x.stall.limit)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the connection closed before the response was complete")
	}
	if r, ok := remedyFor(err); ok {
		if r.final {
			verdict = atmost.Final(verdict)
		}
		return pipeline.Outcome{Err: reworded{verdict, r.text + ": " + err.Error()}, Cause: r.text}
	}
	return pipeline.Outcome{Err: reworded{verdict, err.Error()}, Cause: causeOf(err)}
}

// reworded keeps what an error tells the limiter, under a text for the record.
type reworded struct {
	error
	text string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.error }
