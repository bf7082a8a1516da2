//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// In each case two small prompts fit, and the tokens for a large one are far off.
func TestFetchHoldsBackAPromptThatWouldNotFit(t *testing.T) {
	for name, flags := range map[string][]string{"announced": nil, "stated": {"--budget", "1000/h"}} {
		t.Run(name, func(t *testing.T) {
			r := newFetchRig(t)
			var hits atomic.Int32
			api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if hits.Add(1); flags == nil {
					w.Header().Set("X-Ratelimit-Limit-Tokens", "1000")
					w.Header().Set("X-Ratelimit-Remaining-Tokens", "500")
					w.Header().Set("X-Ratelimit-Reset-Tokens", "1m")
				}
				fmt.Fprint(w, `{"usage": {"total_tokens": 250}}`)
			}))
			defer api.Close()
			prompt := func(size int) string { return `{"url":"/","body":{"input":"` + strings.Repeat("x", size) + "\"}}\n" }

			cmd := r.start(r.command(prompt(1)+prompt(1)+prompt(3600), append(flags, "-j", "1", "--base-url", api.URL)...))
			r.await("two records", func() bool { return strings.Count(r.read("stdout"), "\n") >= 2 })
			time.Sleep(100 * time.Millisecond) // in which a third would arrive
			if n := hits.Load(); n != 2 {
				t.Errorf("%d prompts were sent", n)
			}
			r.check(cmd.Process.Kill())
			_ = cmd.Wait()
		})
	}
}
