package fetch

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEstimate(t *testing.T) {
	image := `"data:image/png;base64,` + strings.Repeat("A", 1<<20) + `"`
	for _, c := range []struct {
		body         string
		budget, want int
	}{
		{`{"max_tokens":100}`, 0, 5},
		{`{"max_tokens":100}`, 1000, 105},
		{`{"max_output_tokens":128000}`, 1000, 258},
		{`{"max_tokens":-9}`, 1000, 5},
		{`{"a":"` + strings.Repeat("x", 8000) + `"}`, 1000, 1000},
		{`{"a":[` + image + "," + image + `]}`, 0, 2015},
	} {
		if got := estimate(c.body, c.budget); got != c.want {
			t.Errorf("%.40s under %d: got %d, want %d", c.body, c.budget, got, c.want)
		}
	}
}

func TestUsageIsFoundInAnyPieces(t *testing.T) {
	for body, want := range map[string]int{
		`{"usage" : {"prompt_tokens":3,"details":{"a":1},"total_tokens":7},"x":"` + strings.Repeat("y", 9000) + `"}`: 7,
		`{"text":"\"usage\":{\"total_tokens\":9}","tags":["usage"],"usage":{"input_tokens":2,"output_tokens":3}}`:    5,
		"data: {\"usage\":null}\n\ndata: {\"usage\":{\"prompt_tokens\":4,\"completion_tokens\":2}}\n\n":              6,
		`data: {"usage":{"input_tokens":8,"output_tokens":1}} data: {"usage":{"output_tokens":4}}`:                   12,
		`{"usage":"` + strings.Repeat("y", 2*maxUsage):                                                               0,
	} {
		for _, r := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
			m := &meteredBody{ReadCloser: io.NopCloser(r), task: t.Context()}
			read, err := io.ReadAll(m)
			if got := m.usage.tokens(); got != want || string(read) != body || err != nil || len(m.held) > len(usageName) {
				t.Errorf("%.60s: got %d, %v, holding %d bytes; want %d", body, got, err, len(m.held), want)
			}
		}
	}
}
