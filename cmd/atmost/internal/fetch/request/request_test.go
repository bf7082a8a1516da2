package request

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"golang.org/x/text/encoding/unicode"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// read returns each entry's URL, or "!" and its error.
func read(name, text, column string) (got []string, err error) {
	r := &List{Source: input.FromReader(name, strings.NewReader(text)), Column: column}
	for e, err := range r.All {
		switch {
		case err != nil:
			return got, err
		case e.Err != nil:
			got = append(got, "!"+e.Err.Error())
		default:
			got = append(got, e.URL)
		}
	}
	return got, nil
}

// matches compares errors by a part of their text.
func matches(got, want string) bool {
	part, isErr := strings.CutPrefix(want, "!")
	return got == want || isErr && strings.HasPrefix(got, "!") && strings.Contains(got, part)
}

const a, b, c = "http://h.test/a", "http://h.test/b", "http://h.test/c"

// In these, $A, $B and $C stand for the URLs above.
var expand = strings.NewReplacer("$A", a, "$B", b, "$C", c).Replace

var listCases = []struct{ name, file, text, column, want string }{
	{name: "empty"},
	{name: "comments and blanks", text: "# one, two\n\n  $A  \n\t\n#$C\n// $C\n$B # why\n", want: "$A $B"},
	{name: "CRLF and BOM", text: "\ufeff$A\r\n$B", want: "$A $B"},
	{name: "CR", text: "$A\r$B\r", want: "$A $B"},
	{name: "joined files", text: "\ufeffURL\n$A\n\ufeffURL\n$B\n\x1a", want: "$A $B"},
	{name: "pasted", text: "\u00a0$A\u200b\n<$B>\n\"$C\"\n", want: "$A $B $C"},
	{name: "bad first line", text: "not a url\n$A\n", want: "!not $A"},
	{name: "bad line with a separator", text: "$A\nx,$C\n$B\n", want: "$A !not $B"},
	{name: "only bad lines", text: "one\ntwo, three\n", want: "!not !not"},
	{name: "commas", text: "$A,1,2\n$B,3,4\n", want: "$A,1,2 $B,3,4"},
	{name: "URL within a URL", text: "$A/$B\n$A?u=$B,$C\n$A;v=1.io/x\n$A # or $B\n", want: "$A/$B $A?u=$B,$C $A;v=1.io/x $A"},
	{name: "several URLs on a line", text: "$A,$B\n$A;$C\n$A?x=1 $B\n$A#top|$B\n", want: "!more !more !more !more"},
	{name: "several URLs in a cell", text: "run\tftp\tbytes\n1\th.test/a;h.test/b\t1;2\n2\th.test/c\t3\n", want: "!more https://h.test/c"},
	{name: "several URLs in every cell", text: "x\t$A $B\ny\t\"$A\n$B\"\nz\t$A, $B\n", want: "!more !more !more"},
	{name: "caption like a comment", text: "a\t$A\n# seven scores\t$B\n# a comment\n# not sent: x\t$A\nc\t$C\n", want: "$A $B $C"},
	{name: "only such captions", text: "# a\t$A\n# b\t$B\n", want: "$A $B"},
	{name: "comments with links", text: "# see, $B\n# and, $C\n$A\n", want: "$A"},
	{name: "commented header", text: "# A note\n# id\tpage\tftp_path\n1\t$A\tna\n2\t$A\t$B\n", column: "ftp_path", want: "!not $B"},
	{name: "commented header, first column", text: "# from,to\n$A,$B\n", column: "from", want: "$A"},
	{name: "commented header, no space", text: "#from,to\n$A,$B\n", column: "from", want: "$A"},
	{name: "commented heading", text: "# url,name\n$A,x\n", want: "$A"},
	{name: "comment shaped like a header", text: "# mine,yours\n$A,1\n$B,2\n", want: "$A,1 $B,2"},
	{name: "two stray quotes", text: "\"cut\t$A\nbarn\t$B\n24\"\t$C\n", want: "$A $B $C"},
	{name: "a link in a cell of several lines", text: "Note,URL\n\"x\nsee, $C\ny\",$A\n", want: "$A"},
	{name: "FTP", text: "A1\tmouse\tftp://h.test/a\n", want: "!ftp://"},
	{name: "FTP above HTTP", text: "x,ftp://h.test/a\ny,$A\n", want: "!ftp:// $A"},
	{name: "FTP beside HTTP", text: "ftp://h.test/a\t$A\n", want: "$A"},
	{name: "members that would be ignored", text: `{"url":"$A","SHA-256":"0"}
{"url":"$A","file_name":"x"}
{"url":"$A","_md5":"0","md5":null,"out":"","path":["x"],"note":"\",\"file\":\"x\\","profile":"x","json":{"file":"x"}}`, want: "!checksum !file's $A"},
	{name: "commas under a heading", text: "URL\n$A,1\n$B,2\n", want: "$A,1 $B,2"},
	{name: "commas under a title", text: "Places, to check\n$A,1\n$B,2\n", want: "!not $A,1 $B,2"},
	{name: "commas after a bad line", text: "a,b,c\n$A\n$B,2\n$C\n", want: "!not $A $B,2 $C"},
	{name: "heading that is a host", text: "page.link\n$A\n", want: "$A"},
	{name: "title that is a host", text: "example.com\n\nURL\n$A\n", want: "$A"},
	{name: "file name as title", text: "links.csv\n$A\n", want: "!not $A"},
	{name: "one column with titles", file: "x.csv", text: "Audit\n\nSeite\n$A\n\"$B,1\"\n", want: "$A $B,1"},
	{name: "bare hosts", text: "example.com\nexample.org\n", want: "https://example.com https://example.org"},
	{name: "JSON and URLs", text: `{"url":"$A","x":"a,b"}` + "\n$B\n{\n", want: "$A $B !JSON"},

	{name: "CSV", text: "Name,URL\n\"x, y\",$A\nz,\"$B,1\"\n", want: "$A $B,1"},
	{name: "URL first", text: "URL,Name\n$A,x\n$B,y\n", want: "$A $B"},
	{name: "URL first, spaced", text: "URL, Name\n$A, x\n$B, y\n", want: "$A $B"},
	{name: "URL first, unusual name", text: "Seite;Größe\n$A;1,5\n$B;2\n", want: "$A $B"},
	{name: "URL first, no header", text: "$A,x\n$B,y\n", column: "1", want: "$A $B"},
	{name: "no header", text: "x,$A\ny,$B\n", want: "$A $B"},
	{name: "no header, a URL missing", text: "x,$A\ny,\nz,$B\n", want: "$A !no $B"},
	{name: "no header, a bad row", text: "x,$A\ny,oops,1\nz,$B\n", want: "$A !cut $B"},
	{name: "TSV", text: "$A,1\tx\n$B\ty\n", want: "$A,1 $B"},
	{name: "bars", text: "| n | link |\n| 1 | $A |\n", want: "$A"},
	{name: "titles and empty rows", text: "sep=;\nAudit;;\n;;\nName; Url ;Size\np;$A;1,5\n;;\nq;$B;2\n", want: "$A $B"},
	{name: "site as title", text: "example.com,,\nName,Wo,Size\np,$A,1\n", want: "$A"},
	{name: "URL in the titles", text: "Site,$C\nDate,today\n\nName,URL\np,$A\nq,$B\n", want: "$A $B"},
	{name: "URL in narrower titles", text: "Site,$C\n\nName,Wo,Size\np,$A,1\nq,$B,2\n", want: "$A $B"},
	{name: "a cell like a heading", text: "Kind,URL\npage,$A\nlink,\nsite,$B\n", want: "$A !no $B"},
	{name: "first URL missing", text: "Name,Wo,Size\np,,1\nq,$B,2\n", want: "!no $B"},
	{name: "first URL bad", text: "Name,URL,Size\np,tbd,1\nq,$B,2\n", want: "!not $B"},
	{name: "first URL bad, unusual name", text: "Name,Wo,Size\np,tbd,1\nq,$B,2\n", want: "!not $B"},
	{name: "header only", text: "Name,URL\n"},
	{name: "header again", text: "Name,URL\np,$A\nName,URL\nq,$B\n", want: "$A $B"},
	{name: "trailing separators", text: "URL,\n$A,\n$B,\n", want: "$A $B"},
	{name: "number sign", text: "#,URL\n#1,$A\n# 2,$C\n#N/A,$B\n# 3, later\n", want: "$A $C $B"},
	{name: "cell of several lines", text: "Note,URL\n\"x\n\n\"\"y\"\"\n$C\",$A\nz,$B\n", want: "$A $B"},
	{name: "stray quote", text: "Note,URL\n\"x,$A\ny,$B\n\"z\",$C\n", want: "$A $B $C"},
	{name: "quote within a cell", text: "Note,URL\n5\" disk,$A\ny,$B\n", want: "$A $B"},
	{name: "unquoted commas", text: "URL,Name\n$A,1,x\n$B,y\n", want: "!cut $B"},
	{name: "not hosts", text: "File,Mail,Site\nr.pdf,a@example.com,example.org/x\n", want: "https://example.org/x"},
	{name: "scheme wins", text: "a,b\nrun.sh,$A\n", want: "$A"},
	{name: "column by name", text: "From,To\n$A,$B\n", column: "to", want: "$B"},
	{name: "column by number", text: "From,To\n$A,$B\n", column: "1", want: "$A"},
	{name: "Latin-1 beside the URL", text: "Name,URL\ncaf\xe9,$A\nx,$B\xe9\n", want: "$A !UTF-8"},
	{name: "JSON with URLs in it", text: "$A\n" + `{"url":"$B","json":["x","$C","y"]}` + "\n" + `{"url":"$A","json":["x","$C","y"]}`, want: "$A $B $A"},
	{name: "sorted, header and all", text: "a,$A\nb,$B\nName,URL\nz,$C\n", want: "$A $B $C"},
	{name: "joined, header in the second", text: "a,$A\nName,URL\nz,$C\n", want: "$A $C"},
	{name: "unquoted commas, last cell empty", text: "URL,Note\n$A,1,\n$B,y\n$C,\n", want: "!cut $B $C"},
	{name: "every row ends with a separator", text: "URL,Note\n$A,x,\n$B,y,\n", want: "$A $B"},
	{name: "spare separators", text: "URL,Note\n$A,,,\n$B,y\n$C,z\n", want: "$A $B $C"},
	{name: "no header, a fuller row without a URL", text: "a,$A,\nb,tbd,note\nz,$B,\n", want: "$A !not $B"},
	{name: "long line", text: "$A\n" + strings.Repeat("x", input.MaxLine+1) + "\n$B\n", want: "$A !longer $B"},
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	for _, tc := range listCases {
		got, err := read(tc.file, expand(tc.text), tc.column)
		if want := strings.Fields(expand(tc.want)); err != nil || !slices.EqualFunc(got, want, matches) {
			t.Errorf("%s: got %q, %v; want %q", tc.name, got, err, want)
		}
	}
}

