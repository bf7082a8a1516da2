// Package request reads the list of "atmost fetch". It finds out whether that is
// URLs, a table or JSON, and makes each entry a [Request] with a normalized URL.
// It sends nothing.
package request

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// A Request is what one entry of a list asks for.
type Request struct {
	URL     string   // normalized; for a bad entry, what may be shown of it
	Details *Details // nil for a plain URL
}

// An Entry is an item of a list of requests. Its Text is a whole row, which may
// span lines, and its Err says what is wrong with it.
type Entry struct {
	input.Line
	Request
}

// A List holds URLs, requests in JSON, or a table with a column of URLs. With a
// Template it holds values, in the same three forms. Which it is follows from how
// the list starts.
type List struct {
	Source *input.Source
	Column string // the name or number of a table's column; "" to find it
	Base   Base

	Template *Template
	SendRows bool // with a Template, each row is its request's body

	// Used names the members of a JSON request that a flag reads, so that they
	// are not refused as having no effect.
	Used []string

	reader reader
}

// A reader makes entries of one form of list.
type reader interface {
	// entry reads the entry that starts with line, and reports whether there is one.
	entry(line input.Line, rest *input.Cursor) (Entry, bool)
	preamble() string
}

// Preamble returns what must precede entries for them to be read again as they
// were, or "". It is valid once All has yielded an entry.
func (r *List) Preamble() string { return r.Source.BOM() + r.reader.preamble() }

// All yields each entry as soon as it has arrived. An error ends the list.
func (r *List) All(yield func(Entry, error) bool) {
	in, stop := input.NewCursor(r.Source.Lines())
	defer stop()
	var err error
	if r.Template != nil {
		r.reader, err = r.detectValues(readSample(in, r.Source, r.Template.shows))
	} else {
		r.reader, err = r.detectURLs(readSample(in, r.Source, r.showsAnyURL))
	}
	if err != nil {
		yield(Entry{}, fmt.Errorf("%s: %w", r.Source.Name, err))
		return
	}
	for line, ok := in.Next(); ok; line, ok = in.Next() {
		if e, isEntry := r.reader.entry(line, in); isEntry && !yield(e, nil) {
			return
		}
	}
	if err := in.Err(); err != nil {
		yield(Entry{}, err)
	}
}

// A urlList is a list that has its URLs.
type urlList struct {
	layout
	base    Base
	members memberNames
}

func (r *List) detectURLs(sample []input.Line) (*urlList, error) {
	l, err := r.detect(sample)
	members := memberNames{}
	for _, name := range r.Used {
		members[name] = false
	}
	return &urlList{l, r.Base, members}, err
}

func (u *urlList) entry(line input.Line, rest *input.Cursor) (Entry, bool) {
	e := Entry{Line: line}
	switch text := trim(line.Text); {
	case line.Number <= u.skip:
		return e, false
	case line.Err != nil:
	case u.separator != 0:
		return u.layout.entry(u.readRow(line, rest), u.base)
	case isBlank(text) || isComment(text) || u.heading != "" && text == u.heading:
		return e, false
	case text[0] == '{':
		if e.Request, e.Err = parseJSON(text, u.base); e.Err == nil {
			e.Err = u.members.check(text)
		}
	default:
		e.Request, e.Err = parseOneURL(u.base.complete(text))
	}
	return e, true
}

const sampleLines = 100

// readSample returns the first lines that are not blank, without consuming them. On
// a pipe it waits only for the first that is enough, and takes what came with it.
func readSample(in *input.Cursor, src *input.Source, enough func(text string) bool) []input.Line {
	var lines []input.Line
	size, count, found := 0, 0, false
	for count < sampleLines && size < input.MaxLine {
		line, ok := in.Next()
		if !ok {
			break
		}
		lines, size = append(lines, line), size+len(line.Text)+16
		if text := trim(line.Text); text != "" && text[0] != '#' {
			count++
			found = found || enough(text)
		}
		if found && !line.More && src.Fraction() == 0 {
			break
		}
	}
	in.Unread(lines)
	return lines
}

