package request

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// This file decides, from the start of a list, whether it is a table, and where
// its header and its URLs are.

const separators = "\t,;|"

var headingPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^((page|image|file|source|target|final|full|request|download|product|landing page|top|web|site)[ _.-]?)?` +
		`(url|uri|link|hyperlink|href|loc|address|addresse|endpoint|domain|host|hostname|site|page)s?:?$`)
})

// isHeading reports whether cell is a usual name for a column of URLs.
func isHeading(cell string) bool {
	return len(cell) < 30 && !strings.Contains(cell, "/") && headingPattern().MatchString(cell)
}

// A table is the start of a list, as read with one separator.
type table struct {
	separator byte
	header    row   // its Number is 0 if there is none
	skip      int   // lines above the first row
	rows      []row // not empty
	unnamed   bool  // the header is a comment that only has the shape of one
	width     int   // the usual number of cells in a row with a URL
	score     int   // 0 if the list is not such a table
}

// findTable returns the best reading of sample as a table, or nil.
func findTable(sample []input.Line, column string) (best *table) {
	for _, separator := range []byte(separators) {
		if !slices.ContainsFunc(sample, func(l input.Line) bool { return strings.IndexByte(l.Text, separator) >= 0 }) {
			continue
		}
		if t := readTable(sample, separator, column); t.score > 0 && (best == nil || t.score > best.score) {
			best = t
		}
	}
	return best
}

func readTable(sample []input.Line, separator byte, column string) *table {
	t := &table{separator: separator}
	named := t.findHeader(t.readRows(sample), column)

	// A line that is a URL as a whole counts against a table, as cutting it at a
	// comma would fetch the wrong page. Only a header or the user overrules that.
	widths := map[int]int{}
	whole, split := 0, 0
	for _, r := range t.rows {
		switch text := trim(r.Text); {
		case isAnyURL(text) && text[0] != '"':
			if separator != '\t' || len(r.cells) == 1 { // else it is indented, or its other cells are empty
				whole++
			}
		case r.hasURL() && len(r.cells) > 1:
			split++
		}
		if n := len(r.cells); r.hasURL() {
			if widths[n]++; widths[n] > widths[t.width] || widths[n] == widths[t.width] && n == len(t.header.cells) {
				t.width = n
			}
		}
	}
	names := len(t.header.cells)
	prose := names == 2 && strings.Contains(t.header.Text, string(rune(separator))+" ")
	fits := names > 1 && names == t.width && !t.unnamed
	if named || t.width > 1 && (split > whole || fits && !prose || column != "") {
		t.score = 1 + widths[t.width]
		if fits || named {
			t.score += 2 * sampleLines
		}
	}
	return t
}

// readRows fills in the rows, and returns the last comment above them that has
// several cells, without its #.
func (t *table) readRows(sample []input.Line) (comment row) {
	in, l := new(input.Cursor), layout{separator: t.separator, column: anyColumn, usual: usualWidth(sample, t.separator)}
	in.Unread(sample)
	shapes := map[int]bool{}
	for line, ok := in.Next(); ok; line, ok = in.Next() {
		r := l.readRow(line, in)
		rest, hash := strings.CutPrefix(r.cell(0), "#")
		switch {
		case r.filled() == 0 || hash && (len(r.cells) == 1 || hasScheme(rest)):
		case !r.isRemark():
			t.rows, shapes[len(r.cells)] = append(t.rows, r), true
		case r.hasURL():
			t.rows = append(t.rows, r)
		case len(shapes) == 0:
			r.cells[0] = trim(rest)
			comment = r
		}
	}
	// A comment may have a comma and a link too, but it is not shaped like the rows.
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool {
		return r.isRemark() && !shapes[len(r.cells)] && (len(shapes) > 0 || t.separator != '\t' && strings.Contains(r.Text, string(rune(t.separator))+" http"))
	})
	return comment
}

// usualWidth returns the number of cells that suits most lines, in any of their
// readings, or 0 if none has several.
func usualWidth(sample []input.Line, separator byte) (usual int) {
	votes := map[int]int{}
	for _, line := range sample {
		var widths []int
		for cells := range csv(separator).Readings(line.Text) {
			if n := len(cells); n > 1 && !slices.Contains(widths, n) {
				if votes[n] += 3 - min(len(widths), 1); votes[n] > votes[usual] { // the likeliest counts most
					usual = n
				}
			}
			widths = append(widths, len(cells))
		}
	}
	return usual
}

func (r row) hasURL() bool { return slices.ContainsFunc(r.cells, holdsURL) }

// isNamed reports whether a header's cell has this name. The header may be a comment.
func isNamed(cell, name string) bool {
	return strings.EqualFold(cell, name) || strings.EqualFold(strings.TrimLeft(cell, "# "), name)
}

// findHeader is takeHeader for a table whose header may be comment.
func (t *table) findHeader(comment row, column string) (named bool) {
	names := func(cell string) bool {
		_, err := strconv.Atoi(column)
		return isHeading(strings.TrimPrefix(cell, "#")) || err != nil && column != "" && isNamed(cell, column)
	}
	fits := comment.Number > 0 && (len(t.rows) == 0 || len(t.rows[0].cells) == len(comment.cells))
	above := t.rows
	if i := slices.IndexFunc(t.rows, row.hasURL); i >= 0 {
		above = t.rows[:i]
	}
	hasHeader := slices.ContainsFunc(above, func(r row) bool { return slices.ContainsFunc(r.cells, names) })
	if fits && !hasHeader && slices.ContainsFunc(comment.cells, names) {
		t.header = comment
		return true
	}
	if named = t.takeHeader(names); fits && t.header.Number == 0 {
		t.header, t.unnamed = comment, true
	}
	return named
}

// takeHeader drops the header and the titles above it from the rows, and reports
// whether it names a column of URLs. Of equal candidates it takes the first: a
// header mistaken for data gets a failed record, but data mistaken for a title
// would be lost.
func (t *table) takeHeader(names func(cell string) bool) (named bool) {
	at, widest, linked := -1, 0, 0
	for i, r := range t.rows {
		c, below := slices.IndexFunc(r.cells, names), t.rows[i+1:]
		if r.hasURL() && (c < 0 || !isURL(r.cells[c])) {
			// A title may name the site, but several such rows are the data.
			if linked++; linked > 2 {
				break
			}
			widest = max(widest, r.filled())
			continue
		}
		next := slices.IndexFunc(below, row.hasURL)
		heads := c >= 0 && (next < 0 && linked == 0 || slices.ContainsFunc(below, func(r row) bool { return isURL(r.cell(c)) }))
		gapless := !slices.Contains(r.cells[1:r.filled()], "")
		fits := linked == 0 || next >= 0 && len(below[next].cells) == len(r.cells)
		amidData := next >= 0 && t.followsData(i, slices.IndexFunc(below[next].cells, hasScheme))
		if heads && !named || r.filled() > widest && fits && (heads || gapless && !named && !amidData) {
			at, named, widest = i, heads && len(r.cells) > 1, max(widest, r.filled())
		}
	}
	if at < 0 {
		return false
	}
	// Sorting a file moves its header down, so like rows right above it are data.
	t.header, t.skip = t.rows[at], t.rows[at].lastLine()
	first, c := at, slices.IndexFunc(t.header.cells, names)
	for ; t.followsData(first, c); first-- {
		t.skip = t.rows[first-1].Number - 1
	}
	t.rows = slices.Concat(t.rows[first:at], t.rows[at+1:])
	return named
}

// followsData reports whether the row right above row i is as wide, and has a URL in column.
func (t *table) followsData(i, column int) bool {
	if i == 0 || column < 0 {
		return false
	}
	above, r := t.rows[i-1], t.rows[i]
	return above.lastLine()+1 == r.Number && len(above.cells) == len(r.cells) && hasScheme(above.cell(column))
}

func (r row) lastLine() int { return r.Number + strings.Count(r.Text, "\n") }

func (t *table) layout(column string) (layout, error) {
	l := layout{skip: t.skip, separator: t.separator, width: t.width, usual: t.width}
	if h := t.header; h.Number > 0 && !t.unnamed {
		if h.filled() > 1 || len(h.cells) >= t.width && slices.ContainsFunc(h.cells, isHeading) || h.filled() == t.width {
			l.heading, l.header, l.width = h.Text, h.cells, len(h.cells)
		}
	}
	all := make([]int, max(l.width, t.width))
	for i := range all {
		all[i] = i
	}
	found := t.urlColumns(all)
	if column != "" {
		found = slices.DeleteFunc(slices.Clone(all), func(i int) bool { return !isNamed(t.header.cell(i), trim(column)) })
		if n, err := strconv.Atoi(column); err == nil && len(found) == 0 && n >= 1 && n <= len(all) {
			found = []int{n - 1}
		}
	}
	switch {
	case len(found) == 1 && (column != "" || !t.holdsOtherText(found[0])):
		l.column = found[0]
		l.columns = newColumns(l.header, l.column, func(text string) []string { return l.split(input.Line{Text: text}).cells })
		return l, nil
	case len(found) > 1:
		return l, fmt.Errorf("several columns could hold the URLs; choose one with --column: %s", t.describe(found))
	case column != "":
		return l, fmt.Errorf("there is no column %q; the columns are: %s", column, t.describe(all))
	}
	return l, fmt.Errorf("%w, or choose one with --column: %s", errNoURLs, t.describe(all))
}

var errNoURLs = errors.New("no column seems to hold URLs; make them from the rows with --url 'https://HOST/PATH/{COLUMN}'")

// holdsOtherText reports whether a column's name, such as "address" or "page", is
// all that speaks for it, and its cells speak against it.
func (t *table) holdsOtherText(column int) bool {
	name := strings.ToLower(t.header.cell(column))
	return !strings.Contains(name, "url") && !strings.Contains(name, "link") &&
		slices.ContainsFunc(t.rows, func(r row) bool { return r.cell(column) != "" }) &&
		!slices.ContainsFunc(t.rows, func(r row) bool {
			return holdsURL(r.cell(column)) || isPath(r.cell(column)) || hasScheme(r.cell(column))
		})
}

// urlColumns returns the columns with the best claim. A name such as "a.pl" may
// be a host or not, so it yields to a scheme or a heading.
func (t *table) urlColumns(all []int) []int {
	var sure, likely, possible []int
	for _, i := range all {
		cells, urls, schemes, others := 0, 0, 0, 0
		for _, r := range t.rows {
			if cell := r.cell(i); cell != "" {
				cells++
				if otherScheme(cell) != "" {
					others++
				} else if holdsURL(cell) {
					urls++
					if hasScheme(cell) {
						schemes++
					}
				}
			}
		}
		heading := isHeading(strings.TrimPrefix(t.header.cell(i), "#"))
		switch {
		case heading && urls > 0 || schemes > 0 && 2*urls >= cells:
			sure = append(sure, i)
		case schemes > 0 || urls > 0 && 2*urls >= cells:
			likely = append(likely, i)
		case heading || others > 0:
			possible = append(possible, i)
		}
	}
	for _, columns := range [][]int{sure, likely} {
		if columns != nil {
			return columns
		}
	}
	return possible
}

func (t *table) describe(columns []int) string {
	var parts []string
	for _, i := range columns {
		part := strconv.Itoa(i + 1)
		if name := t.header.cell(i); name != "" {
			part += fmt.Sprintf(" %q", excerpt(name))
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
