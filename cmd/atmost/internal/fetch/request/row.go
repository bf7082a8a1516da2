package request

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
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
	url   int // the column of URLs, or anyColumn

	members []string // for each name, how its member of an object starts
	sorted  []int    // the columns, in the order of those
}

// newColumns gives a column with no name, or with that of an earlier one, its number in JSON.
func newColumns(header []string, url int, split func(text string) []string) *columns {
	c := &columns{names: namesIn(header), split: split, url: url}
	taken := map[string]bool{}
	for i, name := range c.names {
		for name == "" || taken[name] {
			name += "_" + strconv.Itoa(i+1)
		}
		taken[name] = true
		c.members, c.sorted = append(c.members, string(record.Quote(nil, name))+":"), append(c.sorted, i)
	}
	slices.SortFunc(c.sorted, func(a, b int) int { return strings.Compare(c.members[a], c.members[b]) })
	return c
}

// namesIn returns the names of a header, which may be a comment.
func namesIn(header []string) []string {
	if len(header) == 0 {
		return nil
	}
	names := slices.Clone(header)
	if name := strings.TrimLeft(names[0], "# "); name != "" {
		names[0] = name
	}
	return names
}

// pad adds the empty cells that some programs leave off the end of a row.
func (c *columns) pad(cells []string) []string {
	return append(cells, make([]string, max(len(c.names)-len(cells), 0))...)
}

// appendJSON appends cells as an object, or as an array if there is no header.
func (c *columns) appendJSON(dst []byte, cells []string) []byte {
	open, end := byte('{'), byte('}')
	if c.names == nil {
		open, end = '[', ']'
	}
	dst = append(dst, open)
	for i, cell := range cells {
		if i >= len(c.names) && c.names != nil && cell == "" {
			continue
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		if i < len(c.names) {
			dst = append(dst, c.members[i]...)
		} else if c.names != nil {
			dst = fmt.Appendf(dst, `"_%d":`, i+1)
		}
		dst = record.Quote(dst, cell)
	}
	return append(dst, end)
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
		return r.columns.names, r.cells()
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

func (r Row) cells() []string { return r.columns.pad(r.columns.split(r.text)) }

// appendJSON appends r as a JSON value. Cells are strings: 007 is not 7.
func (r Row) appendJSON(dst []byte) []byte {
	switch {
	case r.columns != nil:
		return r.columns.appendJSON(dst, r.cells())
	case r.object:
		return record.Compact(dst, []byte(r.text))
	}
	return record.Quote(dst, r.text)
}

// content is the same for a table's row in any format, and any order of named columns.
// It is no JSON, and so never the ID of another request.
func (r Row) content() string {
	b := append(make([]byte, 0, 256), "row"...)
	if r.columns == nil || r.columns.names == nil {
		return string(r.appendJSON(b))
	}
	cells := r.cells()
	for _, i := range r.columns.sorted {
		b = record.Quote(append(b, r.columns.members[i]...), cells[i])
	}
	for _, cell := range cells[len(r.columns.names):] {
		if cell != "" {
			b = record.Quote(b, cell)
		}
	}
	return string(b)
}

var userInURL = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)((?:https?|ftp)://)[^/?#\s"]*@`) })

// Describe adds "id" or "row" to a record, with no password of a URL in the latter.
func (d *Details) Describe(f record.Fields) record.Fields {
	if d.ID != "" {
		return f.Raw("id", d.ID)
	}
	if d.source != fromTable && d.source != fromValues {
		return f
	}
	f = f.Raw("row", "")
	r := d.row
	if !strings.Contains(r.text, "@") {
		return r.appendJSON(f)
	}
	var row []byte
	if d.source == fromTable {
		cells := r.cells()
		if i := r.columns.url; i < len(cells) {
			cells[i] = withoutPassword(cells[i])
		}
		row = r.columns.appendJSON(nil, cells)
	} else {
		row = r.appendJSON(nil)
	}
	if bytes.Contains(row, []byte("://")) {
		row = userInURL().ReplaceAll(row, []byte("${1}xxxxx@"))
	}
	return append(f, row...)
}

// withoutPassword takes text that is meant as a URL.
func withoutPassword(text string) string {
	normal, err := NormalizeURL(text)
	switch {
	case err != nil && strings.Contains(text, "@"):
		return excerpt(text)
	case Redact(normal) != normal:
		return Redact(normal)
	}
	return text
}

// members yields the names and values of a valid object, both as JSON.
func members(object string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for m := range record.Members(object) {
			if !yield(object[m.Name:m.NameEnd], object[m.Value:m.End]) {
				return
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
