package template

import (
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
}

func (s *scanner) split(text string) []piece {
	pieces := placeholder.ParseFunc(text, s.Replace, s.accept)
	s.found = s.found || slices.ContainsFunc(pieces, isPlaceholder)
	return pieces
}

// accept leaves to the command the braces that are more likely its own.
func (s *scanner) accept(before string, p piece) (piece, bool) {
	switch {
	case p.Kind == placeholder.Named: // awk's {print}, jq's {id}
		return p, false
	case strings.HasSuffix(before, "$") && (p.Kind == placeholder.Number || p.Kind == placeholder.Column): // the shell's ${1} and ${#}
		return p, false
	case max(p.Position, -p.Position) > max(s.Values, 1): // a regular expression's a{3}
		s.beyond = p.Text
		return p, false
	}
	s.numbered = s.numbered || p.Kind == placeholder.Column
	return p, true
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
