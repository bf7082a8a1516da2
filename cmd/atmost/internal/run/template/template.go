// Package template turns a command with placeholders into the arguments of
// each job. A value only ever becomes an argument or a part of one, never text
// that a shell reads as code.
package template

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

// Options say what counts as a placeholder.
type Options struct {
	Replace string // stands for the item; "{}" if empty
	Values  int    // the most that a job can have; {N} beyond it is plain text
	Literal bool   // what looks meant for a shell or for GNU parallel, or like a mistyped name, is text

	Columns []string // their names, if the list has a header
}

func newScanner(opts Options) *scanner {
	opts.Replace = cmp.Or(opts.Replace, "{}")
	return &scanner{Options: opts}
}

// A Job is what placeholders are filled from.
type Job struct {
	Values       []string
	Number, Slot int
	// IsFile is asked about values that would begin an argument with a dash.
	// Those that are files get "./" in front. If it is nil, none do.
	IsFile func(value string) bool
}

// A Template makes the command of each job.
type Template interface {
	// Program returns what every job runs, or "" if that depends on the job.
	Program() string
	// Calls returns the commands that a script is sure to start with.
	Calls() []string
	// Expand returns the job's program and arguments.
	Expand(Job) ([]string, error)
}

// A command is a template that no shell sees: the pieces of each argument.
type command [][]piece

// Command parses a program and its arguments. If they have no placeholder, the
// item becomes the last argument.
func Command(args []string, opts Options) (Template, error) {
	if len(args) == 0 || args[0] == "" {
		return nil, errors.New("no command given")
	}
	s := newScanner(opts)
	var c command
	for _, arg := range args {
		c = append(c, s.split(arg))
	}
	written := len(args)
	if !s.found {
		args = append(slices.Clip(args), s.Replace)
		c = append(c, s.split(s.Replace))
	}
	if s.badName != nil {
		return nil, s.badName
	}
	if err := checkProgram(c[0]); err != nil {
		return nil, err
	}
	for i := range shellScripts(args) {
		if j := slices.IndexFunc(c[i], isPlaceholder); j >= 0 {
			return nil, fmt.Errorf("%s is in a shell's script, where an item would run as code; use --shell 'SCRIPT', which passes items safely", c[i][j].Text)
		}
	}
	if !opts.Literal {
		if err := checkSyntax(args[:written], c, opts); err != nil {
			return nil, err
		}
	}
	return c, s.err()
}

func checkProgram(pieces []piece) error {
	if !slices.ContainsFunc(pieces, func(p piece) bool { return !isValue(p) }) {
		return fmt.Errorf("%s %s", pieces[0].Text, asProgram)
	}
	if word, _, spaced := strings.Cut(pieces[0].Text, " "); len(pieces) > 1 && spaced && placeholder.Base.Apply(word) == word {
		return errors.New("the command is one quoted word, and no shell will split it; drop the quotes, or use --shell 'SCRIPT'")
	}
	return nil
}

const asProgram = `would run the item as a command; if items do name programs, put "./" or "env " before it`

func (c command) Program() string {
	if slices.ContainsFunc(c[0], isPlaceholder) {
		return ""
	}
	return c[0][0].Text
}

func (command) Calls() []string { return nil }

// Expand treats several values as a shell does "$@": each is an argument, and
// adjoining text joins the first and the last.
func (c command) Expand(job Job) ([]string, error) {
	args := make([]string, 0, len(c)+len(job.Values))
	for _, pieces := range c {
		arg, present := "", len(pieces) == 0
		for _, p := range pieces {
			texts, err := job.expand(p, arg == "")
			if err != nil {
				return nil, err
			}
			for i, text := range texts {
				if i > 0 {
					args, arg = append(args, arg), ""
				}
				arg, present = arg+text, true
			}
		}
		if present {
			args = append(args, arg)
		}
	}
	return args, nil
}
