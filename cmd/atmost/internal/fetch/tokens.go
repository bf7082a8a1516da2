package fetch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/httplimit"
)

// This file says how many of a language model's tokens a request should take, and
// how many it took.

// cost adds the tokens of an item's next request to its options.
func (f *fetcher) cost(options []atmost.TaskOption, it *item) []atmost.TaskOption {
	d, budget := details(it.Value), f.settings.API.Budget
	switch {
	case strings.HasPrefix(d.Body, "{") && !it.Value.hop.asGet():
		return append(options, atmost.Cost(httplimit.Tokens, estimate(d.Body, budget)))
	case budget > 0: // or it would not wait for what others have spent
		return append(options, atmost.Cost(httplimit.Tokens, 1))
	}
	return options
}

const (
	bytesPerToken = 4

	// An image is charged by its pixels, at about this many tokens, and not by its text.
	imageTokens = 1000
	base64Mark  = ";base64,"
)

// estimate returns the tokens of a request with this body. An announced quota learns
// what answers add, but a budget must set that aside: at most a quarter of it, since
// many requests allow far longer answers than they get.
func estimate(body string, budget int) int {
	size := len(body)
	for _, rest, ok := strings.Cut(body, base64Mark); ok; _, rest, ok = strings.Cut(rest, base64Mark) {
		end := max(strings.IndexByte(rest, '"'), 0)
		size, rest = size-max(end-imageTokens*bytesPerToken, 0), rest[end:]
	}
	prompt := size/bytesPerToken + 1
	if budget == 0 {
		return prompt
	}
	var most struct {
		Tokens     int `json:"max_tokens"`
		Completion int `json:"max_completion_tokens"`
		Output     int `json:"max_output_tokens"`
	}
	_ = json.Unmarshal([]byte(body), &most) // the server will say what is wrong with it
	// An estimate is no reason to fail a request, which one above the budget would.
	return min(prompt+min(max(most.Tokens, most.Completion, most.Output, 0), budget/4), budget)
}

// usage is what an answer says that it took, in OpenAI's words or Anthropic's.
type usage struct {
	Total      int `json:"total_tokens"`
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
}

func (u usage) tokens() int {
	return cmp.Or(u.Total, u.Prompt+u.Completion, u.Input+u.Output)
}

const (
	usageName = `"usage"` // within a string, its last quote would be escaped
	maxUsage  = 4 << 10
)

// A meteredBody settles its task's cost from each "usage" that passes through it.
// So it holds little, and serves a file or a stream of events as well as a record.
type meteredBody struct {
	io.ReadCloser
	task  context.Context
	held  []byte // what may be the start of one
	usage usage  // later ones add to the earlier
}

func (m *meteredBody) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.held = append(m.held, p[:n]...)
	m.held = m.held[:copy(m.held, m.scan(m.held))]
	return n, err
}

// scan returns the end of text that must be looked at again.
func (m *meteredBody) scan(text []byte) []byte {
	for {
		i := bytes.Index(text, []byte(usageName))
		if i < 0 {
			return text[max(len(text)-len(usageName), 0):]
		}
		rest := text[i+len(usageName):]
		value, isMember := bytes.CutPrefix(bytes.TrimSpace(rest[:min(len(rest), maxUsage)]), []byte(":"))
		if isMember || len(value) == 0 {
			err := json.NewDecoder(bytes.NewReader(value)).Decode(&m.usage)
			if (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) && len(rest) < maxUsage {
				return text[i:]
			}
			if n := m.usage.tokens(); n > 0 {
				atmost.Spent(m.task, httplimit.Tokens, n)
			}
		}
		text = rest
	}
}
