package request

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

// This file reads a list that holds no URLs, but values for a [Template]. Nothing
// in such a list marks a row as data, so the template says what to look for, and
// a row that could be meant in two ways fails.

// A valueList is how such a list is read: as a table, as JSON, or else by lines.
type valueList struct {
	template *Template
	sendRows bool
	objects  bool // the lines are JSON

	table  *columns             // nil if it is none
	bound  placeholder.Template // to the table's names
	csv    input.CSV
	header row // its Number is 0 if there is none
	width  int // the cells of most rows
	skip   int // lines of titles

	unused   row // a header that the template does not use
	doubtful int // the line of a row that may be one
}

// shows reports whether text is enough to tell how to read the list.
func (t *Template) shows(text string) bool {
	return text[0] == '{' || !slices.ContainsFunc(t.pieces, func(p placeholder.Piece) bool {
		return p.Kind == placeholder.Named && !strings.Contains(strings.ToLower(text), strings.ToLower(p.Name))
	})
}

func (r *List) detectValues(sample []input.Line) (*valueList, error) {
	t, lines := r.Template, withoutComments(sample)
	v := &valueList{template: t, sendRows: r.SendRows}
	if len(lines) == 0 {
		return v, nil
	}
	if err := checkFormat(sample, lines); err != nil {
		return nil, err
	}
	first := trim(lines[0].Text)
	if first[0] == '[' && json.Valid([]byte(first)) {
		return nil, errArray
	}
	if v.objects = strings.HasPrefix(first, `{"`) || slices.ContainsFunc(lines, func(l input.Line) bool { return isObject(trim(l.Text)) }); v.objects {
		return v, nil
	}

	if hint := bare(first); len(hint) == len("sep=;") && strings.HasPrefix(hint, "sep=") { // for Excel
		v.skip, sample = lines[0].Number, sample[lines[0].Number:]
	}
	rows := v.divide(sample)
	var err error
	switch {
	case t.has(placeholder.Named):
		rows = v.findNamedHeader(sample, rows)
	case t.has(placeholder.Column):
		v.judgeFirstRow(rows)
	case !t.IsConstant() && r.isSheet() && v.width > 1:
		return nil, errors.New("{} is a whole line, but this is a table; name a column in its place, as in {id}, or name the file .txt")
	case !t.IsConstant():
		return v, nil
	case r.isSheet() || v.isRegular(rows):
		err = v.findHeader(rows)
	case v.width == 1 || r.extension() == ".txt":
		return v, nil
	default:
		return nil, errors.New("this could be a table, or lines of text; give it as a file named .csv or .txt")
	}
	v.skipTitles(rows)
	v.table = newColumns(v.header.cells[:v.header.filled()], anyColumn, func(text string) []string {
		cells, _ := v.split(text)
		return cells
	})
	var unbound error
	v.bound, unbound = t.pieces.Bind(v.table.names)
	return v, cmp.Or(err, unbound)
}

// isRegular reports whether rows are a table beyond doubt, and no prose.
func (v *valueList) isRegular(rows []row) bool {
	return v.width > 1 && len(rows) > 0 && !strings.Contains(rows[0].Text, string(rune(v.csv.Separator))+" ") &&
		!slices.ContainsFunc(rows, func(r row) bool { return len(r.cells) < v.width })
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && json.Valid([]byte(text)) }

// readAll returns the rows of sample that are not empty, and sets the width.
func (v *valueList) readAll(sample []input.Line, separator byte) (rows []row) {
	v.csv, v.width = csv(separator), max(usualWidth(sample, separator), 1)
	v.csv.Trim = trim
	in := new(input.Cursor)
	in.Unread(sample)
	for line, ok := in.Next(); ok; line, ok = in.Next() {
		if r, _ := v.readRow(line, in); r.filled() > 0 {
			rows = append(rows, r)
		}
	}
	return rows
}

// divide takes the separator that gives the most rows one width, and returns
// those that are no comments. Of equals, it is the one that text holds least often.
func (v *valueList) divide(sample []input.Line) (best []row) {
	most, chosen := -1, *v
	for _, separator := range []byte("\t;,|") {
		rows, fitting := slices.DeleteFunc(v.readAll(sample, separator), row.isRemark), 0
		for _, r := range rows {
			if v.width > 1 && len(r.cells) == v.width {
				fitting++
			}
		}
		if 2*fitting < len(rows) && separator != '\t' {
			continue
		}
		if fitting > most {
			most, chosen, best = fitting, *v, rows
		}
	}
	*v = chosen
	return best
}

// findNamedHeader takes the widest row that has all the template's names, with any
// separator. If there is none, it takes the likeliest of rows, for the message.
func (v *valueList) findNamedHeader(sample []input.Line, rows []row) []row {
	found := *v
	for _, separator := range []byte(separators) {
		candidate := *v
		all := candidate.readAll(sample, separator)
		for _, r := range all {
			names := namesIn(r.cells)
			if len(r.cells) > len(found.header.cells) && !slices.ContainsFunc(v.template.pieces, func(p placeholder.Piece) bool {
				p, twice := p.Bind(names)
				return p.Kind == placeholder.Named && twice == nil
			}) {
				found, rows = candidate, all
				found.header = r
			}
		}
	}
	if *v = found; v.header.Number == 0 {
		_ = v.findHeader(rows)
	} else {
		v.width = len(v.header.cells)
	}
	return rows
}

