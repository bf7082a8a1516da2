package template

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

type piece = placeholder.Piece

func isPlaceholder(p piece) bool { return p.Kind != placeholder.Literal }

// isValue reports whether p stands for text from the list.
func isValue(p piece) bool { return p.Kind == placeholder.Item || p.Kind == placeholder.Column }

// A scanner finds the placeholders in the parts of one command.
type scanner struct {
	Options
	found    bool
	numbered bool   // a placeholder such as {1} was found
	beyond   string // text such as {3} that no job has a value for
	badName  error  // the first name that fits no column, or two
}

// A NameError is about a placeholder whose name no column has.
type NameError struct{ error }

func (s *scanner) split(text string) []piece {
	pieces := placeholder.ParseFunc(text, s.Replace, s.accept)
	s.found = s.found || slices.ContainsFunc(pieces, isPlaceholder)
	return pieces
}

// accept leaves to the command the braces that are more likely its own.
func (s *scanner) accept(before string, p piece) (piece, bool) {
	if strings.HasSuffix(before, "$") && p.Kind != placeholder.Item && p.Kind != placeholder.Slot { // the shell's ${1}, ${#} and ${VAR}
		return p, false
	}
	p, err := p.Bind(s.Columns)
	if err == nil && p.Kind == placeholder.Named && s.isMistyped(before, p.Name) {
		err = NameError{p.Unknown(s.Columns)}
	}
	s.badName = cmp.Or(s.badName, err)
	switch {
	case p.Kind == placeholder.Named: // awk's {print}, jq's {id}
		return p, false
	case max(p.Position, -p.Position) > max(s.Values, 1): // a regular expression's a{3}
		s.beyond = p.Text
		return p, false
	}
	s.numbered = s.numbered || p.Kind == placeholder.Column && p.Name == ""
	return p, true
}

// isMistyped reports whether a name that no column has was likely meant for one.
func (s *scanner) isMistyped(before, name string) bool {
	if s.Columns == nil || s.Literal || strings.TrimRight(before, `%@\`) != before { // curl's %{url}, git's @{u}
		return false
	}
	first, _, _ := strings.Cut(name, " ")
	isAwk := slices.Contains([]string{"", "print", "next", "exit"}, first)
	return isWord(name, "_-. ") && !isAwk && strings.Trim(name, "0123456789") != "" && !strings.Contains(name, "..") ||
		slices.ContainsFunc(s.Columns, func(column string) bool { return column != "" && strings.EqualFold(column, strings.TrimSpace(name)) })
}

// err reports a command such as "mv {1} {2}" that lacks the flag which gives it a {2}.
func (s *scanner) err() error {
	if s.numbered && s.beyond != "" {
		return fmt.Errorf("no job has a value for %s; split lines with --colsep, or take several with -n", s.beyond)
	}
	return nil
}

// expand returns what p stands for in job. If p begins an argument, a file's
// name is kept from looking like a flag.
func (job Job) expand(p piece, beginsArgument bool) ([]string, error) {
	values := job.Values
	switch p.Kind {
	case placeholder.Literal:
		return []string{p.Text}, nil
	case placeholder.Number:
		return []string{strconv.Itoa(job.Number)}, nil
	case placeholder.Slot:
		return []string{strconv.Itoa(job.Slot)}, nil
	case placeholder.Column:
		cell, err := p.Cell(values)
		if err != nil {
			return nil, err
		}
		values = []string{cell}
	}
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = p.Edit.Apply(value)
		if (beginsArgument || i > 0) && strings.HasPrefix(texts[i], "-") && job.IsFile != nil && job.IsFile(value) {
			texts[i] = "./" + texts[i]
		}
	}
	return texts, nil
}
