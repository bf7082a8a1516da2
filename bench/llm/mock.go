package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	answerTokens = 100
	latency      = 100 * time.Millisecond
)

// charge differs from the Transport's estimate, as a real tokenizer would.
func charge(prompt string) int { return len(prompt)/3 + answerTokens }

// A mock answers chat completions from a bucket of tokens, with OpenAI's headers.
type mock struct {
	faults   float64
	refusals atomic.Int64

	mu    sync.Mutex
	rng   *rand.Rand
	level float64
	at    time.Time
}

func newMock(faults float64) *mock {
	return &mock{faults: faults, level: bucketSize, at: time.Now(), rng: rand.New(rand.NewPCG(1, 1))}
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var chat struct{ Messages []struct{ Content string } }
	if err := json.NewDecoder(r.Body).Decode(&chat); err != nil || len(chat.Messages) != 1 {
		http.Error(w, "want one message", http.StatusBadRequest)
		return
	}
	tokens := charge(chat.Messages[0].Content)
	status := m.admit(w.Header(), float64(tokens))
	w.Header().Set("Content-Type", "application/json")
	if status != http.StatusOK {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `{"error": {"message": %q}}`, http.StatusText(status))
		return
	}
	time.Sleep(latency)
	_, _ = fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", "content": "ok"}}], "usage": {"total_tokens": %d}}`, tokens)
}

func (m *mock) admit(h http.Header, tokens float64) (status int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rng.Float64() < m.faults {
		return http.StatusInternalServerError
	}
	each, now := float64(*period)/bucketSize, time.Now()
	m.level, m.at = min(m.level+float64(now.Sub(m.at))/each, bucketSize), now
	if status = http.StatusOK; tokens <= m.level {
		m.level -= tokens
	} else {
		m.refusals.Add(1)
		status = http.StatusTooManyRequests
		h.Set("retry-after-ms", fmt.Sprint(time.Duration((tokens-m.level)*each).Milliseconds()+1))
	}
	h.Set("x-ratelimit-limit-tokens", fmt.Sprint(bucketSize))
	h.Set("x-ratelimit-remaining-tokens", fmt.Sprint(int(m.level)))
	h.Set("x-ratelimit-reset-tokens", time.Duration((bucketSize-m.level)*each).Round(time.Millisecond).String())
	return status
}
