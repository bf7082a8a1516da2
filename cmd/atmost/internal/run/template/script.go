package template

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

// A script is a template for sh -c. Values never enter its text: they are
// passed as arguments, copied to variables (which, unlike $1, survive shift and
// reach into functions), and each placeholder becomes a quoted use of those.
type script struct {
	pieces   []piece
	sites    []site // of each piece that is a placeholder
	usesArgs bool   // it reads $1 or $@ itself
	calls    []string
}

// While a script is parsed, piece i is the private-use character firstMark+i,
// which is plain text to the parser wherever it stands.
const firstMark, lastMark = 0xF0000, utf8.MaxRune

func isMark(r rune) bool { return r >= firstMark && r <= lastMark }

// Script parses a script for sh. If it has no placeholder and does not use $1
// or $@, the item becomes the last argument of its last command.
func Script(text string, opts Options) (Template, error) {
	if strings.ContainsFunc(text, isMark) {
		return nil, errors.New("the script has a private-use character")
	}
	if err := checkPerl(text); err != nil && !opts.Literal {
		return nil, err
	}
	scan := newScanner(opts)
	s := &script{pieces: scan.split(text)}
	if scan.badName != nil {
		return nil, scan.badName
	}
	file, err := s.parse()
	if err != nil {
		return nil, err
	}
	if len(file.Stmts) == 0 {
		return nil, errors.New("the script is empty")
	}
	s.calls = firstCalls(file.Stmts[0])
	if !s.usesArgs && !slices.ContainsFunc(s.sites, func(at site) bool { return at.use != unused }) {
		last := lastCommand(file.Stmts[len(file.Stmts)-1])
		if last == nil {
			return nil, fmt.Errorf("the script does not use the item, and ends in nothing to append it to; put %s where it belongs", scan.Replace)
		}
		marked, end := s.marked(), last.End().Offset()
		s.pieces = slices.Concat(
			[]piece{{Text: s.unmarked(marked[:end]) + " "}},
			scan.split(scan.Replace),
			[]piece{{Text: s.unmarked(marked[end:])}})
		if _, err := s.parse(); err != nil {
			return nil, err
		}
	}
	return s, scan.err()
}

// isWord reports whether text is made of letters, digits and others, and is not empty.
func isWord(text, others string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(others, r)
	})
}

// firstCalls returns the commands that stmt runs before it could have defined
// them, changed PATH or the folder, or provided for their absence.
func firstCalls(stmt *syntax.Stmt) []string {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.BinaryCmd:
		switch cmd.Op {
		case syntax.AndStmt:
			return firstCalls(cmd.X)
		case syntax.Pipe:
			return append(firstCalls(cmd.X), firstCalls(cmd.Y)...)
		}
	case *syntax.CallExpr:
		if len(cmd.Assigns) == 0 && isWord(cmd.Args[0].Lit(), "_./+-") {
			return []string{cmd.Args[0].Lit()}
		}
	}
	return nil
}

// lastCommand returns the simple command that stmt ends with, or nil.
func lastCommand(stmt *syntax.Stmt) *syntax.CallExpr {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.BinaryCmd:
		return lastCommand(cmd.Y)
	case *syntax.CallExpr:
		if len(cmd.Args) > 0 {
			return cmd
		}
	}
	return nil
}

func (s *script) marked() string {
	var b strings.Builder
	for i, p := range s.pieces {
		if isPlaceholder(p) {
			b.WriteRune(firstMark + rune(i))
		} else {
			b.WriteString(p.Text)
		}
	}
	return b.String()
}

func (s *script) unmarked(text string) string {
	var b strings.Builder
	for _, r := range text {
		if i := int(r - firstMark); isMark(r) && i < len(s.pieces) {
			b.WriteString(s.pieces[i].Text)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// parse finds the site of each placeholder, and refuses those where a value
// would be code. It reads the script as bash, since sh may be bash.
func (s *script) parse() (*syntax.File, error) {
	parser := syntax.NewParser(syntax.Variant(syntax.LangBash), syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(s.marked()), "")
	if syntaxErr, ok := errors.AsType[syntax.ParseError](err); ok {
		return nil, fmt.Errorf("line %d of the script: %s", syntaxErr.Pos.Line(), s.unmarked(syntaxErr.Text))
	} else if err != nil {
		return nil, fmt.Errorf("the script: %s", s.unmarked(err.Error()))
	}
	s.sites, s.usesArgs = analyze(file, len(s.pieces))
	for i, p := range s.pieces {
		if refusal := s.sites[i].refusal; isValue(p) && refusal != "" {
			return nil, fmt.Errorf("%s %s", p.Text, refusal)
		}
	}
	return file, nil
}

func (*script) Program() string   { return "sh" }
func (s *script) Calls() []string { return s.calls }

// In arithmetic, bash runs the command in a value such as a[$(command)].
func isWholeNumber(text string) bool {
	digits := strings.TrimLeft(text, "+-")
	return digits != "" && len(text)-len(digits) < 2 && strings.Trim(digits, "0123456789") == ""
}

func (s *script) Expand(job Job) ([]string, error) {
	var body strings.Builder
	var vars variables
	for i, p := range s.pieces {
		at := s.sites[i]
		if !isPlaceholder(p) || at.use == unused {
			body.WriteString(p.Text)
			continue
		}
		texts, err := job.expand(p, at.begins)
		if err != nil {
			return nil, err
		}
		if at.afterBackslash {
			body.WriteByte('\\')
		}
		switch {
		case !isValue(p): // digits are safe anywhere
			body.WriteString(texts[0])
		case (at.use == number || at.numeric) && (len(texts) != 1 || !isWholeNumber(texts[0])):
			return nil, fmt.Errorf("the script uses %s as a whole number, and the item is not one", p.Text)
		default:
			body.WriteString(at.refer(vars.hold(p, at.begins, texts)))
		}
	}
	prelude, args := vars.prelude(), vars.values
	if s.usesArgs {
		own, _ := job.expand(piece{Kind: placeholder.Item}, true)
		if len(args) > 0 {
			prelude += "shift " + strconv.Itoa(len(args)) + "; "
		}
		args = append(args, own...)
	}
	return append([]string{"sh", "-c", prelude + body.String(), "sh"}, args...), nil
}

// variables are the values that one job's script refers to.
type variables struct {
	values []string
	refs   map[variable][]string
}

type variable struct {
	piece
	begins bool
}

// hold returns the expansions that give the texts of p.
func (v *variables) hold(p piece, begins bool, texts []string) []string {
	key := variable{p, begins}
	if v.refs == nil {
		v.refs = map[variable][]string{}
	}
	if v.refs[key] == nil {
		for _, text := range texts {
			v.values = append(v.values, text)
			v.refs[key] = append(v.refs[key], "${atmost"+strconv.Itoa(len(v.values))+"}")
		}
	}
	return v.refs[key]
}

// prelude stays on the script's first line, so that the shell's messages give true line numbers.
func (v *variables) prelude() string {
	var b strings.Builder
	for i := range v.values {
		fmt.Fprintf(&b, "atmost%d=${%[1]d}; ", i+1)
	}
	return b.String()
}
