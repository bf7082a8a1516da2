package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryChangeIsAccountedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Second-time.Microsecond)
		defer stop()
		var out strings.Builder
		if err := serve(t.Context(), &out, changes(ctx)); err != nil {
			t.Fatal(err)
		}
		var seen, indexed, replaced, dropped int
		_, err := fmt.Sscanf(out.String(), "%d changes: %d indexed, %d replaced by a later change, %d dropped", &seen, &indexed, &replaced, &dropped)
		// Two at once, at 15 ms each, index some 1,333 of the 2,000 files in that time.
		if err != nil || seen != 10_000 || replaced != 8000 || indexed+dropped != 2000 || indexed < 1333 || indexed > 1360 {
			t.Errorf("got %q, %v", &out, err)
		}
	})
}
