// Command llm runs OpenAI's Go SDK against a mock on loopback, with and without an
// httplimit.Transport. One prompt in ten is 30 times larger than the rest.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/httplimit"
)

var (
	prompts = flag.Int("prompts", 400, "in each row")
	period  = flag.Duration("period", 2*time.Second, "in which the bucket refills; it stands for a minute")
)

const (
	bucketSize = 30_000
	callers    = 64
)

type row struct {
	name       string
	transport  *httplimit.Transport // nil for the SDK alone
	sdkRetries int
	faults     float64 // the share of requests that get a 500
}

func main() {
	if flag.Parse(); *binary != "" {
		timeCommand()
		return
	}
	stated := &httplimit.Transport{Limiter: atmost.New(callers, atmost.Adaptive(), atmost.Budget(httplimit.Tokens, bucketSize, *period)), Settle: settle}
	fmt.Println("| Client | SDK retries | 500s | Time | Refusals | Failed |\n| --- | --: | --: | --: | --: | --: |")
	for _, r := range []row{
		{"The SDK alone", nil, 2, 0},
		{"`Transport{}`", &httplimit.Transport{}, 2, 0},
		{"With `Budget` and `Settle`", stated, 2, 0},
		{"`Transport{}`", &httplimit.Transport{}, 2, 0.02},
		{"`Transport{}`", &httplimit.Transport{}, 0, 0.02},
	} {
		r.run()
	}
}

func settle(ctx context.Context, _ *http.Response, body []byte) {
	var answer openai.ChatCompletion
	if json.Unmarshal(body, &answer) == nil {
		atmost.Spent(ctx, httplimit.Tokens, int(answer.Usage.TotalTokens))
	}
}

// makePrompts also returns the least time in which the mock can answer them.
func makePrompts() ([]string, time.Duration) {
	texts, rng, tokens := make([]string, *prompts), rand.New(rand.NewPCG(1, 2)), 0
	for i := range texts {
		if texts[i] = strings.Repeat("word ", 80); rng.IntN(10) == 0 {
			texts[i] = strings.Repeat(texts[i], 30)
		}
		tokens += charge(texts[i])
	}
	return texts, time.Duration(float64(tokens-bucketSize)/bucketSize*float64(*period)) + latency
}

func (r row) run() {
	m := newMock(r.faults)
	server := httptest.NewUnstartedServer(m)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	client := server.Client()
	if r.transport != nil {
		r.transport.Base, client = client.Transport, &http.Client{Transport: r.transport}
	}
	sdk := openai.NewClient(option.WithBaseURL(server.URL), option.WithAPIKey("mock"), option.WithHTTPClient(client), option.WithMaxRetries(r.sdkRetries))

	texts, ideal := makePrompts()
	ctx, cancel := context.WithTimeout(context.Background(), 4*ideal)
	defer cancel()

	var served atomic.Int64
	start := time.Now()
	_ = atmost.Each(ctx, atmost.New(callers), texts, func(ctx context.Context, text string) error {
		_, err := sdk.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
			Model: "mock", MaxCompletionTokens: openai.Int(answerTokens),
			Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)},
		})
		if err == nil {
			served.Add(1)
		}
		return nil
	})
	fmt.Printf("| %s | %d | %.0f%% | %.2fx | %.1f%% | %d |\n", r.name, r.sdkRetries, 100*r.faults,
		float64(time.Since(start))/float64(ideal), 100*float64(m.refusals.Load())/float64(*prompts), *prompts-int(served.Load()))
}
