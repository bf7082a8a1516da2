package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets about 16 MB of garbage gather between collections, or half
// the live heap if that is more, unless GOGC is set. By default a small heap is
// collected every few hundred requests, and a large one is left to double.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// The least heap is 4 MB times the percentage, hence the cap.
	debug.SetGCPercent(int(min(max(100*(16<<20)/(live[0].Value.Uint64()+1), 50), 400)))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
