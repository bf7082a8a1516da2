package progress

import (
	"fmt"
	"sync/atomic"
	"time"
)

// A volume counts the bytes of downloads.
type volume struct {
	received atomic.Int64 // in this run
	// These are of the files of known length that are saved or under way.
	files, length atomic.Int64
	open, left    atomic.Int64 // how many of those are under way, and the bytes that they lack
}

// A Transfer is a download that has begun.
type Transfer struct {
	v            *volume
	have, length int64
}

// Transfer notes the start of one that has some bytes already. length is -1 if not known.
func (c *Counts) Transfer(have, length int64) *Transfer {
	t := &Transfer{&c.volume, have, length}
	t.count(1)
	return t
}

func (t *Transfer) count(sign int64) {
	if t.length >= 0 {
		t.v.files.Add(sign)
		t.v.length.Add(sign * t.length)
		t.v.open.Add(sign)
		t.v.left.Add(sign * (t.length - t.have))
	}
}

// Add notes that n bytes have come.
func (t *Transfer) Add(n int) {
	t.v.received.Add(int64(n))
	if t.have += int64(n); t.length >= 0 {
		t.v.left.Add(int64(-n))
	}
}

// End must be called once. It does nothing on a nil Transfer.
func (t *Transfer) End(saved bool) {
	if t == nil {
		return
	}
	if t.count(-1); saved {
		t.v.files.Add(1)
		t.v.length.Add(t.have)
	}
}

// estimate returns the share of all bytes that is there, and how many are not. An
// item that has not begun is taken to be like those that have, failures included.
func (v *volume) estimate(total, done, failed, skipped int64) (fraction, left float64, ok bool) {
	files, length, lacking := v.files.Load(), float64(v.length.Load()), float64(max(v.left.Load(), 0))
	if files <= 0 || length <= 0 {
		return 0, 0, false
	}
	mean := length / float64(files+failed)
	left = lacking + mean*float64(max(total-done-v.open.Load(), 0))
	have := max(length-lacking, 0) + mean*float64(skipped)
	return have / (have + left), left, true
}

// A speedometer gives bytes a second over the last rateSpan.
type speedometer []sample

func (s *speedometer) read(now sample) float64 {
	if *s == nil {
		*s = speedometer{{}}
	}
	for len(*s) > 1 && now.at-(*s)[1].at >= rateSpan {
		*s = (*s)[1:]
	}
	first := (*s)[0]
	if *s = append(*s, now); now.count == 0 { // the time before the first byte does not count
		*s = speedometer{now}
	}
	return perSecond(now.count-first.count, now.at-first.at)
}

func perSecond(n int64, d time.Duration) float64 {
	return float64(n) / max(d, time.Millisecond).Seconds()
}

// byteSize is in the units that --max-size takes.
func byteSize(n float64) string {
	if n < 1000 {
		return fmt.Sprintf("%.0f B", n)
	}
	const units = "KMGTP"
	i := 0
	for n /= 1024; n >= 999.5 && i < len(units)-1; n /= 1024 {
		i++
	}
	if n < 9.95 {
		return fmt.Sprintf("%.1f %ciB", n, units[i])
	}
	return fmt.Sprintf("%.0f %ciB", n, units[i])
}
