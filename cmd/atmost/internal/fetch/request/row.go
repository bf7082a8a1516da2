package request

import (
	"encoding/json"
	"iter"
	"strings"
)

// A Row is the part of a list that a request was made from: a table's row, a
// line of JSON or a plain line. Many wait at once, so it is kept as text, and
// divided when asked.
type Row struct {
	text    string
	columns *columns // nil unless it is a table's
	object  bool     // text is a valid JSON object
}

// columns are what the rows of one table share.
type columns struct {
	names []string // nil without a header
	split func(text string) []string
}

// Row returns the row that r was made from. That of a plain URL is the URL.
func (r Request) Row() Row {
	if r.Details == nil {
		return Row{text: r.URL}
	}
	return r.Details.row
}

// Text returns what {} stands for.
func (r Row) Text() string { return r.text }

// Columns returns a table's header, which may be nil, and the row's cells, at least
// as many. For JSON they are the members that are strings, numbers or booleans. A
// plain line is one cell with no name. The names must not be changed.
func (r Row) Columns() (names, values []string) {
	switch {
	case r.columns != nil:
		values = r.columns.split(r.text)
		for len(values) < len(r.columns.names) {
			values = append(values, "")
		}
		return r.columns.names, values
	case !r.object:
		return nil, []string{r.text}
	}
	for name, value := range members(r.text) {
		if !strings.Contains("{[n", value[:1]) {
			names, values = append(names, unquote(name)), append(values, unquote(value))
		}
	}
	return names, values
}

// members yields the names and values of a valid object, both as JSON. Decoding it
// would cost several times as much, and round its numbers.
func members(object string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		depth, start, name := 0, 0, ""
		for i := 0; i < len(object); i++ {
			switch c := object[i]; c {
			case '"':
				for i++; object[i] != '"'; i++ {
					if object[i] == '\\' {
						i++
					}
				}
			case '{', '[':
				if depth++; depth == 1 {
					start = i + 1
				}
			case ':':
				if depth == 1 {
					name, start = strings.TrimSpace(object[start:i]), i+1
				}
			case ',', '}', ']':
				if depth == 1 && name != "" {
					if !yield(name, strings.TrimSpace(object[start:i])) {
						return
					}
					start = i + 1
				}
				if c != ',' {
					depth--
				}
			}
		}
	}
}

// unquote returns the text of a valid JSON string, and any other value as it is.
func unquote(value string) string {
	switch {
	case value[0] != '"':
		return value
	case !strings.Contains(value, `\`):
		return value[1 : len(value)-1]
	}
	var text string
	_ = json.Unmarshal([]byte(value), &text)
	return text
}
