// Package placeholder is the template syntax of fetch and run: {} for an item,
// {1} or {-1} for a column by position and {name} for one by name, each with an
// optional [Edit], as in {file/.}; {#} for the item's number and {%} for its slot.
// Where values come from, and how they are escaped, is up to the caller.
package placeholder

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A Kind is what a piece stands for.
type Kind uint8

// The kinds of pieces.
const (
	Literal Kind = iota
	Item         // {}
	Column       // {1}, {-1}, or a name that was bound to a column
	Named        // {name}
	Number       // {#}
	Slot         // {%}
)

// A Piece is literal text or a placeholder.
type Piece struct {
	Text     string // as the user wrote it
	Kind     Kind
	Name     string // if it was written with one
	Position int    // of a Column: from 1, or from -1 at the end
	Edit     Edit
}

// A Template is a text in pieces.
type Template []Piece

// Parse takes every pair of braces with no brace or control character between
// them for a placeholder.
func Parse(text string) Template {
	return ParseFunc(text, "{}", func(_ string, p Piece) (Piece, bool) { return p, true })
}

// ParseFunc is [Parse] for a text in which braces have other uses too. The
// non-empty item stands in place of {}. Any other placeholder is what accept makes
// of it, given the text before it, or literal text if accept returns false.
func ParseFunc(text, item string, accept func(before string, p Piece) (Piece, bool)) Template {
	var t Template
	start := 0
	for i := 0; i < len(text); {
		p, ok := Piece{Text: item, Kind: Item}, strings.HasPrefix(text[i:], item)
		if !ok {
			if p, ok = leading(text[i:]); ok {
				p, ok = accept(text[:i], p)
			}
		}
		if !ok {
			i++
			continue
		}
		if start < i {
			t = append(t, Piece{Text: text[start:i]})
		}
		t = append(t, p)
		i += len(p.Text)
		start = i
	}
	if start < len(text) {
		t = append(t, Piece{Text: text[start:]})
	}
	return t
}

// leading returns the placeholder that text starts with, unless that is {}.
func leading(text string) (Piece, bool) {
	if text[0] != '{' {
		return Piece{}, false
	}
	n := strings.IndexFunc(text[1:], func(r rune) bool { return r == '{' || r == '}' || unicode.IsControl(r) })
	if n < 1 || text[1+n] != '}' {
		return Piece{}, false
	}
	p := Piece{Text: text[:n+2]}
	name, edit := cutEdit(text[1 : n+1])
	position, _ := strconv.Atoi(name)
	switch p.Edit = edit; {
	case p.Text == "{#}":
		p.Kind = Number
	case p.Text == "{%}":
		p.Kind = Slot
	case name == "":
		p.Kind = Item
	case position != 0 && max(position, -position) < 1e6 && strconv.Itoa(position) == name:
		p.Kind, p.Position = Column, position
	default:
		p.Kind, p.Name = Named, name
	}
	return p, true
}

// Bind returns p as a Column if it names one of columns. What is between the
// braces counts as a name first, since a column may be called "No." or "2024".
// A name that two columns have is an error.
func (p Piece) Bind(columns []string) (Piece, error) {
	if p.Kind != Named && p.Kind != Column {
		return p, nil
	}
	name, edit := p.Text[1:len(p.Text)-1], Edit("")
	if indexOf(columns, name) < 0 {
		name, edit = cutEdit(name)
	}
	i := indexOf(columns, name)
	if i < 0 {
		return p, nil
	}
	if j := slices.Index(columns[i+1:], columns[i]); j >= 0 {
		return p, fmt.Errorf("%s names two columns; write {%d} or {%d}", p.Text, i+1, i+j+2)
	}
	return Piece{Text: p.Text, Kind: Column, Name: columns[i], Position: i + 1, Edit: edit}, nil
}

// indexOf ignores case if no column has the name exactly.
func indexOf(columns []string, name string) int {
	if i := slices.Index(columns, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
}

// Bind returns t with each piece bound to columns. A name that is neither a
// column's nor one of others, which stay Named, is an error from [Piece.Unknown].
func (t Template) Bind(columns []string, others ...string) (Template, error) {
	bound := make(Template, len(t))
	for i, p := range t {
		p, err := p.Bind(columns)
		if err != nil {
			return nil, err
		}
		if p.Kind == Named && !slices.Contains(others, p.Name) {
			return nil, p.Unknown(slices.Concat(columns, others))
		}
		bound[i] = p
	}
	return bound, nil
}

// Unknown returns the error for a p that has none of names.
func (p Piece) Unknown(names []string) error {
	if len(names) == 0 {
		return fmt.Errorf("%s names a column, and the list has no named columns", p.Text)
	}
	const most = 40
	var list []string
	for _, name := range names[:min(len(names), most)] {
		quoted := fmt.Sprintf("%.60q", name)
		list = append(list, "{"+quoted[1:len(quoted)-1]+"}")
	}
	if len(names) > most {
		list = append(list, fmt.Sprintf("and %d more", len(names)-most))
	}
	return fmt.Errorf("no column is named %s; there are %s", p.Text, strings.Join(list, " "))
}

// Cell returns the value of a Column in row, not yet edited.
func (p Piece) Cell(row []string) (string, error) {
	i := p.Position - 1
	if p.Position < 0 {
		i = len(row) + p.Position
	}
	if i < 0 || i >= len(row) {
		return "", fmt.Errorf("the item has no value for %s", p.Text)
	}
	return row[i], nil
}

// Expand returns the text, with each placeholder's value looked up, edited and
// escaped, in that order. escape, which may be nil, also gets the text so far.
// A value is never searched for placeholders.
func (t Template) Expand(lookup func(Piece) (string, error), escape func(p Piece, before, value string) (string, error)) (string, error) {
	var b strings.Builder
	for _, p := range t {
		if p.Kind == Literal {
			b.WriteString(p.Text)
			continue
		}
		value, err := lookup(p)
		if value = p.Edit.Apply(value); err == nil && escape != nil {
			value, err = escape(p, b.String(), value)
		}
		if err != nil {
			return "", err
		}
		b.WriteString(value)
	}
	return b.String(), nil
}
