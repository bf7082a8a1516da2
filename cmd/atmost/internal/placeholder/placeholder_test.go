package placeholder

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	columns := []string{"id", "file", "No.", "2024", "first name", "x", "x"}
	row := []string{"a/b {1}", "d/f.txt", "7", "y", "Ann", "p", "q"}
	for text, want := range map[string]string{
		"h/{id}?n={first name}": "h/a%2Fb%20%7B1%7D?n=Ann",
		"{FILE/.}|{2//}|{-1}":   "f|d|q",
		"{No.}|{2024}|{host}":   "7|y|host",
		"{}|{.}|{{}}|{|{\n}":    "i.x|i|{i.x}|{|{\n}",
		"{fiel}":                "no column is named {fiel}; there are {id} {file} {No.} {2024} {first name} {x} {x} {host}",
		"{x}":                   "{x} names two columns; write {6} or {7}",
		"{8}":                   "the item has no value for {8}",
	} {
		got := ""
		template, err := Parse(text).Bind(columns, "host")
		if err == nil {
			got, err = template.Expand(func(p Piece) (string, error) {
				switch p.Kind {
				case Item:
					return "i.x", nil
				case Column:
					return p.Cell(row)
				}
				return p.Name, nil
			}, func(_ Piece, _, value string) (string, error) { return url.PathEscape(value), nil })
		}
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestUnknownIsShortAndSafeToPrint(t *testing.T) {
	names := []string{"\x1b[2J", strings.Repeat("n", 1000)}
	for i := range 1000 {
		names = append(names, fmt.Sprint("c", i))
	}
	if got := Parse("{x}")[0].Unknown(names).Error(); len(got) > 500 || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
}

func FuzzPiecesJoinToTheText(f *testing.F) {
	f.Add("a{}{{b/.}{-1}{-9223372036854775808}\xff{")
	f.Fuzz(func(t *testing.T, text string) {
		var joined strings.Builder
		for _, p := range Parse(text) {
			joined.WriteString(p.Text)
			_, _ = p.Cell([]string{"a"})
		}
		if joined.String() != text {
			t.Errorf("got %q", joined.String())
		}
	})
}
