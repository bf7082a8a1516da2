package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/atmost/atmost"
)

// Counting items, this job would show 0% and no ETA for most of its time.
func TestDownloadsAreMeasuredInBytes(t *testing.T) {
	const mib = 1 << 20
	c := &Counts{}
	c.Read.Store(4)
	c.AllRead.Store(true)
	m := meter{Subject: Subject{Limiter: atmost.New(1), Counts: c}}
	shows := func(v view, want string) {
		t.Helper()
		if got := m.frame(v, 79, 9)[0]; !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	// Two files of 1,000 MiB are under way, one from an earlier run, and two wait.
	fresh, resumed := c.Transfer(0, 1000*mib), c.Transfer(600*mib, 1000*mib)
	var v view
	for s := 1; s <= 40; s++ {
		if fresh.Add(5 * mib); s <= 20 {
			resumed.Add(10 * mib)
		}
		v = m.snapshot(time.Duration(s) * time.Second)
	}
	shows(v, " 25% of 4  400 MiB  5.0 MiB/s  ETA 10m00s")

	// What an attempt has got counts once, and only for the speed if it broke off.
	resumed.End(false)
	resumed = c.Transfer(800*mib, 1000*mib)
	resumed.Add(200 * mib)
	resumed.End(true)
	c.OK.Add(1)
	shows(m.snapshot(41*time.Second), " 30% of 4  600 MiB  24 MiB/s  ETA 1m54s")
	if got := c.summary(time.Minute)[0]; !strings.HasSuffix(got, " in 1m00s (600 MiB at 10 MiB/s)") {
		t.Errorf("got %q", got)
	}
}
