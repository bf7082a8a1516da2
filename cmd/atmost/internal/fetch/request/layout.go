package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// A row is a record of a table. Its Text may span lines.
type row struct {
	input.Line
	cells []string // trimmed
}

func csv(separator byte) input.CSV { return input.CSV{Separator: separator, Padding: " \ufeff"} }

// isMarked reports whether a failed list has commented out the line.
func isMarked(text string) bool {
	text = trim(text)
	return strings.HasPrefix(text, input.MarkUnknown) || strings.HasPrefix(text, input.MarkWithheld)
}

func newRow(line input.Line, cells []string) row {
	for i := range cells {
		cells[i] = trim(cells[i])
	}
	return row{line, cells}
}

// readRow reads the row that starts with first. A line that a failed list has
// commented out has no cells.
func (l *layout) readRow(first input.Line, in *input.Cursor) row {
	if isMarked(first.Text) {
		return row{Line: first}
	}
	return l.split(csv(l.separator).ReadRow(first, in, l.isOneRow))
}

// split takes the first reading that fits the table, or else the likeliest.
func (l *layout) split(line input.Line) (likeliest row) {
	for cells := range csv(l.separator).Readings(line.Text) {
		r := newRow(line, cells)
		if !strings.Contains(line.Text, `"`) || (len(cells) == l.usual || l.usual == 0 && len(cells) > 1) && l.hasURL(r) {
			return r
		}
		if likeliest.cells == nil {
			likeliest = r
		}
	}
	return likeliest
}

// hasURL spares most rows the parsing that url does.
func (l *layout) hasURL(r row) bool {
	if l.column != anyColumn && hasScheme(r.cell(l.column)) && !strings.ContainsAny(r.cell(l.column), "\"\t\n") {
		return true
	}
	return l.url(r) != ""
}

// url returns the cell of r that is in the column of URLs, if it holds any.
func (l *layout) url(r row) string {
	for i, cell := range r.cells {
		if (i == l.column || l.column == anyColumn) && holdsURL(cell) {
			return cell
		}
	}
	return ""
}

// isOneRow reports whether the quotes that join lines enclose a cell, and not
// rows with URLs of their own.
func (l *layout) isOneRow(lines []string) bool {
	tabs, url := l.separator == '\t', l.url(l.split(input.Line{Text: strings.Join(lines, "\n")}))
	if tabs && csv(l.separator).EndsAreRows(lines) && strings.Contains(lines[0], "\t") || url == "" && isComment(trim(lines[0])) {
		return false
	}
	lost, firstIsFull := 0, false
	for i, text := range lines {
		r := l.split(input.Line{Text: text})
		full := len(r.cells) > 1 && (tabs || len(r.cells) >= l.usual)
		firstIsFull = firstIsFull || i == 0 && full
		if own := l.url(r); own != "" && own == url {
			url = "" // this one is kept
		} else if own != "" && full {
			lost++
		}
	}
	// A line of prose may have a comma and a link, but seldom do two.
	return lost == 0 || lost == 1 && !firstIsFull && !tabs
}

func (r row) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// isRemark reports whether r starts as a comment does. So may a caption.
func (r row) isRemark() bool { return strings.HasPrefix(trim(r.Text)+" ", "# ") }

// filled returns the number of cells up to the last that is not empty.
func (r row) filled() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// A layout says how to read a list. The zero layout is a plain list.
type layout struct {
	skip    int    // lines of titles and header
	heading string // the header's text, if there is one

	separator byte // 0 if it is not a table
	column    int  // from 0, or anyColumn
	width     int
	usual     int // the cells of most rows, which may all end with a separator
	header    []string
	columns   *columns
}

// anyColumn is the column of URLs until that has been found.
const anyColumn = -1

// preamble makes up a header for a table that has none: a few rows alone may
// not show which column was meant.
func (l *layout) preamble() string {
	switch {
	case l.separator == 0:
		return ""
	case l.heading != "":
		return l.heading + "\n"
	}
	names := make([]string, max(l.width, l.column+1))
	names[l.column] = "url"
	return strings.Join(names, string(rune(l.separator))) + "\n"
}

// overfull counts empty cells at the end too, if what follows the URL could be
// a piece of it.
func (l *layout) overfull(r row) bool {
	return r.filled() > l.width || len(r.cells) > max(l.width, l.usual) && r.cell(l.column+1) != ""
}

// entry reports false for a row that is empty, a comment or the header again.
func (l *layout) entry(r row, base Base) (Entry, bool) {
	e := Entry{Line: r.Line}
	cell := r.cell(l.column)
	switch {
	case r.filled() == 0 || slices.Equal(r.cells, l.header):
		return e, false
	case strings.HasPrefix(trim(r.Text), "#") && (l.column == 0 || len(r.cells) <= l.column), r.isRemark() && l.url(r) == "":
		return e, false // elsewhere, #12 and #N/A are cells like any other
	case cell == "":
		e.Err = errors.New("the row has no URL")
	case l.overfull(r) && l.separator != '\t' && !strings.Contains(r.Text, cell+`"`):
		e.URL = excerpt(cell)
		e.Err = fmt.Errorf("the row has more than %d cells, so its URL may be cut; quote cells that hold %q", l.width, l.separator)
		return e, true // with no row, as any cell may hold a piece of a password
	default:
		e.Request, e.Err = parseOneURL(base.complete(cell))
	}
	e.Details = &Details{row: Row{text: r.Text, columns: l.columns}, source: fromTable}
	return e, true
}
