package request

import (
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

const site = "http://h.test"

// valuesOf returns a list whose template is relative to site. It sends its rows if that has no placeholder.
func valuesOf(template, name string, r io.Reader) (*List, error) {
	base, _ := ParseBase(site)
	t, err := ParseTemplate(template, base)
	if err != nil {
		return nil, err
	}
	return &List{Source: input.FromReader(name, r), Template: t, SendRows: t.IsConstant()}, nil
}

// readValues returns each entry's body, or else its URL, or "!" and its error. "!!" marks one that ends the list.
func readValues(template, name, text string) (got []string) {
	list, err := valuesOf(template, name, strings.NewReader(text))
	if err != nil {
		return []string{"!!" + err.Error()}
	}
	for e, err := range list.All {
		switch {
		case err != nil:
			got = append(got, "!!"+err.Error())
		case e.Err != nil:
			got = append(got, "!"+e.Err.Error())
		default:
			got = append(got, cmp.Or(e.Details.Body, strings.TrimPrefix(e.URL, site)))
		}
	}
	return got
}

var valueCases = []struct{ name, template, file, text, want string }{
	{"empty", "/{id}", "", "", ""},
	{"lines", "/{}", "", "a\n\n# note\n#b\n c,d \n{1}\n", "/a | /%23b | /c%2Cd | /%7B1%7D"},
	{"specials", "/{}?q={}", "", "a/../b?c=d&e#f+%41 é@", "/a%2F..%2Fb%3Fc%3Dd%26e%23f%2B%2541%20%C3%A9%40?q=a%2F..%2Fb%3Fc%3Dd%26e%23f%2B%2541%20%C3%A9%40"},
	{"dots", "/a/{}/b", "", ".\n..\n...\n%2e%2e\n", "!step | !step | /a/.../b | /a/%252e%252e/b"},
	{"dots from two values", "/{a}{b}?c={c}", "", "a,b,c\n.,.,1\nx,.,..\n", "!step | /x.?c=.."},
	{"empty cells", "/{a}.json?b={b}", "", "a,b,c\n,1,x\n2,,x\n3,4\n", "!{a} is empty | /2.json?b= | /3.json?b=4"},
	{"edits", "/{file/.}/{No.}", "", "file,No.\nd/f.txt,1.5\n", "/f/1.5"},
	{"not UTF-8", "/{id}", "", "id,name\n1,\xe9\n", "!UTF-8"},

	{"titles", "/{id}", "", "sep=;\nid\nReport;;\n\nname; id ;n\nA;1;1,5\n;;\nname;id;n\nB;2;2,5\n", "/1 | /2"},
	{"one column", "/{id}", "", "Title\n\nid\n1,5\n\"2\"\n# note\n", "/1%2C5 | /2"},
	{"commented header", "/{id}", "", "# a note\n# id\tx\n1\ty\n", "/1"},
	{"sorted", "/{id}", "", "1,a\nid,name\nz,b\n", "!above the header | /z"},
	{"unquoted comma", "/{id}", "", "name,id\nSmith, Ann,1\nBob,2,\n", "!more than 2 | /2"},
	{"footer", "/{id}", "", "id,x\n1,a\n(1 row)\n", "/1 | !footer"},
	{"commented row", "/{id}", "", "id,x\n# 1,a\n# later\n# not sent: 2,b\n\"# 3\",c\n#4,d\n", "!comment | /%23%203 | /%234"},
	{"stray quotes", "/{id}", "", "x\tid\n\"a\t1\n\"b\" c\t2\n5\"\t3\n", "/1 | /2 | /3"},
	{"unknown name", "/{ident}", "", "id;name\n1;a\n", "!!there are {id} {name}"},
	{"name twice", "/{id}", "", "id,id\n1,2\n", "!!two columns"},
	{"positions", "/{2}/{-1}", "", "a,b,c\nd,e,f\n", "/b/c | /e/f"},
	{"positions under a header", "/{1}", "", "Customer ID,town\n007,Ely\nCustomer ID,town\nA8,Rye\n", "/007 | /A8"},
	{"a position under one name", "/{1}", "", "userId\n1\n", "/1"},
	{"a usual name above words", "/{1}", "", "name,town\nAnn,Ely\n", "!{name} | /Ann"},
	{"words above numbers", "/{1}", "", "Kunde;Ort\n1;Ulm\n", "!{Kunde} | /1"},
	{"codes in the first row", "/{1}", "", "A1,Ely\nB2,Rye\n", "/A1 | /B2"},
	{"values in the first row", "/{1}", "", "7,name\n8,key\n", "/7 | /8"},
	{"a table by lines", "/{}", "x.csv", "a,b\n1,2\n", "!!name a column"},

	{"members", "/{id}", "", `{"id":12345678901234567890,"url":"x","md5":"y"}` + "\n" + `{"n":{"id":1}, "\u0069d" : "a\"}\u00e9"}` + "\n" + `{"id":true}`,
		"/12345678901234567890 | /a%22%7D%C3%A9 | /true"},
	{"members with no text", "/?q={id}", "", "{}\n{\"id\":null}\n{\"id\":[1]}\n{\"id\":1,\"id\":2}\n{\"id\":\nx\n", "!{id} | !{id} | !{id} | !two | !JSON | !JSON"},
	{"an array", "/{id}", "", `[{"id":1}]`, "!!jq"},

	{"rows sent", "/", "", "Report,,\nid,,id\n007,\" a\n\"\"b\", c \n", `{"id":"007","_2":" a\n\"b","id_3":"c"}`},
	{"objects sent", "/", "", `{"a": 1.10, "method": "x"}`, `{"a":1.10,"method":"x"}`},
	{"lines sent", "/", "x.txt", "Hello, you\n12\n", `"Hello, you" | "12"`},
	{"one column sent", "/", "x.csv", "q\na, b\nc\nd\n", `{"q":"a, b"} | {"q":"c"} | {"q":"d"}`},
	{"prose or a table", "/", "", "Hello, you\nBye, now\n", "!!named .csv or .txt"},
	{"title or header", "/", "x.csv", "Made,today,\na,b,c\n1,2,3\n", "!!could be a title"},

	{"part of a host", "https://{}.h.test/", "", "a-1\nx.test/\nx.test#\nu@x\nx:1\nx.test?\n", "https://a-1.h.test/ | !host | !host | !host | !host | !host"},
	{"whole host", "http://{}/a", "", "x.test:81\n[::1]\nx.test/b\nu:p@x.test\n", "http://x.test:81/a | http://[::1]/a | !host | !host"},
	{"whole URL", "{link}", "", `{"link":"http://x.test/a?b=c"}` + "\n" + `{"link":"/d/e"}`, "http://x.test/a?b=c | /d/e"},
	{"after the host", "https://h.test{}", "", "", "!!put a /"},
	{"after the port", "http://localhost:80{}", "", "", "!!put a /"},
	{"password and host", "https://u:p@{}/", "", "", "!!password"},
	{"scheme", "{s}://h.test/", "", "", "!!scheme"},
	{"other scheme", "ftp://{}/", "", "", "!!http"},
	{"open brace", "/{id", "", "", "!!brace"},
	{"fragment", site + "/#{}", "", "", "!!%23"},
	{"number", "/{#}", "", "", "!!{#}"},
}

func TestValues(t *testing.T) {
	for _, c := range valueCases {
		var want []string
		if c.want != "" {
			want = strings.Split(c.want, " | ")
		}
		if got := readValues(c.template, c.file, c.text); !slices.EqualFunc(got, want, func(got, want string) bool {
			part, fatal := strings.CutPrefix(want, "!!")
			return fatal == strings.HasPrefix(got, "!!") && (fatal && strings.Contains(got, part) || matches(got, want))
		}) {
			t.Errorf("%s: got %q, want %q", c.name, got, want)
		}
	}
}

func TestValuesOnALivePipeStartAsTheyArrive(t *testing.T) {
	for template, start := range map[string]string{"/{}": "1\n", "/{1}": "1,2\n", "/{id}": "Title\nid,x\n1,2\n", "/{n}": `{"n":1}` + "\n"} {
		synctest.Test(t, func(t *testing.T) { // which fails on a deadlock
			r, w := io.Pipe()
			go func() { _, _ = io.WriteString(w, start) }()
			list, _ := valuesOf(template, "", r)
			for e, err := range list.All {
				if e.URL != site+"/1" || err != nil {
					t.Errorf("%q: got %+v", start, e)
				}
				break
			}
		})
	}
}

func TestABaseIsAPrefix(t *testing.T) {
	for _, c := range [][3]string{
		{"http://h.test/", "/v1/a", "http://h.test/v1/a"},
		{"http://h.test/x", "v1/a", "http://h.test/x/v1/a"},
		{"http://h.test/x/v1/", "/v1/a", "http://h.test/x/v1/a"},
		{"http://h.test/x", "/x/a", "http://h.test/x/x/a"},
		{"http://v1", "/v1/a", "http://v1/v1/a"},
		{"http://h.test/x?v=2", "/a?b#c", "http://h.test/x/a?b&v=2"},
		{"http://h.test", "@x.test/a", "http://h.test/@x.test/a"},
		{"http://h.test", ".x.test/a", "http://h.test/.x.test/a"},
		{"http://h.test", "https://x.test/a", "https://x.test/a"},
	} {
		base, _ := ParseBase(c[0])
		if r, err := parseJSON(`{"url":"`+c[1]+`"}`, base); r.URL != c[2] || err != nil {
			t.Errorf("%s and %s: got %s, %v", c[0], c[1], r.URL, err)
		}
	}
}

func FuzzAValueStaysAValue(f *testing.F) {
	for _, value := range []string{"a", "..", "/?#&=+% \t\x00", "{v}", "%2F", "x http://y", "\u200b"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		line := `{"v":` + string(record.Quote(nil, value)) + "}"
		got := readValues("/a/{v}/b?q={v}&z=1", "", line)
		if !utf8.ValidString(value) || value == "" || value == "." || value == ".." {
			return
		}
		u, err := url.Parse(got[0])
		if err != nil {
			t.Fatal(got, err)
		}
		segments := strings.Split(u.EscapedPath(), "/")
		if len(segments) != 4 || u.Path != "/a/"+value+"/b" || u.Query().Get("q") != value || len(u.Query()) != 2 {
			t.Errorf("%q gave %s", value, got)
		}
	})
}

func FuzzValues(f *testing.F) {
	for _, c := range valueCases {
		f.Add(c.template, c.file, c.text)
	}
	f.Fuzz(func(t *testing.T, template, name, text string) {
		list, err := valuesOf(template, name, strings.NewReader(text))
		if err != nil {
			return
		}
		for e := range list.All {
			if e.Details == nil {
				continue
			}
			e.Details.Content()
			if fields := e.Details.Describe(nil); !json.Valid([]byte(`{"a":1` + string(fields) + "}")) {
				t.Fatalf("%s is not JSON", fields)
			}
			if origin := list.Template.Origin(); e.Err == nil && origin != "" && Origin(e.URL) != origin {
				t.Fatalf("%s has left %s", e.URL, origin)
			}
		}
	})
}