// findHeader takes the first row that is more than a title in one cell.
func (v *valueList) findHeader(rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	v.header = rows[max(slices.IndexFunc(rows, func(r row) bool { return r.filled() > 1 }), 0)]
	if n := v.header.filled(); slices.ContainsFunc(rows, func(r row) bool { return r.filled() > n && len(r.cells) == v.width }) {
		return fmt.Errorf("line %d could be a title, or a header that lacks a name; remove the title, or name every column", v.header.Number)
	}
	return nil
}

// skipTitles leaves out what is above the header, but for full rows right above it:
// sorting a file puts its data there.
func (v *valueList) skipTitles(rows []row) {
	v.skip = max(v.skip, v.header.Number-1)
	for _, r := range slices.Backward(rows) {
		if r.lastLine() == v.skip && len(r.cells) == len(v.header.cells) && r.filled() >= min(2, v.header.filled()) && !r.isRemark() {
			v.skip = r.Number - 1
		}
	}
}

func (v *valueList) readRow(first input.Line, in *input.Cursor) (r row, err error) {
	if isMarked(first.Text) {
		return row{Line: first}, nil
	}
	r.Line = v.csv.ReadRow(first, in, func(lines []string) bool {
		cells, _ := v.csv.Split(strings.Join(lines, "\n"))
		return len(cells) >= v.width && (v.csv.Separator != '\t' || v.width == 1 || !v.csv.EndsAreRows(lines))
	})
	r.cells, err = v.split(r.Text)
	return r, err
}

// split takes quotes for text if they enclose no whole cell, and the row then has its width.
func (v *valueList) split(text string) ([]string, error) {
	cells, err := v.csv.Split(text)
	if err == nil {
		return cells, nil
	}
	for _, other := range slices.Collect(v.csv.Readings(text))[1:] {
		if len(other) == v.width {
			return other, nil
		}
	}
	return cells, err
}

func (v *valueList) preamble() string {
	if v.header.Number == 0 {
		return ""
	}
	return v.header.Text + "\n"
}

// entry reads the entry that starts with line, and reports whether there is one.
func (v *valueList) entry(line input.Line, in *input.Cursor) (e Entry, ok bool) {
	e.Line = line
	own, pieces := Row{text: trim(line.Text)}, v.template.pieces
	var cells []string
	switch {
	case line.Number <= v.skip:
		return e, false
	case line.Err != nil:
		return e, true
	case v.table != nil:
		var r row
		r, e.Err = v.readRow(line, in)
		if r.filled() == 0 || r.isRemark() && (len(r.cells) != v.width || v.width == 1) || slices.Equal(r.cells, v.header.cells) || slices.Equal(r.cells, v.unused.cells) {
			return e, false
		}
		e.Line, e.Err = r.Line, cmp.Or(e.Err, v.check(r))
		own, pieces, cells = Row{text: r.Text, columns: v.table}, v.bound, v.table.pad(r.cells)
	case own.text == "" || (row{Line: line}).isRemark() || v.objects && isComment(own.text):
		return e, false
	case v.objects:
		if own.object = isObject(own.text); !own.object {
			e.Err = errors.New("not a JSON object on one line")
			break
		}
		var names []string
		names, cells = own.Columns()
		pieces, e.Err = bindMembers(pieces, names)
	}
	if e.Err == nil && !utf8.ValidString(e.Text) {
		e.Err = errEncoding
	}
	if e.Err != nil && !own.object || errors.Is(e.Err, errEncoding) {
		return e, true // it has no row that can be trusted
	}
	if e.Err == nil {
		e.Request, e.Err = v.template.fill(pieces, own.text, cells)
	}
	e.Details = &Details{row: own, source: fromValues}
	if d := e.Details; v.sendRows {
		d.Body, d.HasBody, d.IsJSON = string(own.appendJSON(nil)), true, true
	}
	return e, true
}

// check refuses a row whose cells may not be what they seem.
func (v *valueList) check(r row) error {
	switch {
	case r.Number < v.header.Number:
		return errors.New("the row is above the header; move it below, or if it is a title, put an empty line after it")
	case r.Number == v.doubtful:
		return mayBeHeader(r)
	case r.isRemark():
		return errors.New("this could be a comment or a row; delete it, or put its first cell in quotes")
	case len(r.cells) == 1 && v.width > 1:
		return fmt.Errorf("the row has one cell, not %d; delete it if it is a footer", v.width)
	case v.header.Number > 0 && (r.filled() > v.width || len(r.cells) > v.width+1):
		return fmt.Errorf("the row has more than %d cells; quote cells that hold %q", v.width, v.csv.Separator)
	}
	return nil
}

func bindMembers(pieces placeholder.Template, names []string) (placeholder.Template, error) {
	bound := slices.Clone(pieces)
	for i, p := range pieces {
		var err error
		if bound[i], err = p.Bind(names); err != nil {
			return nil, fmt.Errorf("the line has two members for %s", p.Text)
		} else if p.Kind != placeholder.Literal && p.Kind != placeholder.Item && bound[i].Name == "" || bound[i].Kind == placeholder.Named {
			return nil, fmt.Errorf("the line has no string, number or boolean for %s", p.Text)
		}
	}
	return bound, nil
}
