package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"time"
)

var binary = flag.String("atmost", "", "time the fetch command of this `binary`, in place of the SDK")

// timeCommand runs the same prompts as a batch file through atmost fetch.
func timeCommand() {
	budget := fmt.Sprintf("%d/%v", bucketSize, *period)
	fmt.Println("| `atmost fetch` | Quota | 500s | Time | Refusals | Failed |\n| --- | --- | --: | --: | --: | --: |")
	commandRow("No flags", "announced", 0)
	commandRow("`--idempotent`", "announced", 0.02, "--idempotent")
	commandRow("`--budget`", "hidden", 0, "--budget", budget)
}

func commandRow(name, quota string, faults float64, flags ...string) {
	m := newMock(faults)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if quota == "hidden" {
			w = silentWriter{w}
		}
		m.ServeHTTP(w, r)
	}))
	defer server.Close()
	texts, ideal := makePrompts()
	var batch bytes.Buffer
	for i, text := range texts {
		fmt.Fprintf(&batch, `{"custom_id":"%d","method":"POST","url":"/v1/chat/completions","body":{"max_completion_tokens":%d,"messages":[{"role":"user","content":%q}]}}`+"\n", i, answerTokens, text)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*ideal)
	defer cancel()
	cmd := exec.CommandContext(ctx, *binary, append([]string{"fetch", "--base-url", server.URL}, flags...)...)
	cmd.Stdin = &batch
	start := time.Now()
	records, err := cmd.Output()
	if cmd.ProcessState == nil {
		panic(err)
	}
	fmt.Printf("| %s | %s | %.0f%% | %.2fx | %.1f%% | %d |\n", name, quota, 100*faults, float64(time.Since(start))/float64(ideal),
		100*float64(m.refusals.Load())/float64(*prompts), *prompts-bytes.Count(records, []byte(`"ok":true`)))
}

// A silentWriter says nothing of the quota, except when to come back after a refusal.
type silentWriter struct{ http.ResponseWriter }

func (w silentWriter) WriteHeader(status int) {
	for _, name := range []string{"limit", "remaining", "reset"} {
		w.Header().Del("x-ratelimit-" + name + "-tokens")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w silentWriter) Write(p []byte) (int, error) {
	if w.Header().Get("x-ratelimit-limit-tokens") != "" {
		w.WriteHeader(http.StatusOK)
	}
	return w.ResponseWriter.Write(p)
}
