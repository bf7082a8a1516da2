// Package fetch is the work of "atmost fetch": it makes one HTTP request for
// each entry of a list.
package fetch

import (
	"cmp"
	"encoding/binary"
	"net/http"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/spool"
)

// Settings are the choices that only fetch has.
type Settings struct {
	Column      string
	Method      string   // for items that name none
	Headers     []string // each "Name: value" or "@file"
	AuthOrigins []string // where credentials among Headers may go
	Dir         string   // for bodies; "" to put them in the records
	Out         string   // the template of a file's name in Dir; "" for names that cannot clash
	Checksum    string   // the template of a file's checksum, or ""
	Check       bool     // no body is kept
	MaxSize     int64    // of a body; 0 for the defaults
	CACert      string
	LegacyTLS   bool
	Stall       time.Duration // 0 for no limit
	FirstByte   time.Duration // in place of Stall, until the answer to a POST or the like has begun
	UserAgent   string
	API         APISettings
}

// A Job is a request of the list, and how far redirects have taken it.
type Job struct {
	request.Request
	hop      *hop  // nil before the first redirect
	renewals uint8 // how often it has started over; see renew
	setbacks setbacks
	failed   bool // its latest request has
}

type (
	item    = pipeline.Item[Job]
	attempt = pipeline.Attempt[Job]
)

type fetcher struct {
	settings  Settings
	transport *transport
	headers   *headers
	turns     turns
	watchdogs watchdogPool
	health    health
	folder    *folder.Folder // nil without Dir
	naming    naming
	bodies    *spool.Store
	timed     bool // each attempt has a timeout
}

// Work checks the settings, and returns the work of fetching what src lists.
func Work(s Settings, common pipeline.Settings, src *input.Source) (work pipeline.Work[Job], err error) {
	f := &fetcher{
		settings: s, turns: newTurns(s.Slots(), common.Jobs),
		bodies: &spool.Store{Memory: spoolMemory}, timed: common.Timeout > 0,
	}
	if f.headers, err = newHeaders(s, common.Results); err != nil {
		return work, err
	}
	requests, err := newList(s, src, f.headers)
	if err != nil {
		return work, err
	}
	if f.naming, err = newNaming(s); err != nil {
		return work, err
	}
	requests.Used = append(requests.Used, f.naming.used()...)
	if f.transport, err = newTransport(s, common); err != nil {
		return work, err
	}
	if s.Dir != "" {
		allPrivate := f.headers.credential != "" && f.headers.named == nil
		if f.folder, err = folder.Open(s.Dir, allPrivate); err != nil {
			return work, err
		}
	}
	return pipeline.Work[Job]{
		Items: func(yield func(item, error) bool) {
			for e, err := range requests.All {
				it := item{Line: e.Number, Text: e.Text, Err: e.Err, Value: Job{Request: e.Request}}
				if err == nil && e.Err == nil {
					it.Key = request.Key(e.URL)
					it.Err, err = f.headers.checkOrigin(e.URL)
					if it.Withheld = it.Err != nil; !it.Withheld && err == nil {
						err = f.checkKey(&it, common.Unique)
					}
					if it.Err == nil && err == nil && f.folder != nil {
						it.Err, err = f.naming.vet(e.Request)
					}
				}
				if !yield(it, err) {
					return
				}
			}
		},
		Content:     f.content,
		Variant:     f.naming.variant,
		Describe:    describe,
		Label:       label,
		Do:          f.do,
		Options:     f.cost,
		Audit:       (&auditor{f, map[string]bool{}}).audit,
		DoneEarlier: f.doneEarlier,
		Identify:    f.folder != nil,
		Untried:     unanswered,
		List:        src.Info,
		Fraction:    src.Fraction,
		Preamble:    requests.Preamble,
	}, nil
}

var noDetails = &request.Details{}

func details(r Job) *request.Details { return cmp.Or(r.Details, noDetails) }

func (f *fetcher) method(d *request.Details) string {
	if d.HasBody {
		return cmp.Or(d.Method, f.settings.Method, http.MethodPost)
	}
	return cmp.Or(d.Method, f.settings.Method, http.MethodGet)
}

// methodOf returns the method of job's next request.
func (f *fetcher) methodOf(job Job) string {
	if job.hop.asGet() {
		return http.MethodGet
	}
	return f.method(details(job))
}

// isSafe reports whether a request of this method has no effect.
func isSafe(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// isSafeItem is isSafe for job's own request, whatever redirects have made of it.
func (f *fetcher) isSafeItem(job Job) bool { return isSafe(f.method(details(job))) }

// content is part of the results format: keys and file names follow from it.
func (f *fetcher) content(it *item) string {
	id, body := details(it.Value).Content()
	return f.contentWith(it.Value, id, body)
}

func (f *fetcher) contentWith(job Job, id, body string) string {
	d := details(job)
	b := make([]byte, 0, 256)
	add := func(parts ...string) {
		for _, part := range parts {
			b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
		}
	}
	add(f.method(d), job.URL, id, body)
	for _, h := range d.Headers {
		add(h.Name, h.Value)
	}
	if f.settings.Check { // its record has no body, so it must not count for a run that wants one
		add("check")
	}
	return string(b)
}

func describe(f record.Fields, it *item) record.Fields {
	return details(it.Value).Describe(f).String("url", request.Redact(it.Value.URL))
}

func label(f record.Fields, it *item) (record.Fields, bool) {
	if d := it.Value.Details; d != nil && d.HasLabel() {
		return d.Describe(f), true
	}
	return f, false
}

// unanswered holds the fields of an item that got no response.
var unanswered = record.Fields{}.Int("status", 0).Int("bytes", 0)