// This is what --failed relies on.
func TestAnEntryReadsTheSameAloneUnderThePreamble(t *testing.T) {
	for _, tc := range listCases {
		r := &List{Source: input.FromReader(tc.file, strings.NewReader(expand(tc.text))), Column: tc.column}
		for e, err := range r.All {
			if e.Err != nil || err != nil {
				continue
			}
			if got, err := read(tc.file, r.Preamble()+e.Text+"\n", tc.column); !slices.Equal(got, []string{e.URL}) {
				t.Errorf("%s: %q gave %q, %v; want %s", tc.name, r.Preamble()+e.Text, got, err, e.URL)
			}
		}
	}
}

func TestUTF16(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("n\tURL\r\n1\t" + a + "é\r\n")
		if got, err := read("", text, ""); !slices.Equal(got, []string{a + "%C3%A9"}) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestUnclearListsAreRefusedWithTheCause(t *testing.T) {
	for _, tc := range []struct{ text, column, want string }{
		{"n,From,To\n1,$A,$B\n", "", `--column: 2 "From", 3 "To"`},
		{"URL,Image\n$A,\n$B,$C\n", "", `--column: 1 "URL", 2 "Image"`},
		{"$A,x\n$B,y\n", "", "--column 1"},
		{"$A,x\n", "", "--column 1"},
		{"$A,x\n$B,y,z\n", "", "--column 1"},
		{"$A|x\n$B|y\n", "", "--column 1"},
		{"$A\t$B\n", "", "--column: 1, 2"},
		{"n,URL\n1,$A\n", "link", `no column "link"; the columns are: 1 "n", 2 "URL"`},
		{"n,URL\n1,$A\n", "3", `no column "3"`},
		{"$A\n", "link", "plain list"},
		{`[{"url":"$A"}]`, "", "jq"},
		{"{\n \"url\": \"$A\"\n}\n", "", "one object a line"},
		{"<?xml version=\"1.0\"?>\n<urlset>\n<loc>$A</loc>\n", "", "XML"},
		{"<urlset xmlns=\"$C\"><url><loc>$A</loc></url></urlset>", "", "XML"},
		{"$A\n  out=a.bin\n$B\t$C\n", "", "aria2"},
		{"PK\x03\x04\x14\x00\x00", "", "not a text file"},
	} {
		got, err := read("list.csv", expand(tc.text), tc.column)
		if got != nil || err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q: got %q, %v; want an error with %q", tc.text, got, err, tc.want)
		}
	}
}

