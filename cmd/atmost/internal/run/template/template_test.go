package template

import (
	"slices"
	"strings"
	"testing"
)

// The expected values are what GNU parallel 20221122 gives.
func TestPathEdits(t *testing.T) {
	command, _ := Command([]string{"x", "{.}|{/}|{//}|{/.}"}, Options{})
	for item, want := range map[string]string{
		"a/b.c.d":   "a/b.c|b.c.d|a|b.c",
		".bashrc":   "|.bashrc|.|",
		"a/.bashrc": "a/|.bashrc|a|",
		"a.b/c":     "a.b/c|c|a.b|c",
		"a/b/":      "a/b/||a|",
		"a/b.c//":   "a/b.c//||a|",
		"/":         "/||/|",
		"/a":        "/a|a|/|a",
		"//a":       "//a|a|/|a",
		"a//b":      "a//b|b|a|b",
		"a.":        "a|a.|.|a",
		"..":        ".|..|.|.",
		"./a":       "./a|a|.|a",
		"../x.y":    "../x|x.y|..|x",
		"":          "||.|",
		"\xff/\xfe": "\xff/\xfe|\xfe|\xff|\xfe",
	} {
		if got, _ := command.Expand(Job{Values: []string{item}}); got[1] != want {
			t.Errorf("%q gave %q, want %q", item, got[1], want)
		}
	}
}

func TestExpand(t *testing.T) {
	for _, c := range []struct{ command, replace, values, want string }{
		{"x", "", "a b", "x|a b"},
		{"x", "", "a,b", "x|a|b"},
		{"x|", "", "a", "x||a"},
		{"x|{}", "", "", "x|"},
		{"x|{#}|{%}", "", "a", "x|7|3"},
		{"x|{}{}", "", "{#}", "x|{#}{#}"},
		{"x|<{}>", "", "a,b,c", "x|<a|b|c>"},
		{"x|{2}|{1/.}|{-1}|{-2//}", "", "d/a.z,b", "x|b|a|b|d"},
		{"x|{1}", "", "a", "x|a"},
		{"x|a{3}|{0}|{a,b}|{ }|{", "", "i", "x|a{3}|{0}|{a,b}|{ }|{|i"},
		{"x|{print}|${VAR}|{id}|{a: {}}", "", "i", "x|{print}|${VAR}|{id}|{a: i}"},
		{"x|{{}}", "", "a", "x|{a}"},
		{"x|%|{}|{.}|{%}", "%", "a.b", "x|a.b|{}|a|3"},
		{"x|{}", "@", "a", "x|{}|a"},
		{"./{}|x", "", "a", "./a|x"},
		{`sh|-c|echo "${1}" ${#}|sh|{}`, "", "a", `sh|-c|echo "${1}" ${#}|sh|a`},
		{"go|run|./cmd|-c|{}", "", "a", "go|run|./cmd|-c|a"},
		{"sh|{}|-c|{}", "", "a", "sh|a|-c|a"},
		{"x|{}|{.}.o|--in={}|{//}", "", "-file.c", "x|./-file.c|./-file.o|--in=-file.c|."},
		{"x|{/}", "", "d/-file", "x|./-file"},
		{"x|a{}", "", "-file,-file,-v", "x|a-file|./-file|-v"},
	} {
		values := strings.Split(c.values, ",")
		command, err := Command(strings.Split(c.command, "|"), Options{Replace: c.replace, Values: len(values)})
		if err != nil {
			t.Errorf("%s: %v", c.command, err)
			continue
		}
		got, err := command.Expand(Job{Values: values, Number: 7, Slot: 3, IsFile: func(v string) bool { return strings.Contains(v, "file") }})
		if err != nil || strings.Join(got, "|") != c.want {
			t.Errorf("%s with %s gave %q, %v; want %s", c.command, c.values, got, err, c.want)
		}
	}
}

