package progress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Counts say how far a run has come. Any goroutine may use them.
type Counts struct {
	Read    atomic.Int64 // items taken from the list
	AllRead atomic.Bool
	OK      atomic.Int64
	Failed  atomic.Int64
	Earlier atomic.Int64 // skipped because they succeeded in an earlier run
	Repeats atomic.Int64 // skipped as duplicates
	volume  volume

	mu      sync.Mutex
	causes  map[string]failures
	unknown int64
}

type failures struct {
	count     int64
	firstLine int
}

const (
	causesKept  = 1000
	causesShown = 8
)

// Fail counts a failed item. unknown says that it may have taken effect.
func (c *Counts) Fail(cause string, line int, unknown bool) {
	c.Failed.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if unknown {
		c.unknown++
	}
	if c.causes == nil {
		c.causes = map[string]failures{}
	}
	cause = cause[:min(len(cause), 200)]
	if f, known := c.causes[cause]; known {
		c.causes[cause] = failures{f.count + 1, min(f.firstLine, line)}
	} else if len(c.causes) < causesKept {
		c.causes[strings.Clone(cause)] = failures{1, line}
	}
}

func (c *Counts) skipped() int64  { return c.Earlier.Load() + c.Repeats.Load() }
func (c *Counts) finished() int64 { return c.OK.Load() + c.Failed.Load() }

// summary returns the closing report: totals, then failures by cause.
func (c *Counts) summary(elapsed time.Duration) []string {
	failed := c.Failed.Load()
	total := fmt.Sprintf("%s ok, %s failed", number(c.OK.Load()), number(failed))
	left := c.Read.Load() - c.finished() - c.skipped()
	for _, part := range []struct {
		n    int64
		what string
	}{{c.Earlier.Load(), "done earlier"}, {c.Repeats.Load(), "repeated"}, {left, "not done"}} {
		if part.n > 0 {
			total += fmt.Sprintf(", %s %s", number(part.n), part.what)
		}
	}
	if left > 0 && !c.AllRead.Load() {
		total += " and the rest of the list unread"
	}
	total += " in " + duration(elapsed)
	if n := c.volume.received.Load(); n > 0 {
		total += fmt.Sprintf(" (%s at %s/s)", byteSize(float64(n)), byteSize(perSecond(n, elapsed)))
	}
	lines := []string{"atmost: " + total}

	c.mu.Lock()
	defer c.mu.Unlock()
	causes := slices.SortedFunc(maps.Keys(c.causes), func(a, b string) int {
		return cmp.Or(cmp.Compare(c.causes[b].count, c.causes[a].count), cmp.Compare(a, b))
	})
	width := len(number(failed))
	for _, cause := range causes[:min(len(causes), causesShown)] {
		f, where := c.causes[cause], "first at line"
		if f.count == 1 {
			where = "line"
		}
		lines = append(lines, fmt.Sprintf("  %*s  %s (%s %d)", width, number(f.count), printable(cause), where, f.firstLine))
		failed -= f.count
	}
	if failed > 0 {
		lines = append(lines, fmt.Sprintf("  %*s  other causes", width, number(failed)))
	}
	if c.unknown > 0 {
		lines = append(lines, fmt.Sprintf("atmost: %s of the failed may have taken effect, and will be sent again only with --resend-unknown", number(c.unknown)))
	}
	return lines
}

// number groups the digits of n, which is not negative.
func number(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func duration(d time.Duration) string {
	switch s := int64(d.Round(time.Second).Seconds()); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	default:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	}
}
