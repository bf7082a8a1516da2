package fetch

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyABodyWithNoEndInSightIsTooSlow(t *testing.T) {
	const never = 3 * time.Hour
	for name, c := range map[string]struct {
		method       string
		stated, pace int64
		timed        bool
		want         time.Duration
	}{
		"heartbeat":            {"GET", -1, 10, false, 2 * time.Minute},
		"tarpit":               {"GET", 1 << 30, 10, false, 2 * time.Minute},
		"radio":                {"GET", -1, 40_000, false, time.Hour},
		"model at work":        {"POST", -1, 1, false, 15 * time.Minute},
		"small and slow":       {"GET", 30_000, 10, false, never},
		"large on a poor line": {"GET", 1 << 30, 2000, false, never},
		"export":               {"GET", -1, 100_000, false, never},
		"with a timeout":       {"GET", -1, 10, true, never},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &fetcher{settings: Settings{Stall: time.Minute}, timed: c.timed}
			b := f.boundsOf(&http.Request{Method: c.method}, c.stated)
			start := time.Now()
			for size := c.pace; time.Since(start) < never && b.checkPace(size) == nil; size += 10 * c.pace {
				time.Sleep(10 * time.Second)
			}
			if got := time.Since(start); got != c.want {
				t.Errorf("%s: ended after %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{
		"500": 500, "7b": 7, "64k": 64 << 10, "20MB": 20 << 20, "1.5G": 3 << 29, "2 GiB": 2 << 30, "1T": 1 << 40,
		"": 0, "0": 0, "-1": 0, "M": 0, "1X": 0, "1MM": 0, "1iB": 0, "1,5G": 0, "NaN": 0, "1e30": 0, "9999999T": 0,
	} {
		var got Size
		if err := got.Set(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
