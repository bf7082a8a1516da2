package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector sets how much garbage may gather between collections, unless
// GOGC is set. By default a small heap is collected every few hundred requests,
// and a large one is left to double.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := int64(sample[0].Value.Uint64()) + 1
	garbage := max(min(16<<20, 32<<20-live), live/3)
	debug.SetGCPercent(int(min(100*garbage/live, 400))) // the least heap is 4 MB times this
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
