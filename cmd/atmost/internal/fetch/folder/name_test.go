package folder

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

func TestFileNamesAreReadable(t *testing.T) {
	const key = "-ba7816bf8f01cfea414140de"
	for text, want := range map[string]string{
		"https://u:p@example.com:8443/docs/Report.pdf?token=t": "example.com_docs_Report" + key + ".pdf",
		"https://example.com":                "example.com" + key,
		"https://example.com/go1.26.tar.gz":  "example.com_go1.26" + key + ".tar.gz",
		"https://example.com/caf%C3%A9%20x/": "example.com_café_x" + key,
		"https://example.com/..%2F..%5Cetc":  "example.com_etc" + key,
		"https://aux.example.com/a":          "_aux.example.com_a" + key,
	} {
		if u, _ := url.Parse(text); NameFor(u, results.KeyOf("abc")) != want {
			t.Errorf("%s: got %s, want %s", text, NameFor(u, results.KeyOf("abc")), want)
		}
	}
}

func FuzzFileNamesAreSafe(f *testing.F) {
	f.Add("-rf", "/../\x00\x1b/"+strings.Repeat("é", 200)+".")
	f.Add("::", `\C:*?"<>| .a b`)
	f.Fuzz(func(t *testing.T, host, path string) {
		name := NameFor(&url.URL{Host: host, Path: path}, results.KeyOf(path))
		if len(name) > 143 || !utf8.ValidString(name) || !filepath.IsLocal(name) || strings.ContainsAny(name, `/\:*?"<>| `) ||
			strings.ContainsFunc(name, unicode.IsControl) || strings.Trim(name, ".-") != name {
			t.Errorf("got %q", name)
		}
	})
}

func TestPortableNames(t *testing.T) {
	for text, want := range map[string]string{
		"a b.tar.gz": "a b.tar.gz", ".zarray": ".zarray", "..": "__", "a. ": "a__", `..\x/y:z`: ".._x_y_z", "a\x1b\u202eb": "a__b",
		"CON": "_CON", "nul.tar.gz": "_nul.tar.gz", "aux .c": "_aux .c", "COM1": "_COM1", "lpt³.x": "_lpt³.x", "conOut$": "_conOut$",
		"com": "com", "com10": "com10", "console": "console",
	} {
		if got := Portable(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func FuzzCleanNamesStayInTheFolder(f *testing.F) {
	for _, name := range []string{"a/b", "./a//b", "", ".", "..", "a/../../b", "/etc/x", "a/", "a\x00", `C:\x`, "./.ATMOST-partial-x"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := CleanName(text)
		if err == nil && (!filepath.IsLocal(name) || name == "." || strings.HasPrefix(strings.ToLower(name), partPrefix)) {
			t.Errorf("%q: got %q", text, name)
		}
		if name, err = CleanName("x/" + Portable(text)); text != "" && (err != nil || strings.Count(name, "/") != 1) {
			t.Errorf("%q as an element: got %q, %v", text, name, err)
		}
	})
}
