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

// A List holds URLs, requests in JSON, or a table with a column
// of URLs. Which it is follows from how the list starts.
type List struct {
	Source *input.Source
	Column string // the name or number of a table's column; "" to find it

	// Used names the members of a JSON request that a flag reads, so that they
	// are not refused as having no effect.
	Used []string

	layout layout
}

// Preamble returns what must precede entries for them to be read again as they
// were, or "". It is valid once All has yielded an entry.
func (r *List) Preamble() string { return r.Source.BOM() + r.layout.preamble() }

// All yields each entry as soon as it has arrived. An error ends the list.
func (r *List) All(yield func(Entry, error) bool) {
	in, stop := input.NewCursor(r.Source.Lines())
	defer stop()
	var err error
	if r.layout, err = r.detect(readSample(in, r.Source)); err != nil {
		yield(Entry{}, fmt.Errorf("%s: %w", r.Source.Name, err))
		return
	}
	members := memberNames{}
	for _, name := range r.Used {
		members[name] = false
	}
	table := r.layout.columns()
	for line, ok := in.Next(); ok; line, ok = in.Next() {
		if line.Number <= r.layout.skip {
			continue
		}
		e, isEntry := Entry{Line: line}, true
		switch text := trim(line.Text); {
		case line.Err != nil:
		case r.layout.separator != 0:
			e, isEntry = r.layout.entry(r.layout.readRow(line, in))
			e.Details = &Details{row: Row{text: e.Text, columns: table}}
		case isBlank(text) || isComment(text) || r.layout.heading != "" && text == r.layout.heading:
			isEntry = false
		case text[0] == '{':
			if e.Request, e.Err = parseJSON(text); e.Err == nil {
				e.Err = members.check(text)
			}
		default:
			e.Request, e.Err = parseOneURL(text)
		}
		if isEntry && !yield(e, nil) {
			return
		}
	}
	if err := in.Err(); err != nil {
		yield(Entry{}, err)
	}
}

const sampleLines = 100

// readSample returns the first lines that are not blank, without consuming them. On
// a pipe it waits only for the first with a URL, and takes what came with it.
func readSample(in *input.Cursor, src *input.Source) []input.Line {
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
			cells := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
			found = found || text[0] == '{' || strings.Contains(text, "://") || slices.ContainsFunc(cells, isURL)
		}
		if found && !line.More && src.Fraction() == 0 {
			break
		}
	}
	in.Unread(lines)
	return lines
}

// isBlank is also true of a spreadsheet's empty row.
func isBlank(text string) bool { return strings.Trim(text, " \t,;|\"") == "" }

func isComment(text string) bool {
	return strings.HasPrefix(text, "#") || strings.HasPrefix(text, "// ")
}

func parseURL(text string) (Request, error) {
	normal, err := NormalizeURL(text)
	if errors.Is(err, errScheme) {
		err = schemeError(otherScheme(text))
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
	lines := slices.DeleteFunc(slices.Clone(sample), func(l input.Line) bool { return isBlank(trim(l.Text)) || isComment(trim(l.Text)) })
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

	ext := filepath.Ext(strings.TrimSuffix(strings.ToLower(r.Source.Name), ".gz"))
	if ext == ".csv" && isURL(first) && !isHeading(first) && allDivided(lines) {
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

// allDivided reports whether one separator splits each of lines.
func allDivided(lines []input.Line) bool {
	return slices.ContainsFunc([]byte(separators), func(separator byte) bool {
		return !slices.ContainsFunc(lines, func(l input.Line) bool {
			cells, _ := csv(separator).Split(l.Text)
			return len(cells) < 2
		})
	})
}
