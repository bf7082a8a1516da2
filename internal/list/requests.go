package list

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
)

// A Request is what one entry of a list asks for.
type Request struct {
	URL     string   // normalized; for a bad entry, what may be shown of it
	Details *Details // nil unless it came as JSON
}

// An Entry is an item of a list of requests. Its Text is a whole row, which may
// span lines, and its Err says what is wrong with it.
type Entry struct {
	Line
	Request
}

// Requests reads a list of URLs, of requests in JSON, or a table with a column
// of URLs. Which it is follows from how the list starts.
type Requests struct {
	Source *Source
	Column string // the name or number of a table's column; "" to find it

	layout layout
}

// Preamble returns the line that must precede entries for them to be read again
// as they were, or "". It is valid once All has yielded an entry.
func (r *Requests) Preamble() string { return r.layout.preamble() }

// All yields each entry as soon as it has arrived. An error ends the list.
func (r *Requests) All(yield func(Entry, error) bool) {
	next, stop := iter.Pull2(r.Source.Lines())
	defer stop()
	in := &cursor{pull: next}
	var err error
	if r.layout, err = r.detect(in.sample(r.Source.Share)); err != nil {
		yield(Entry{}, fmt.Errorf("%s: %w", r.Source.Name, err))
		return
	}
	for line, ok := in.next(); ok; line, ok = in.next() {
		if line.Number <= r.layout.skip {
			continue
		}
		e, isEntry := Entry{Line: line}, true
		switch text := trim(line.Text); {
		case line.Err != nil:
		case r.layout.separator != 0:
			e, isEntry = r.layout.entry(readRow(line, in, r.layout.separator))
		case isBlank(text) || text[0] == '#' || r.layout.heading != "" && text == r.layout.heading:
			isEntry = false
		case text[0] == '{':
			e.Request, e.Err = parseJSON(text)
		default:
			e.Request, e.Err = parseURL(text)
		}
		if isEntry && !yield(e, nil) {
			return
		}
	}
	if in.err != nil {
		yield(Entry{}, in.err)
	}
}

// isBlank is also true of a spreadsheet's empty row.
func isBlank(text string) bool { return strings.Trim(text, " \t,;|\"") == "" }

func parseURL(text string) (Request, error) {
	normal, err := Normalize(text)
	if err != nil {
		return Request{URL: excerpt(text)}, err
	}
	return Request{URL: normal}, nil
}

func isURL(text string) bool {
	_, err := Normalize(text)
	return err == nil || errors.Is(err, errEncoding) && hasScheme(text)
}

func hasScheme(text string) bool {
	scheme, _ := cutScheme(bare(text))
	return scheme != ""
}

func (r *Requests) detect(sample []Line) (layout, error) {
	lines := slices.DeleteFunc(slices.Clone(sample), func(l Line) bool { return isBlank(trim(l.Text)) || trim(l.Text)[0] == '#' })
	first := ""
	if len(lines) > 0 {
		first = trim(lines[0].Text)
	}
	switch {
	case strings.Contains(first, "\x00"):
		return layout{}, errors.New("this is not a text file; save the list as UTF-8 text or CSV")
	case first == "{" || first == "[" || strings.HasPrefix(first, "[{") || strings.HasPrefix(first, `["`):
		return layout{}, errors.New("JSON must have one request a line; for an array, pipe it through jq -c '.[]'")
	case strings.HasPrefix(first, "{") && r.Column == "":
		return layout{}, nil
	}
	if t := findTable(sample, r.Column); t != nil && (first != "" || t.header.Number > 0) {
		return t.layout(r.Column)
	}

	// In a plain list, what does not look like a heading is a bad line, and gets a
	// record. Only an export is known to have titles.
	ext := strings.ToLower(filepath.Ext(r.Source.Name))
	var l layout
	for i, line := range lines {
		text := trim(line.Text)
		switch {
		case isHeading(bare(text)) || r.Column != "" && strings.EqualFold(bare(text), r.Column):
			return layout{skip: line.Number, heading: text}, nil
		case isURL(text) && !hasScheme(text) && i+1 < len(lines) && isHeading(bare(lines[i+1].Text)):
			// A site's name, as a title.
		case isURL(text) || strings.HasPrefix(text, "{") || hasScheme(text):
			if r.Column != "" && r.Column != "1" {
				return l, fmt.Errorf("there is no column %q: this is a plain list", r.Column)
			}
			return l, nil
		case ext == ".csv" || ext == ".tsv":
			l.skip = line.Number
		}
	}
	return layout{}, nil
}

// A cursor reads lines, and can put them back.
type cursor struct {
	pull  func() (Line, error, bool) // nil at the end
	ahead []Line
	err   error
}

func (c *cursor) next() (Line, bool) {
	if len(c.ahead) > 0 {
		line := c.ahead[0]
		c.ahead[0], c.ahead = Line{}, c.ahead[1:]
		return line, true
	}
	if c.pull == nil {
		return Line{}, false
	}
	line, err, ok := c.pull()
	if !ok || err != nil {
		c.pull, c.err = nil, err
	}
	return line, c.pull != nil
}

func (c *cursor) putBack(lines []Line) { c.ahead = slices.Concat(lines, c.ahead) }

const sampleLines = 100

// sample returns the first lines that are not blank, without consuming them. On
// a pipe it waits only for the first with a URL, and takes what came with it.
func (c *cursor) sample(share func() float64) []Line {
	var lines []Line
	size, count, found := 0, 0, false
	for count < sampleLines && size < MaxLine {
		line, ok := c.next()
		if !ok {
			break
		}
		lines, size = append(lines, line), size+len(line.Text)+16
		if text := trim(line.Text); text != "" && text[0] != '#' {
			count++
			cells := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
			found = found || text[0] == '{' || strings.Contains(text, "://") || slices.ContainsFunc(cells, isURL)
		}
		if found && !line.more && share() == 0 {
			break
		}
	}
	c.putBack(lines)
	return lines
}
