package redislimit

import (
	"context"
	_ "embed"
	"maps"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost/backend"
)

//go:embed clearpause.lua
var clearPauseLua string

var clearPauseScript = redis.NewScript(stateLua + recordsLua + clearPauseLua)

// ClearPause ends the pause of a throttled key, or with "" that of the tasks that have
// no key, and reports whether there was one. The processes that are sitting it out go
// on within a fifth of a lease.
func (b *Backend) ClearPause(ctx context.Context, key string) (bool, error) {
	cleared, err := b.run(ctx, clearPauseScript, key, url.QueryEscape(key)).Bool()
	if err != nil {
		return false, b.explain(err)
	}
	return cleared, nil
}

// A pauseTable is the ends of a member's pauses, by key. It is told the time.
type pauseTable struct {
	unsent  map[string]time.Time
	watched map[string]time.Time // those that the limiter sits out, and that may be cleared
	askAt   time.Time            // when to ask whether they have been
}

func extend(ends *map[string]time.Time, key string, to time.Time) {
	if *ends == nil {
		*ends = map[string]time.Time{}
	}
	if to.After((*ends)[key]) {
		(*ends)[key] = to
	}
}

func (t *pauseTable) add(key string, ends time.Time) { extend(&t.unsent, key, ends) }

// watch notes a pause, if it is long enough to ask about.
func (t *pauseTable) watch(now time.Time, p backend.KeyPause, heartbeat time.Duration) {
	if p.For <= heartbeat {
		return
	}
	if !t.watching() {
		t.askAt = now.Add(heartbeat)
	}
	extend(&t.watched, p.Key, now.Add(min(p.For, longestPause)))
}

func (t *pauseTable) watching() bool { return t.watched != nil }

// stamp fills in the table's part of r.
func (t *pauseTable) stamp(now time.Time, r *request, heartbeat time.Duration) {
	r.pauses, t.unsent = t.unsent, nil
	if t.watching() && !now.Before(t.askAt) {
		maps.DeleteFunc(t.watched, func(_ string, ends time.Time) bool { return !ends.After(now) })
		if t.askAt = now.Add(heartbeat); len(t.watched) == 0 {
			t.watched = nil
		}
	}
	r.paused = t.watching()
}

// clear returns those of keys that are watched, but for any that has been paused anew.
func (t *pauseTable) clear(keys []string) (cleared []string) {
	for _, key := range keys {
		if !t.watched[key].IsZero() && t.unsent[key].IsZero() {
			delete(t.watched, key)
			cleared = append(cleared, key)
		}
	}
	return cleared
}
