package fetch

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheFirstByteOfAPostMayTakeLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fetcher{settings: Settings{Stall: DefaultStall, FirstByte: DefaultFirstByte}}
		for _, c := range []struct {
			method string
			event  func(*watchdog)
			want   time.Duration
		}{
			{http.MethodPost, (*watchdog).restart, 10 * time.Minute},
			{http.MethodPost, (*watchdog).reset, time.Minute},
			{http.MethodGet, (*watchdog).restart, time.Minute},
		} {
			f.watchdogs.put(f.watchdogs.get(t.Context(), time.Second, time.Second)) // to be reused
			f.settings.Method = c.method
			w := f.watch(t.Context(), Job{})
			done := w.ctx.Done()
			time.Sleep(30 * time.Second)
			c.event(w)
			start := time.Now()
			if <-done; time.Since(start) != c.want {
				t.Errorf("%s stalled after %v, want %v", c.method, time.Since(start), c.want)
			}
		}
	})
}