func TestNormalize(t *testing.T) {
	for text, want := range map[string]string{
		"HTTP://Example.COM/A b/é?q=x y&r=é#top": "http://example.com/A%20b/%C3%A9?q=x%20y&r=%C3%A9",
		"http://h/a%2Fb c/100%":                  "http://h/a%2Fb%20c/100%25",
		"http://h?a[]=1|2&b=%":                   "http://h?a[]=1|2&b=%",
		"example.com/x?u=http://y":               "https://example.com/x?u=http://y",
		"//example.co.za/x":                      "https://example.co.za/x",
		"münchen.de":                             "https://münchen.de",
		"u:p@example.com":                        "https://u:p@example.com",
		"api:8443/v1":                            "https://api:8443/v1",
		"10.0.0.1/a":                             "https://10.0.0.1/a",
		"localhost:80":                           "http://localhost:80",
		"127.0.0.2":                              "http://127.0.0.2",
		"[::1]:8080/a":                           "http://[::1]:8080/a",
	} {
		if got, err := NormalizeURL(text); got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "URL", "N/A", "Total:42", "1.5", "12:30/x", "report.pdf", "Q1.Audit", "a@example.com", "mailto:a@example.com", "/a/b",
		"ftp://h/x", "file:///x", "http://", "http://h:99999/", "http://a b/", "http://h/a\tb", "http:/h.com", a + " " + b,
	} {
		if got, err := NormalizeURL(text); err == nil {
			t.Errorf("%q was taken for %q", text, got)
		}
	}
}