func TestNamedColumns(t *testing.T) {
	opts := Options{Values: 3, Columns: []string{"file", "first name", "Price ($)"}}
	for arg, want := range map[string]string{
		"{file/.}-{first name}-{3}":       "a-Ann-5",
		"{Price ($)}":                     "5",
		"{{file}}":                        "{d/a.txt}",
		"${file} ${VAR} %{url} @{u} {1}":  "${file} ${VAR} %{url} @{u} d/a.txt",
		"{print} {print NR} {n++} {1}":    "{print} {print NR} {n++} d/a.txt",
		"{a: .b} {a,b} {1..9} {0} { }{1}": "{a: .b} {a,b} {1..9} {0} { }d/a.txt",
		"{fiel}":                          "",
		"{fiel/.}":                        "",
		"{first nam}":                     "",
		"{ file }":                        "",
		"{price ($)}":                     "5",
	} {
		command, err := Command([]string{"x", arg}, opts)
		if want == "" {
			if err == nil || !strings.Contains(err.Error(), "there are {file} {first name} {Price ($)}") {
				t.Errorf("%s: got %v, want the columns", arg, err)
			}
		} else if err != nil {
			t.Errorf("%s: %v", arg, err)
		} else if got, _ := command.Expand(Job{Values: []string{"d/a.txt", "Ann", "5"}}); !slices.Equal(got, []string{"x", want}) {
			t.Errorf("%s gave %q, want %q", arg, got, want)
		}
	}
}

func TestMissingColumnIsAnError(t *testing.T) {
	for _, arg := range []string{"{2}", "{-2}"} {
		command, _ := Command([]string{"mv", "{1}", arg}, Options{Values: 9})
		if got, err := command.Expand(Job{Values: []string{"a"}}); err == nil {
			t.Errorf("%s gave %q", arg, got)
		}
	}
}

func TestRefusedCommands(t *testing.T) {
	for command, want := range map[string]string{
		"":                             "no command",
		"{}":                           "as a command",
		"{//}{/}|x":                    "as a command",
		"gzip -9 {}":                   "--shell",
		"mv|{1}|{2}":                   "--colsep",
		"sh|-c":                        "--shell",
		"sh|-c|{}":                     "--shell",
		"/bin/bash|-lc|echo '{.}'":     "--shell",
		"bash|-euo|pipefail|-c|x {}":   "--shell",
		"bash|-c|-O|extglob|--|x {}":   "--shell",
		"bash|--rcfile|f|-c|x {}":      "--shell",
		"sudo|-u|me|zsh|-c|x {}":       "--shell",
		"docker|run|img|sh|-c|x {}":    "--shell",
		"busybox|ash|-xc|x {}":         "--shell",
		"su|me|-c|x {}":                "--shell",
		"CMD.EXE|/C|type|{}":           "--shell",
		"pwsh|-NoProfile|-Command|cat": "--shell",
	} {
		if _, err := Command(strings.Split(command, "|"), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a message with %q", command, err, want)
		}
	}
}

// Whatever the command, a value arrives unchanged and is never scanned for placeholders.
func FuzzCommand(f *testing.F) {
	f.Add("echo|a{}b|{1}|{#}", "", "{.} $(x)")
	f.Add("x|@@{-1}{", "@", "\xff@")
	f.Fuzz(func(t *testing.T, line, replace, value string) {
		parsed, err := Command(strings.Split(line, "|"), Options{Replace: replace, Values: 1})
		if err != nil || strings.Contains(line, "\x00") || strings.ContainsAny(value, `/\.`) {
			return
		}
		want, _ := parsed.Expand(Job{Values: []string{"\x00"}})
		for i := range want {
			want[i] = strings.ReplaceAll(want[i], "\x00", value)
		}
		if got, err := parsed.Expand(Job{Values: []string{value}}); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestLabelEscapesOnlyControls(t *testing.T) {
	if got, want := Label([]string{"é \xff'", "a\n\x1b[2J\u009b"}), "é \xff' "+`a\n\x1b[2J\xc2\x9b`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
