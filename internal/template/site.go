package template

import (
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// A site is the place of a placeholder in a script.
type site struct {
	use            use
	quoting        quoting
	begins         bool   // nothing but quotes comes before it in its word
	afterBackslash bool   // which must not escape what replaces it
	refusal        string // why no value may stand here
}

// A use is what the shell makes of a word.
type use uint8

const (
	unused    use = iota // in a comment, or escaped as \{}
	arguments            // several values may be several words
	oneWord
	number
)

type quoting uint8

const (
	unquoted quoting = iota
	singleQuoted
	dollarQuoted // $'...'
	doubleQuoted
	hereDocument
)

// refer returns the text that gives the variables refs at this site, unsplit and unglobbed.
func (at site) refer(refs []string) string {
	between := " "
	if at.use == arguments {
		between = `" "`
	}
	text := strings.Join(refs, between)
	switch {
	case len(refs) == 0, at.quoting == doubleQuoted, at.quoting == hereDocument:
		return text
	case at.quoting == singleQuoted:
		return `'"` + text + `"'`
	case at.quoting == dollarQuoted:
		return `'"` + text + `"$'`
	case at.use == number: // dash allows no quotes in arithmetic
		return text
	}
	return `"` + text + `"`
}

const (
	asCode       = `would run the item as code there; save it first (item={}) and write "$item" inside single quotes`
	asName       = "would use the item as the name of a variable, which bash can run as code"
	inQuotedHere = "is in a quoted here-document, where nothing expands; drop the quotes around its delimiter"
	afterDollar  = `follows a $; write \$ for a dollar sign`
	misplaced    = "cannot stand there in a script"
)

// A surveyor walks a script from the outside in. Each node says how its words
// are used; a placeholder in a word that none spoke for stays refused.
type surveyor struct {
	sites    []site
	usesArgs bool
}

func survey(file *syntax.File, pieces int) (sites []site, usesArgs bool) {
	s := &surveyor{sites: slices.Repeat([]site{{refusal: misplaced}}, pieces)}
	for node := range syntax.Preorder(file) {
		s.visit(node)
	}
	return s.sites, s.usesArgs
}

func (s *surveyor) visit(node syntax.Node) {
	text := site{use: oneWord, begins: true}
	switch n := node.(type) {
	case *syntax.Comment:
		for _, r := range n.Text {
			if isMark(r) {
				s.sites[r-firstMark] = site{}
			}
		}
	case *syntax.CallExpr:
		s.call(n.Args)
	case *syntax.WordIter:
		s.usesArgs = s.usesArgs || !n.InPos.IsValid()
		s.words(site{use: arguments, begins: true}, n.Items...)
	case *syntax.ArrayElem:
		s.words(site{use: arguments, begins: true}, n.Value)
		s.arithmetic(n.Index)
	case *syntax.Assign:
		if !n.Naked {
			s.words(text, n.Value)
		}
		s.arithmetic(n.Index)
	case *syntax.DeclClause:
		s.declaration(n)
	case *syntax.Redirect:
		s.redirect(n)
	case *syntax.CaseClause:
		s.words(text, n.Word)
	case *syntax.CaseItem:
		s.words(text, n.Patterns...)
	case *syntax.ParamExp:
		s.parameter(n)
	case *syntax.TestClause:
		s.test(n.X, text)
	case *syntax.ArithmExp:
		s.arithmetic(n.X)
	case *syntax.ArithmCmd:
		s.arithmetic(n.X)
	case *syntax.CStyleLoop:
		s.arithmetic(n.Init, n.Cond, n.Post)
	case *syntax.LetClause:
		s.arithmetic(n.Exprs...)
	}
}

func (s *surveyor) call(words []*syntax.Word) {
	args := make([]string, len(words))
	for i, word := range words {
		args[i] = plainText(word.Parts)
	}
	for len(args) > 1 && slices.Contains([]string{"command", "builtin", "-p", "--"}, args[0]) {
		args, words = args[1:], words[1:]
	}
	if len(args) == 0 {
		return
	}
	program := args[0]
	if strings.TrimFunc(program, isMark) == "" {
		s.words(refused(asProgram), words[0])
	}
	switch program {
	case "eval", "trap", "alias":
		s.words(refused(asCode), words...)
	case "read", "unset", "getopts", "mapfile", "readarray", "let", "declare", "typeset", "local":
		s.words(refused(asName), words...)
	case "printf", "test", "[":
		if i := slices.Index(args[:len(args)-1], "-v"); i > 0 {
			s.words(refused(asName), words[i+1])
		}
	}
	for i := range shellScripts(args) {
		s.words(refused(`is in the script of another shell, where an item would run as code; pass it after that script, as in sh -c 'echo "$1"' sh {}`), words[i])
	}
	s.words(site{use: arguments, begins: true}, words...)
}

func refused(why string) site { return site{use: oneWord, refusal: why} }

// declaration refuses the flags under which bash evaluates what is assigned.
func (s *surveyor) declaration(decl *syntax.DeclClause) {
	evaluates := false
	for _, arg := range decl.Args {
		if arg.Naked && arg.Value != nil {
			flag := plainText(arg.Value.Parts)
			evaluates = evaluates || strings.HasPrefix(flag, "-") && strings.ContainsAny(flag, "aAin")
		}
		if arg.Naked || evaluates {
			s.words(refused(asName), arg.Value)
		}
	}
}

func (s *surveyor) redirect(r *syntax.Redirect) {
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		body := site{use: oneWord, quoting: hereDocument}
		if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
			body.refusal = inQuotedHere
		}
		s.words(body, r.Hdoc)
	case syntax.DplIn, syntax.DplOut: // bash expands the word of >& twice
		s.words(site{use: number}, r.Word)
	default:
		s.words(site{use: oneWord}, r.Word)
	}
}

