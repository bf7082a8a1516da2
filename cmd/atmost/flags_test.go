package main

import (
	"fmt"
	"testing"
)

func TestParseRate(t *testing.T) {
	for text, want := range map[string]string{
		"100/s": "100 1s", "600/min": "600 1m0s", "5/h": "5 1h0m0s", "1/2.5s": "1 2.5s",
		"100": "0 0s", "0/s": "0 0s", "0.5/s": "0 0s", "1/0s": "0 0s", "1/week": "0 0s", "/s": "0 0s",
	} {
		if n, per, err := parseRate(text); fmt.Sprint(n, per) != want || (err == nil) != (n > 0) {
			t.Errorf("%s: got %d, %v, %v", text, n, per, err)
		}
	}
}
