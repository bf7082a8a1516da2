package fetch

import (
	"fmt"
	"math"
	"net/http"
	"time"
)

// The sizes at which a body ends, unless the user gives one.
const (
	maxBody         = 16 << 20 // in a record
	maxErrorBody    = 1 << 20  // is cut there, whatever the user gives
	maxUnstatedFile = 16 << 30 // a file whose length the server has not stated
)

// A body is taken for endless if it trickles for a whole window, or if it has no stated
// length and has long flowed no faster than a radio station. Paces are in bytes a second.
const (
	tricklePace   = 1 << 10
	trickleWindow = 2 * time.Minute
	answerWindow  = 15 * time.Minute // for a POST: model APIs send blank lines while they work

	streamPace = 64 << 10
	streamTime = time.Hour
)

// A boundError fails its item alone, and for good.
type boundError struct{ text string }

func (e *boundError) Error() string { return e.text }

func exceeds(format string, args ...any) error { return &boundError{fmt.Sprintf(format, args...)} }

// bounds keep one body from going on for ever.
type bounds struct {
	stated int64 // its length, or -1
	most   int64
	advice string // for a body above most

	window       time.Duration // 0 for no bound on the pace
	began, since time.Time     // of the body, and of this window
	before       int64         // the bytes that came before this window
}

func (f *fetcher) boundsOf(req *http.Request, stated int64) bounds {
	b := bounds{stated: stated, most: math.MaxInt64}
	switch {
	case f.settings.MaxSize > 0:
		b.most, b.advice = f.settings.MaxSize, " (see --max-size)"
	case f.folder == nil:
		b.most, b.advice = maxBody, "; use -o DIR to save it to a file, or raise --max-size"
	case b.stated < 0:
		b.most, b.advice = maxUnstatedFile, " and has no stated length; if it does end, give --max-size"
	}
	if !f.timed && f.settings.Stall > 0 {
		if b.window = max(trickleWindow, f.settings.Stall); !isSafe(req.Method) {
			b.window = max(answerWindow, f.settings.Stall)
		}
	}
	return b
}

func (b *bounds) tooLarge() error {
	return exceeds("the body is larger than %v%s", Size(b.most), b.advice)
}

// checkPace is called whenever bytes arrive, with how many have so far.
func (b *bounds) checkPace(size int64) error {
	if b.window == 0 {
		return nil
	}
	now := time.Now()
	if b.began.IsZero() {
		b.began, b.since = now, now
	}
	if now.Sub(b.since) < b.window {
		return nil
	}
	pace, age := float64(size-b.before)/now.Sub(b.since).Seconds(), now.Sub(b.began)
	b.since, b.before = now, size
	const slow = "the body seems endless: under %v a second for %.0f minutes; give --timeout to wait longer"
	switch {
	case b.stated >= 0 && float64(b.stated-size) <= pace*streamTime.Seconds(): // its end is in sight
	case pace < tricklePace:
		return exceeds(slow, Size(tricklePace), b.window.Minutes())
	case b.stated < 0 && age >= streamTime && float64(size) < streamPace*age.Seconds():
		return exceeds(slow, Size(streamPace), streamTime.Minutes())
	}
	return nil
}
