package fetch

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/httplimit"
)

// The limiter tells a bad item from a bad host by how the host's other items fare.
// When none fares well, fetch asks once more for a page that the host has served.

const (
	probeFailures = 3 // in a row, before a probe
	leastPatience = time.Second
	mostPatience  = 20 * time.Second
	hostsKept     = 4096 // at least, and twice that at most
)

// health remembers the hosts that have lately served a page.
type health struct {
	mu          sync.Mutex
	fresh, aged map[string]*host // aged is dropped when fresh is full
}

type host struct {
	good     Job       // a request without effects that has succeeded
	failures int       // since the last success or probe
	since    time.Time // of the first of those

	// Under a tight limit a probe would take the turn that an item is waiting for.
	// So a host gets twice as long as it last took to recover.
	patience time.Duration
	probing  <-chan struct{} // closed once the latest probe has ended
}

// find needs the lock. It returns nil for a host that is not known, unless add.
func (h *health) find(key string, add bool) *host {
	if known := h.fresh[key]; known != nil {
		return known
	}
	known := h.aged[key]
	if known == nil && !add {
		return nil
	} else if known == nil {
		known = &host{patience: leastPatience}
	}
	if h.fresh == nil || len(h.fresh) >= hostsKept {
		h.fresh, h.aged = map[string]*host{}, h.fresh
	}
	h.fresh[key] = known
	return known
}

// served notes a success of job, which may be asked for again if it is safe.
func (h *health) served(key string, job Job, safe bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.find(key, safe)
	if known == nil {
		return
	}
	if job.failed && known.failures > 0 {
		known.patience = min(max(2*time.Since(known.since), leastPatience), mostPatience)
	}
	if known.failures = 0; safe {
		known.good = job
	}
}

// failed notes a failure that may pass, and calls probe if it is time for one.
func (h *health) failed(key string, probe func(Job) <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.find(key, false)
	if known == nil || known.busy() {
		return
	}
	if known.failures++; known.failures == 1 {
		known.since = time.Now()
	}
	if known.failures >= probeFailures && time.Since(known.since) >= known.patience {
		known.failures, known.probing = 0, probe(known.good)
	}
}

func (h *host) busy() bool {
	select {
	case <-h.probing:
		return false
	default:
		return h.probing != nil
	}
}

// isProbe reports whether job's next request can serve as a probe.
func (f *fetcher) isProbe(job Job) bool {
	return f.isSafeItem(job) && !details(job).HasBody
}

func (f *fetcher) doneEarlier(it *item) {
	if it.Err == nil && f.isProbe(it.Value) {
		f.health.served(it.Key, it.Value, true)
	}
}

// noteHealth is given the job as it was sent.
func (x *exchange) noteHealth(job Job, o pipeline.Outcome) {
	switch {
	case o.Err == nil:
		x.health.served(x.a.Key, job, x.isProbe(job))
		x.a.Value.failed = false
	case o.Next == "" && !errors.Is(o.Err, atmost.ErrFinal) && !errors.Is(o.Err, atmost.ErrGaveUp):
		x.a.Value.failed = true
		f := x.fetcher
		f.health.failed(x.a.Key, func(good Job) <-chan struct{} {
			return x.a.Probe(func(task context.Context) error { return f.probe(task, good) })
		})
	}
}

// probe sends job again, for the head of its answer alone.
func (f *fetcher) probe(task context.Context, job Job) error {
	stall := f.watch(task, job)
	defer f.watchdogs.put(stall)
	req, err := f.request(stall.ctx, job)
	if err != nil {
		return err
	}
	req.Header = req.Header.Clone()
	req.Header.Set("Cache-Control", "no-cache") // a cache would hide an outage
	resp, err := f.transport.RoundTrip(req)
	verdict := httplimit.Outcome(task, req, resp, err)
	if err == nil {
		drain(resp, stall)
		resp.Body.Close()
	}
	if verdict != nil && !errors.Is(verdict, atmost.ErrThrottled) && (err != nil || resp.StatusCode >= http.StatusInternalServerError) {
		return atmost.Throttled(verdict, 0) // a probe has no retries, so a plain fault would not count
	}
	return verdict
}
