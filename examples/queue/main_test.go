package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestThreeRunAndSevenAreHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil {
			t.Fatal(err)
		}
		for phrase, want := range map[string]int{"1 running": 1, "2 running": 1, "3 running": 8, "held by the limit": 7, "done": 10} {
			if got := strings.Count(out.String(), phrase); got != want {
				t.Errorf("%q appears %d times, want %d:\n%s", phrase, got, want, &out)
			}
		}
	})
}
