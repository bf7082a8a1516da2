package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/atmost/atmost"
)

// A Subject is what the display shows.
type Subject struct {
	Limiter  *atmost.Limiter
	Counts   *Counts
	Fraction func() float64 // of the list that has been read, or 0; may be nil
}

// A meter turns snapshots of a run into frames.
type meter struct {
	Subject
	color  bool
	recent []sample // those within rateSpan, and the one before
	speed  speedometer
}

type sample struct {
	at    time.Duration
	count int64
}

const (
	rateSpan  = 10 * time.Second
	keysShown = 5
)

// A view is a run at one moment.
type view struct {
	done, failed int64 // done includes failed and skipped
	total        int64 // 0 if not known
	exact        bool
	rate         float64
	bytes        bytesView
	stats        atmost.Stats
	keys         []atmost.KeyStats // busiest first
}

// A bytesView is the downloads of a run at one moment.
type bytesView struct {
	received, speed float64
	fraction, left  float64
	estimated       bool // those two are set
}

func (m *meter) snapshot(elapsed time.Duration) view {
	c := m.Counts
	now := sample{elapsed, c.finished()}
	v := view{done: now.count + c.skipped(), failed: c.Failed.Load(), exact: c.AllRead.Load(), stats: m.Limiter.Stats()}
	if v.exact {
		v.total = c.Read.Load()
	} else if m.Fraction != nil && m.Fraction() > 0 {
		v.total = int64(float64(c.Read.Load()) / m.Fraction())
	}

	if m.recent == nil {
		m.recent = []sample{{}}
	}
	// A slow run is averaged over longer, so that its rate is not mostly zero.
	for len(m.recent) > 1 && elapsed-m.recent[1].at > rateSpan && now.count-m.recent[1].count >= 20 {
		m.recent = m.recent[1:]
	}
	v.rate = float64(now.count-m.recent[0].count) / (elapsed - m.recent[0].at).Seconds()
	if now.count != m.recent[len(m.recent)-1].count {
		m.recent = append(m.recent, now)
	}

	b, received := &v.bytes, c.volume.received.Load()
	b.received, b.speed = float64(received), m.speed.read(sample{elapsed, received})
	b.fraction, b.left, b.estimated = c.volume.estimate(v.total, v.done, v.failed, c.skipped())

	v.keys = slices.DeleteFunc(m.Limiter.Keys(), func(k atmost.KeyStats) bool { return k.Key == "" })
	slices.SortStableFunc(v.keys, func(a, b atmost.KeyStats) int {
		return cmp.Compare(b.Running+b.Waiting, a.Running+a.Waiting)
	})
	return v
}

const (
	plain  = ""
	red    = "31"
	green  = "32"
	yellow = "33"
	faint  = "2"
)

type span struct{ style, text string }

func (m *meter) frame(v view, width, height int) []string {
	counts := []span{{plain, number(v.done) + " done  "}, {plain, number(v.failed) + " failed"},
		{plain, fmt.Sprintf("  %s running  %s waiting", number(int64(v.stats.Running)), number(int64(v.stats.Waiting)))}}
	if v.failed > 0 {
		counts[1].style = red
	}
	if len(v.keys) == 0 && v.stats.Held != atmost.HeldByLimit {
		counts = append(counts, span{yellow, "  " + holdText(v.stats.Held, time.Time{})})
	}
	rows := [][]span{headline(v, width), counts}
	if v.stats.Outage != nil {
		rows = append(rows, []span{{red, outageText(v.stats.Outage)}})
	}
	rows = append(rows, keyRows(v.keys, width)...)

	lines := make([]string, min(len(rows), height))
	for i := range lines {
		room := width
		for _, s := range rows[i] {
			text := clip(printable(s.text), room)
			room -= utf8.RuneCountInString(text)
			if m.color && s.style != plain {
				text = "\x1b[" + s.style + "m" + text + "\x1b[m"
			}
			lines[i] += text
		}
	}
	return lines
}

func headline(v view, width int) []span {
	rate := number(int64(v.rate+0.5)) + "/s"
	if v.rate < 1 {
		rate = fmt.Sprintf("%.1f/min", v.rate*60)
	} else if v.rate < 10 {
		rate = fmt.Sprintf("%.1f/s", v.rate)
	}
	room := 44 // for the text; not its length, or the bar would jitter
	if v.bytes.received > 0 {
		rate, room = byteSize(v.bytes.received)+"  "+byteSize(v.bytes.speed)+"/s", 54
	}
	if v.total == 0 {
		return []span{{plain, rate}, {faint, "  ETA unknown until the list ends"}}
	}
	fraction, about, eta := min(1, float64(v.done)/float64(v.total)), "~", "?"
	if v.exact {
		about = ""
	}
	left, pace := float64(max(v.total-v.done, 0)), v.rate
	if v.bytes.estimated { // one large file may be most of the job
		fraction, left, pace = v.bytes.fraction, v.bytes.left, v.bytes.speed
	}
	if pace > 0 {
		eta = duration(time.Duration(min(left/pace, 1e9) * float64(time.Second)))
	}
	text := fmt.Sprintf(" %3d%% of %s%s  %s  ETA %s", int(100*fraction), about, number(v.total), rate, eta)
	bar := min(max(width-room, 0), 50)
	filled := int(fraction * float64(bar))
	return []span{{green, strings.Repeat("█", filled)}, {faint, strings.Repeat("░", bar-filled)}, {plain, text}}
}

func keyRows(keys []atmost.KeyStats, width int) (rows [][]span) {
	shown := keys[:min(len(keys), keysShown)]
	if len(shown) == 0 {
		return nil
	}
	nameWidth := len("host")
	for _, k := range shown {
		nameWidth = max(nameWidth, utf8.RuneCountInString(k.Key))
	}
	nameWidth = min(nameWidth, max(width-39, 8))
	const columns = "%-*s %7v %5v %7v  "
	rows = append(rows, []span{{faint, fmt.Sprintf(columns+"held by", nameWidth, "host", "running", "limit", "waiting")}})
	for _, k := range shown {
		name := k.Key
		if utf8.RuneCountInString(name) > nameWidth {
			name = clip(name, nameWidth-1) + "…"
		}
		rows = append(rows, []span{
			{plain, fmt.Sprintf(columns, nameWidth, name, k.Running, k.Limit, number(int64(k.Waiting)))},
			{yellow, holdText(k.Held, k.Until)},
		})
	}
	if more := len(keys) - len(shown); more > 0 {
		rows = append(rows, []span{{faint, fmt.Sprintf("and %s more", number(int64(more)))}})
	}
	return rows
}

func holdText(why atmost.Reason, until time.Time) string {
	switch why {
	case atmost.HeldByLimit:
		return "-j"
	case atmost.HeldByKey:
		return "its limit"
	case atmost.HeldByRate:
		return "its pace"
	case atmost.HeldByDelay:
		return "retry backoff"
	case atmost.HeldByShared:
		return "shared limit"
	case atmost.HeldByThrottle:
		if left := time.Until(until); left > 0 {
			return "throttled " + duration(left)
		}
		return "throttled"
	}
	return why.String()
}

func outageText(err error) string { return "waiting for the shared limit: " + err.Error() }

// clip returns the first n characters of s.
func clip(s string, n int) string { return fmt.Sprintf("%.*s", n, s) }