func TestJSONRequests(t *testing.T) {
	r, err := parseJSON(`{"id": {"n": 12345678901234567890}, "URL": "`+a+`", "method": "put", "note": 1,
		"headers": {"X-B": ["1", 2], "x-a": "é", "x-c": null}, "json": [1, "<"]}`, Base{})
	r.Details.row = Row{}
	want := `{{"n":12345678901234567890} PUT [{x-a é} {x-b 1} {x-b 2}] [1,"<"] true true { <nil> false} 0}`
	if got := fmt.Sprint(*r.Details); err != nil || r.URL != a || got != want {
		t.Errorf("got %s, %s, %v", r.URL, got, err)
	}
	for members, want := range map[string]string{
		`"body":12`:                                   `use "json"`,
		`"body":"","json":1`:                          "both",
		`"headers":["a: s3cret"]`:                     "object",
		`"headers":{"a":"s3cret\r\nb"}`:               "control character",
		`"headers":{"a: s3cret":""}`:                  "name",
		`"data":"s3cret"`:                             `"data"`,
		`"ok":false,"attempts":1,"body":"error page"`: "a record",
		`"method":"GET /"`:                            "method",
	} {
		r, err := parseJSON(`{"id":7,"url":"`+a+`",`+members+`}`, Base{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") || r.Details.ID != "7" {
			t.Errorf("%s: got id %s, %v; want %q", members, r.Details.ID, err, want)
		}
	}
}

func TestPasswordsAreNotShown(t *testing.T) {
	for _, text := range []string{
		"http://u:s3cret@h/", "http://s3cret@h/", "http://s3cret:@h/", "ftp://u:s3cret@h/", "http://u:s3cret/x@h/", "http://u:s3cret#@h/",
		"http://u:a@s3cret@h/", "http://u:s3cret%@h/", "u:s3cret@h", `{"url":"http://u:s3cret@h h"}`, `{"headers":{"a":"s3cret"`,
		`"headers":{"a":"s3cret"}}`,
	} {
		r := &List{Source: input.FromReader("", strings.NewReader(text))}
		for e, err := range r.All {
			if shown := fmt.Sprint(Redact(e.URL), e.Err, err); strings.Contains(shown, "s3cret") {
				t.Errorf("%s shows as %s", text, shown)
			}
		}
	}
}

func TestALivePipeIsNotReadAhead(t *testing.T) {
	for _, start := range []string{"$A\n", "$A\r", "Title\nName,URL\nx,$A\n", `{"url":"$A"}` + "\n"} {
		synctest.Test(t, func(t *testing.T) { // which fails on a deadlock
			r, w := io.Pipe()
			go func() { _, _ = io.WriteString(w, expand(start)) }()
			for e, err := range (&List{Source: input.FromReader("", r)}).All {
				if e.URL != a || err != nil {
					t.Errorf("%q: got %+v", start, e)
				}
				break
			}
		})
	}
}

func TestAReadErrorEndsTheListAfterItsWholeLines(t *testing.T) {
	broken := errors.New("broken")
	src := input.FromReader("", io.MultiReader(strings.NewReader(a+"\nhttp://h.test/cut"), iotest.ErrReader(broken)))
	var got []string
	for e, err := range (&List{Source: src}).All {
		got = append(got, fmt.Sprint(e.URL, " ", err))
	}
	if want := []string{a + " <nil>", " broken"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzRequests(f *testing.F) {
	for _, tc := range listCases {
		if len(tc.text) < 1000 {
			f.Add(expand(tc.text), tc.column)
		}
	}
	f.Fuzz(func(t *testing.T, text, column string) {
		last := 0
		for e, err := range (&List{Source: input.FromReader("", strings.NewReader(text)), Column: column}).All {
			if err != nil {
				return
			}
			if e.Number <= last || e.Text == "" && e.Err == nil {
				t.Fatalf("%+v after line %d", e, last)
			}
			if last = e.Number; e.Err == nil {
				checkNormal(t, e.URL)
			}
		}
	})
}

func FuzzNormalize(f *testing.F) {
	for _, text := range []string{"HTTP://u:p@H:1/a b%?é#x", "[::1]/", "example.com", "<http://é/%2f>"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if normal, err := NormalizeURL(text); err == nil {
			checkNormal(t, normal)
		}
	})
}

// checkNormal checks that net/url reads normal as this package does, and sends it as it is.
func checkNormal(t *testing.T, normal string) {
	u, err := url.Parse(normal)
	if err != nil || u.Host != hostAndPort(normal) {
		t.Fatalf("net/url reads %q as %v, %v", normal, u, err)
	}
	if _, rest, _ := strings.Cut(normal, "://"); u.Path != "" {
		if _, path := cutAuthority(rest); u.RequestURI() != path {
			t.Fatalf("%q is sent as %q", normal, u.RequestURI())
		}
	}
	if again, err := NormalizeURL(normal); again != normal {
		t.Fatalf("%q becomes %q, %v", normal, again, err)
	}
}