func (s *surveyor) parameter(p *syntax.ParamExp) {
	if p.Param != nil && p.Param.Value != "" && strings.Contains("123456789@*", p.Param.Value[:1]) {
		s.usesArgs = true
	}
	s.arithmetic(p.Index)
	if p.Slice != nil {
		s.arithmetic(p.Slice.Offset, p.Slice.Length)
	}
	if p.Repl != nil {
		s.words(site{use: oneWord}, p.Repl.Orig, p.Repl.With)
	}
	if p.Exp != nil {
		s.words(site{use: oneWord}, p.Exp.Word)
	}
}

func (s *surveyor) test(expr syntax.TestExpr, at site) {
	switch x := expr.(type) {
	case *syntax.Word:
		s.words(at, x)
	case *syntax.ParenTest:
		s.test(x.X, at)
	case *syntax.UnaryTest:
		if x.Op == syntax.TsVarSet || x.Op == syntax.TsRefVar {
			at = refused(asName)
		}
		s.test(x.X, at)
	case *syntax.BinaryTest:
		switch x.Op {
		case syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr:
			at = site{use: number}
		}
		s.test(x.X, at)
		s.test(x.Y, at)
	}
}

func (s *surveyor) arithmetic(exprs ...syntax.ArithmExpr) {
	for _, expr := range exprs {
		if expr == nil {
			continue
		}
		syntax.Walk(expr, func(node syntax.Node) bool {
			word, isWord := node.(*syntax.Word)
			s.words(site{use: number}, word)
			return !isWord // a $(command) in it is not arithmetic
		})
	}
}

// words gives the placeholders that stand directly in words the site at.
func (s *surveyor) words(at site, words ...*syntax.Word) {
	for _, word := range words {
		if word != nil {
			s.parts(at, word.Parts)
		}
	}
}

// parts reports whether the word is still at its beginning after them.
func (s *surveyor) parts(at site, parts []syntax.WordPart) (begins bool) {
	for i, part := range parts {
		inner := at
		switch p := part.(type) {
		case *syntax.Lit:
			if first, _ := utf8.DecodeRuneInString(p.Value); isMark(first) && i > 0 && isDollar(parts[i-1]) {
				s.text(refused(afterDollar), string(first))
			}
			at.begins = s.text(inner, p.Value)
		case *syntax.SglQuoted:
			inner.quoting = singleQuoted
			if p.Dollar {
				inner.quoting = dollarQuoted
			}
			at.begins = s.text(inner, p.Value)
		case *syntax.DblQuoted:
			inner.quoting = doubleQuoted
			at.begins = s.parts(inner, p.Parts)
		default:
			if at.use == number || at.refusal != "" { // as in eval "${x:-{}}"
				s.nested(at, part)
			}
			at.begins = false
		}
	}
	return at.begins
}

// isDollar reports whether part is a $ that starts no expansion, which the parser sets apart.
func isDollar(part syntax.WordPart) bool {
	lit, ok := part.(*syntax.Lit)
	return ok && lit.Value == "$"
}

// nested passes a restriction on to the operands of a ${...}, which may become its value.
func (s *surveyor) nested(at site, part syntax.WordPart) {
	if p, ok := part.(*syntax.ParamExp); ok {
		at.quoting = unquoted
		if p.Exp != nil {
			s.words(at, p.Exp.Word)
		}
		if p.Repl != nil {
			s.words(at, p.Repl.With)
		}
	}
}

func (s *surveyor) text(at site, text string) (begins bool) {
	escaped := false
	for _, r := range text {
		// The first to speak for a placeholder is the outermost, and the strictest.
		if isMark(r) && s.sites[r-firstMark].refusal == misplaced {
			here := at
			here.afterBackslash = escaped
			if escaped && at.quoting == unquoted {
				here = site{}
			}
			s.sites[r-firstMark] = here
		}
		escaped = r == '\\' && !escaped && at.quoting != singleQuoted
		at.begins = false
	}
	return at.begins
}

// plainText returns a word without its quotes, and with "$" for each expansion.
func plainText(parts []syntax.WordPart) string {
	var b strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			b.WriteString(strings.ReplaceAll(p.Value, `\`, ""))
		case *syntax.SglQuoted:
			b.WriteString(p.Value)
		case *syntax.DblQuoted:
			b.WriteString(plainText(p.Parts))
		default:
			b.WriteByte('$')
		}
	}
	return b.String()
}
