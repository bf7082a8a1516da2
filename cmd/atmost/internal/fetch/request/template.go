package request

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

// A Template makes a URL of a row. No value can change more of it than its own
// part: that of a host, a path's segment or a query.
type Template struct {
	pieces placeholder.Template
	base   Base
	shape  string // the text, with a mark for each placeholder
	origin string // "" if rows have a say in it
	bare   bool   // the host and port are one placeholder
}

const mark = "\x00"

// ParseTemplate checks text, which may be relative to base.
func ParseTemplate(text string, base Base) (*Template, error) {
	t := &Template{pieces: placeholder.Parse(trim(text)), base: base}
	if len(t.pieces) > 0 && isPath(t.pieces[0].Text) && base.prefix != "" {
		// By way of marks, since a placeholder may hold a ? or a #.
		holders := slices.DeleteFunc(slices.Clone(t.pieces), isLiteral)
		text = base.complete(shapeOf(t.pieces))
		for _, p := range holders {
			text = strings.Replace(text, mark, p.Text, 1)
		}
		t.pieces = placeholder.Parse(text)
	}
	for _, p := range t.pieces {
		if p.Kind == placeholder.Number || p.Kind == placeholder.Slot {
			return nil, fmt.Errorf("%s has no value here, since a URL must follow from its row alone", p.Text)
		}
	}
	t.shape = shapeOf(t.pieces)
	_, rest := cutScheme(t.shape)
	authority, _ := cutAuthority(rest)
	t.bare = authority == mark
	fixed, open := strings.CutSuffix(authority, mark)
	switch {
	case strings.ContainsAny(t.shape, "{}"):
		return nil, errors.New("a brace has no partner; write %7B or %7D for one that is text")
	case strings.Contains(rest, "#"):
		return nil, errors.New("what follows # would not be sent; write %23 for one that is text")
	case strings.Contains(t.shape, mark+"://"):
		return nil, errors.New("the scheme cannot be a placeholder")
	case strings.Contains(authority, mark) && strings.Contains(authority, "@"):
		return nil, errors.New("a user or password cannot go with a placeholder before the path; send it with -H")
	case open && strings.ContainsAny(fixed, ".:") && !strings.HasSuffix(fixed, ".") && !strings.HasSuffix(fixed, ":"):
		return nil, errors.New("a placeholder right after the host would change the host; put a / before it")
	case !strings.Contains(authority, mark):
		example, err := parseURL(strings.ReplaceAll(t.shape, mark, "x"))
		t.origin = Origin(example.URL)
		return t, err
	case otherScheme(t.shape) != "":
		return nil, errScheme
	}
	return t, nil
}

func isLiteral(p placeholder.Piece) bool { return p.Kind == placeholder.Literal }

func shapeOf(t placeholder.Template) string {
	shape, _ := t.Expand(
		func(placeholder.Piece) (string, error) { return "", nil },
		func(placeholder.Piece, string, string) (string, error) { return mark, nil })
	return shape
}

// Origin returns that of every URL that t makes, or "" if rows have a say in it.
func (t *Template) Origin() string { return t.origin }

// IsConstant reports whether t has no placeholder.
func (t *Template) IsConstant() bool { return !strings.Contains(t.shape, mark) }

func (t *Template) has(kind placeholder.Kind) bool {
	return slices.ContainsFunc(t.pieces, func(p placeholder.Piece) bool { return p.Kind == kind })
}

// fill returns the request for a row's text and cells. pieces are t's, bound to their names.
func (t *Template) fill(pieces placeholder.Template, text string, cells []string) (Request, error) {
	lookup := func(p placeholder.Piece) (string, error) {
		if p.Kind == placeholder.Item {
			return text, nil
		}
		return p.Cell(cells)
	}
	if t.shape == mark { // the value is the whole URL
		value, err := pieces.Expand(lookup, nil)
		if err != nil {
			return Request{}, err
		}
		return parseOneURL(t.base.complete(value))
	}
	filled, err := pieces.Expand(lookup, t.escape)
	if err != nil {
		return Request{}, err
	}
	if climbs(filled) && !climbs(t.shape) {
		return Request{}, errors.New(`a value in the path is "." or "..", which a server would take for a step through folders`)
	}
	return parseURL(filled)
}

func (t *Template) escape(p placeholder.Piece, before, value string) (string, error) {
	_, rest := cutScheme(before)
	_, path := cutAuthority(rest)
	switch {
	case strings.Contains(path, "?"):
	case value == "": // /users/ is another resource than /users/7, and often all of them
		return "", fmt.Errorf("%s is empty", p.Text)
	case path == "" && strings.ContainsFunc(value, t.leavesHost):
		return "", fmt.Errorf("%s stands in the host, but its value is no part of a host's name", p.Text)
	case path == "":
		return value, nil
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
}

func (t *Template) leavesHost(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune(".-_", r) &&
		(!t.bare || !strings.ContainsRune(":[]", r))
}

// climbs reports whether the path of text has a segment of one or two dots. To
// encode those is no help, as servers decode them first.
func climbs(text string) bool {
	text, _, _ = strings.Cut(text, "?")
	for segment := range strings.SplitSeq(text, "/") {
		if segment == "." || segment == ".." {
			return true
		}
	}
	return false
}