func looseCells(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

func showsURL(text string) bool {
	return text[0] == '{' || strings.Contains(text, "://") || slices.ContainsFunc(looseCells(text), isURL)
}

// showsAnyURL is showsURL for a list whose URLs may be relative.
func (r *List) showsAnyURL(text string) bool {
	return showsURL(text) || r.Base != Base{} && slices.ContainsFunc(looseCells(text), isPath)
}

func withoutComments(sample []input.Line) []input.Line {
	return slices.DeleteFunc(slices.Clone(sample), func(l input.Line) bool { return isBlank(trim(l.Text)) || isComment(trim(l.Text)) })
}

// extension returns that of the list's name, in lower case.
func (r *List) extension() string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(r.Source.Name), ".gz"))
}

func (r *List) isSheet() bool { return r.extension() == ".csv" || r.extension() == ".tsv" }

// isBlank is also true of a spreadsheet's empty row.
func isBlank(text string) bool { return strings.Trim(text, " \t,;|\"") == "" }

func isComment(text string) bool {
	return strings.HasPrefix(text, "#") || strings.HasPrefix(text, "// ")
}

func parseURL(text string) (Request, error) {
	normal, err := NormalizeURL(text)
	if errors.Is(err, errScheme) {
		err = schemeError(otherScheme(text))
	} else if err != nil && isPath(text) {
		err = errRelative
	}
	if err != nil {
		return Request{URL: excerpt(text)}, err
	}
	return Request{URL: normal}, nil
}

func isURL(text string) bool {
	_, err := NormalizeURL(text)
	return (err == nil || errors.Is(err, errEncoding) && hasScheme(text)) && !strings.Contains(trim(text), "\t")
}

func hasScheme(text string) bool {
	scheme, _ := cutScheme(bare(text))
	return scheme != ""
}

func (r *List) detect(sample []input.Line) (layout, error) {
	lines := withoutComments(sample)
	first := ""
	if len(lines) > 0 {
		first = trim(lines[0].Text)
	}
	if err := checkFormat(sample, lines); err != nil {
		return layout{}, err
	}
	if r.Column == "" && (strings.HasPrefix(first, "{") && (json.Valid([]byte(first)) || !slices.ContainsFunc(sample, isRow)) || slices.ContainsFunc(lines, isRequest)) {
		return layout{}, nil
	}
	if t := findTable(sample, r.Column); t != nil {
		return t.layout(r.Column)
	}

	if r.extension() == ".csv" && isURL(first) && !isHeading(first) && allDivided(lines) {
		return layout{}, errors.New("this could be a table that starts with a URL, or URLs with commas; give --column 1 for the first, or name the file .txt")
	}

	// In a plain list, what does not look like a heading is a bad line, and gets a
	// record. Only an export is known to have titles.
	var l layout
	for i, line := range lines {
		text := trim(line.Text)
		switch {
		case isHeading(bare(text)) || r.Column != "" && strings.EqualFold(bare(text), r.Column):
			return layout{skip: line.Number, heading: text}, nil
		case isURL(text) && !hasScheme(text) && i+1 < len(lines) && isHeading(bare(lines[i+1].Text)):
			// A site's name, as a title.
		case isURL(text) || strings.HasPrefix(text, "{") || hasScheme(text) || isPath(text):
			if r.Column != "" && r.Column != "1" {
				return l, fmt.Errorf("there is no column %q: this is a plain list", r.Column)
			}
			return l, nil
		case r.isSheet():
			l.skip = line.Number
		}
	}
	if len(lines) > 1 && (r.isSheet() || allDivided(lines)) && !slices.ContainsFunc(lines, func(l input.Line) bool { return showsURL(trim(l.Text)) }) {
		return layout{}, errNoURLs
	}
	return layout{}, nil
}

// allDivided reports whether one separator splits each of lines.
func allDivided(lines []input.Line) bool {
	return slices.ContainsFunc([]byte(separators), func(separator byte) bool {
		return !slices.ContainsFunc(lines, func(l input.Line) bool {
			cells, _ := csv(separator).Split(l.Text)
			return len(cells) < 2
		})
	})
}
