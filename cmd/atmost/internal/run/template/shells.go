package template

import (
	"iter"
	"slices"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

// shellScripts yields the index of each argument that a shell named earlier in
// args would read as code. The shell may stand anywhere, as it does after sudo,
// env or docker run.
func shellScripts(args []string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, arg := range args {
			from, to := scriptOf(programName(arg), args[i+1:])
			for j := from; j < to; j++ {
				if !yield(i + 1 + j) {
					return
				}
			}
		}
	}
}

func programName(path string) string {
	return strings.TrimSuffix(strings.ToLower(placeholder.Base.Apply(path)), ".exe")
}

// scriptOf returns the range of args that is program's script.
func scriptOf(program string, args []string) (from, to int) {
	after := func(flags ...string) int { // past the end if there is none
		if i := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(flags, strings.ToLower(arg)) }); i >= 0 {
			return i + 1
		}
		return len(args)
	}
	switch program {
	case "sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "rbash", "tcsh", "yash", "zsh":
		return posixScript(args)
	case "su", "runuser":
		from = after("-c", "-lc", "--command")
		return from, min(from+1, len(args))
	case "cmd":
		return after("/c", "/k"), len(args)
	case "powershell", "pwsh":
		return after("-c", "-command"), len(args)
	}
	return 0, 0
}

// posixScript finds the first operand, which is a script if -c came before it.
func posixScript(args []string) (from, to int) {
	inline := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--rcfile", arg == "--init-file":
			i++
		case strings.HasPrefix(arg, "--"):
			inline = inline || arg == "--command"
		case strings.HasPrefix(arg, "-"), strings.HasPrefix(arg, "+"):
			inline = inline || strings.Contains(arg, "c")
			i += strings.Count(strings.ToLower(arg), "o") // each -o and -O takes a name
		case inline:
			return i, i + 1
		default:
			return 0, 0
		}
	}
	return 0, 0
}
