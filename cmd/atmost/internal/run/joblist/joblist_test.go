package joblist

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

func read(text string, null bool) Items {
	return Read(input.FromReader("test", strings.NewReader(text)), null, "")
}

// show writes each item as its line and its values, or "!" if it is bad, or "=" if it is a repeat.
func show(items Items) string {
	var shown []string
	for item, err := range items {
		text := strings.Join(item.Value.Values(), "|")
		if err != nil || item.Err != nil {
			text = "!"
		} else if item.Repeat {
			text = "="
		}
		shown = append(shown, fmt.Sprint(item.Line, ":", text))
	}
	return strings.Join(shown, " ")
}

func TestLines(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "",
		"a\n\n \t\n# b \nc":                 "1:a 4:# b  5:c",
		"\ufeffa\r\n\xff\xfe\r\n":           "1:a 2:\xff\xfe",
		"\xff\xfea\x00\r\x00\n\x00\xe9\x00": "1:a 2:é",
		"a\x00b\nc":                         "1:! 2:c",
		strings.Repeat("x", input.MaxLine+1) + "\nb": "1:! 2:b",
	} {
		if got := show(read(text, false)); got != want {
			t.Errorf("%.40q gave %q, want %q", text, got, want)
		}
	}
}

func TestColumns(t *testing.T) {
	for _, c := range []struct{ sep, text, want string }{
		{",", "a, b ,\n,,\nc", "1:a|b| 3:c"},
		{",", `"a,b","say ""hi""",5" disk`, `1:a,b|say "hi"|5" disk`},
		{";", "\"a\xff\"; \"b;c\"", "1:a\xff|b;c"},
		{",", "a,\"two\nb", "1:! 2:b"},
		{",", "\"a\"x,b\n5\" disk,\"open\na,\t\"b,c\"", "1:! 2:! 3:a|b,c"},
		{",", "a,\"first\r\nsecond, line\"\r\nb,c", "1:a|first\nsecond, line 3:b|c"},
		{";", "\"x\n\n\"\"y\"\"\";\"z\nz\"\nb;c", "1:x\n\n\"y\"|z\nz 5:b|c"},
		{",", "\"cut,1\nb,2\n24\",3\nd,4", "1:! 4:d|4"},
		{`\t`, "a\t\"first\nsecond\"\nb\tc", "1:a|first\nsecond 3:b|c"},
		{"\t", "\"cut\t1\nb\t2\n24\"\t3", "1:\"cut|1 2:b|2 3:24\"|3"},
		{",", "1,\"cut\n2,24\"\n3,c", "1:! 3:3|c"},
		{",", "1,\"cut\n2,b\n24\",c\n4,d", "1:! 4:4|d"},
		{",", "1, \"cut\n2, b\n3, 24\"", "1:!"},
		{",", "a,b\n1,\"cut\n24\",c", "1:a|b 2:! 3:24\"|c"},
		{"\t", "a\tb\n1\t\"cut\n24\"\tc", "1:a|b 2:1|\"cut 3:24\"|c"},
		{",", "a,b,c\n1,\"x\ny,z\nw\",2", "1:a|b|c 2:1|x\ny,z\nw|2"},
		{",", "1,\"Ann\n2 Elm St, Flat 3\nYork, UK\"", "1:1|Ann\n2 Elm St, Flat 3\nYork, UK"},
		{"|", `"a"|b`, `1:"a"|b`},
		{`\t`, "a b\t\tc", "1:a b||c"},
		{" +", "a   b", "1:a|b"},
	} {
		items, err := Columns(Read(input.FromReader("test", strings.NewReader(c.text)), false, c.sep), c.sep, false)
		if err != nil {
			t.Fatal(err)
		}
		if got := show(items); got != c.want {
			t.Errorf("%q at %q gave %q, want %q", c.text, c.sep, got, c.want)
		}
	}
	for _, sep := range []string{"", "a*", "(("} {
		if _, err := Columns(nil, sep, false); err == nil {
			t.Errorf("%q was accepted", sep)
		}
	}
}

func TestRepeatsLeaveBeforeBatching(t *testing.T) {
	if got, want := show(Batch(MarkRepeats(read("a\na\n\x00\nb\nc\nb", false)), 2, "\n")), "2:= 3:! 1:a|b 6:= 5:c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProduct(t *testing.T) {
	if got, want := show(Product([][]string{{"a", "b"}, {"1", ""}})), "1:a|1 2:a| 3:b|1 4:b|"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := show(Product([][]string{{"a"}, nil})); got != "" {
		t.Errorf("an empty group gave %q", got)
	}
}

func TestRetrySeesTheSameFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var job Job
	if !job.IsFile(path) || os.Remove(path) != nil || !job.IsFile(path) || new(Job).IsFile(path) {
		t.Error("the answer did not hold for one job, and one alone")
	}
}

// The texts of the jobs, as --failed writes them, read back as the same values.
func FuzzFailedListReadsBack(f *testing.F) {
	f.Add("a,\"b,c\"\r\n\nd\n\"\n", false, uint8(2))
	f.Add("a\nb\x00\xff\x00", true, uint8(1))
	f.Fuzz(func(t *testing.T, text string, null bool, n uint8) {
		end := map[bool]string{false: "\n", true: "\x00"}[null]
		jobs := func(text string) (values []string, failed string) {
			items, _ := Columns(Read(input.FromReader("test", strings.NewReader("first"+end+text)), null, ","), ",", false) // so that no line is taken for a byte-order mark
			for item, err := range Batch(items, int(n)+1, end) {
				if err == nil && item.Err == nil {
					values, failed = append(values, item.Value.Values()...), failed+item.Text+end
				}
			}
			return values, strings.TrimPrefix(failed, "first"+end)
		}
		want, failed := jobs(text)
		if got, _ := jobs(failed); !slices.Equal(got, want) {
			t.Errorf("%q came back as %q", want, got)
		}
	})
}
