package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file refuses what GNU parallel would act on, and what would pass here as
// text: the command would succeed, and do something else.

var (
	operator     = lazily("|&;<>", `^(?:\|\|?|\|&|&&?|;|<|<<<|[0-9&]?>>?|[0-9]?>&[0-9-]|[0-9&]?>>?(?:[{/~]|[\w-]*\.[a-zA-Z/])[^<>\s]*|<\{[^<>\s]*)$`)
	substitution = lazily("$`", "\\$\\([^)]*\\)|`[^`]*`")
	call         = lazily("$`", `^(?:\$\(|.\s*[\w./-]+\s)`) // which SQL's and Markdown's backquotes seldom hold
	sepFlag      = lazily("-", `^--(?:.*(?:delim|sep).*|[io]?fs)$`)
)

// A pattern is a regular expression that is compiled only for a text that could
// match it, which spares most starts of the program the time.
type pattern struct {
	needs    string // every match has one of these characters
	compiled func() *regexp.Regexp
}

func lazily(needs, expr string) pattern {
	return pattern{needs, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })}
}

func (p pattern) findAll(text string) []string {
	if !strings.ContainsAny(text, p.needs) {
		return nil
	}
	return p.compiled().FindAllString(text, -1)
}

func (p pattern) matches(text string) bool { return p.findAll(text) != nil }

const insist = "; to pass it as text, add --literal"

func checkPerl(text string) error {
	if _, rest, _ := strings.Cut(text, "{="); strings.Contains(rest, "=}") {
		return errors.New(`{= =} is GNU parallel's Perl, which is not run; use {.}, {/} and the like, or --shell 'x={}; echo "${x%.txt}"'` + insist)
	}
	return nil
}

// checkSyntax takes a command's words, and the pieces of each.
func checkSyntax(args []string, c command, opts Options) error {
	if err := checkPerl(strings.Join(args, " ")); err != nil {
		return err
	}
	callsWithItem := func(text string) bool {
		return call.matches(text) && slices.ContainsFunc(newScanner(opts).split(text), isPlaceholder)
	}
	forShell := func(i int) bool {
		afterItem := slices.ContainsFunc(slices.Concat(c[:i]...), isPlaceholder)
		dangles := i == len(c)-1 && strings.Trim(args[i], "|<>;") == "" // a shell would have no use for it
		return i > 0 && operator.matches(args[i]) && !dangles && !takesAsText(args[:i], args[i], afterItem) ||
			slices.ContainsFunc(substitution.findAll(args[i]), callsWithItem)
	}
	first, script := -1, slices.Clone(args)
	for i, arg := range args {
		switch {
		case forShell(i):
			if first < 0 {
				first = i
			}
		case arg == "" || strings.ContainsFunc(arg, func(r rune) bool { return needsQuotes(r) && r != '{' && r != '}' }):
			script[i] = Quote(arg)
		}
	}
	if first < 0 {
		return nil
	}
	return fmt.Errorf("%s is meant for a shell, and none is involved; use --shell %s%s", Quote(args[first]), Quote(strings.Join(script, " ")), insist)
}

// takesAsText reports whether the command that starts with before is known to want
// arg itself, as in grep -c '>' and cut -d '|'.
func takesAsText(before []string, arg string, afterItem bool) bool {
	last := before[len(before)-1]
	if slices.Contains(launchers, programName(before[0])) {
		for i := 1; i < len(before); i++ {
			if takes, known := programTakes(before[i:], arg); known && before[i] != "test" { // as in make test
				return takes
			}
		}
	} else if takes, known := programTakes(before, arg); known {
		return takes
	}
	return isSeparator(arg) && (sepFlag.matches(last) || !afterItem && slices.Contains(shortSepFlags, last))
}

var (
	launchers     = []string{"sudo", "env", "nice", "ionice", "nohup", "time", "timeout", "stdbuf", "git", "docker"}
	shortSepFlags = []string{"-d", "-t", "-F", "-s"}
)

func isSeparator(arg string) bool { return arg == "|" || arg == ";" }

// programTakes is takesAsText for the programs whose arguments are known.
func programTakes(before []string, arg string) (takes, known bool) {
	last, operands := before[len(before)-1], 0
	for i, word := range before[1:] {
		if !strings.HasPrefix(word, "-") && !slices.Contains([]string{"-A", "-B", "-C", "-m"}, before[i]) {
			operands++
		}
	}
	switch programName(before[0]) {
	case "expr", "test", "[":
		return operands == 1 && arg != "&&" && arg != "||" && arg != ";", true
	case "grep", "egrep", "fgrep", "zgrep", "rg":
		return operands == 0 || last == "-e", true
	case "printf":
		return operands == 0, true
	case "tr":
		return operands < 2, true
	case "find":
		return arg == ";", true
	case "cut", "paste", "sort", "join", "awk":
		return isSeparator(arg) && (sepFlag.matches(last) || slices.Contains(shortSepFlags, last)), true
	}
	return false, false
}
