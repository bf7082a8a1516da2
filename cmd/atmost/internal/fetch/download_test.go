package fetch

import (
	"net/http"
	"testing"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

// Results files and file names outlive a version, so this must not change.
func TestContentIsStable(t *testing.T) {
	d := &request.Details{ID: "7", Body: "b", HasBody: true, Headers: []request.Header{{Name: "n", Value: "v"}}}
	got := new(fetcher).content(&item{Value: Job{Request: request.Request{URL: "http://h", Details: d}}})
	if want := "\x04POST\x08http://h\x017\x01b\x01n\x01v"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAStrongValidatorIsTaken(t *testing.T) {
	const before, now = "Mon, 02 Jan 2006 15:04:04 GMT", "Mon, 02 Jan 2006 15:04:05 GMT"
	for _, c := range [][4]string{ // ETag, Last-Modified, Date, and what is wanted
		{`"a"`, before, now, `"a"`}, {`W/"a"`, before, now, ""}, {"", before, now, before}, {"", now, now, ""},
		{"", before, "", before}, {"", "yesterday", now, ""}, {"", "", now, ""},
	} {
		if got := validatorIn(http.Header{"Etag": {c[0]}, "Last-Modified": {c[1]}, "Date": {c[2]}}); got != c[3] {
			t.Errorf("%q: got %q", c, got)
		}
	}
}

func TestContentRanges(t *testing.T) {
	for text, want := range map[string][]int64{
		"bytes 5-9/10": {5, 10}, "bytes 5-6/10": {5, 10}, "bytes 0-9/*": {0, -1}, "Bytes=010-19/20": {10, 20},
		"": nil, "bytes */10": nil, "bytes 5-9": nil, "bytes 5-10/10": nil, "bytes 6-5/10": nil, "bytes -1-5/10": nil, "items 5-9/10": nil,
	} {
		first, length, ok := contentRange(http.Header{"Content-Range": {text}})
		if ok != (want != nil) || ok && (first != want[0] || length != want[1]) {
			t.Errorf("%q: got %d, %d, %v", text, first, length, ok)
		}
	}
}

func TestNamesFromAURLAndAServer(t *testing.T) {
	for _, c := range [][4]string{ // the template, URL, Content-Disposition and name
		{"{host}/{path}", "http://u:p@h.test:81/a//b%20c/d.txt?q", "", "h.test_81/a/b c/d.txt"},
		{"{path}", "http://h/../%2e%2e/a%2Fb/", "", "__/__/a_b/index.html"},
		{"{name}", "http://h", "inline", "index.html"},
		{"{name.}.x", "http://h/caf%E9.txt", "", "café.x"},
		{"{name}", "http://h/u", `attachment; filename="a.txt"; filename*=UTF-8''%E2%82%AC.txt`, "€.txt"},
		{"{name}", "http://h/u", `attachment; filename=my report (1).pdf; size=3`, "my report (1).pdf"},
		{"{name}", "http://h/u", `attachment; filename*=ISO-8859-1''caf%E9.txt`, "café.txt"},
		{"{name}", "http://h/u", `attachment; filename*=UTF-8'en'..%2Fr (1)%C3%A9.txt; filename=r.txt`, "r (1)é.txt"},
		{"{name}", "http://h/u", `attachment; filename*=UTF-8''100%; filename=r.txt`, "r.txt"},
		{"{name}", "http://h/u", `attachment; filename="=?UTF-8?B?w6kudHh0?="`, "é.txt"},
		{"{name}", "http://h/u", `filename="a.txt"`, "a.txt"},
		{"{name}", "http://h/u", "attachment; filename=\"caf\xe9\"", "café"},
		{"{name}", "http://h/u", `attachment; filename="../../x"`, "x"},
		{"{name}", "http://h/u", `attachment; filename="C:\\dir\\nul.txt"`, "_nul.txt"},
		{"{name}", "http://h/u", `attachment; filename=".."`, "u"},
		{"{name}", "http://h/u", `attachment; filename=".profile"`, "_profile"},
		{"{name}", "http://h/u", `attachment; filename="-rf"`, "_rf"},
		{"{name}", "http://h/.zarray", `attachment; filename=".zarray"`, ".zarray"},
	} {
		n, _ := newNaming(Settings{Out: c[0]})
		got, err := n.target(request.Request{URL: c[1]}, filenameIn(http.Header{"Content-Disposition": {c[2]}}))
		if got.Name != c[3] || err != nil {
			t.Errorf("%q: got %q, %v", c, got.Name, err)
		}
	}
}

func FuzzARecordsFileIsReadBack(f *testing.F) {
	f.Add("out/a", "", int64(3))
	f.Add("out/a", "a\u2028", int64(3))
	f.Add(`out\"a","bytes":1,"file":"b`, "b", int64(0))
	f.Fuzz(func(t *testing.T, path, name string, size int64) {
		want := stored{Filename: filenameIn(http.Header{"Content-Disposition": {"filename=" + name}}), Bytes: size, File: string([]rune(path))}
		if size%2 == 0 {
			want.Checksum = "md5:00"
		}
		fields := string(want.appendTo(record.Fields{}.Raw("row", `{"bytes":9,"file":"x","checksum":"c","filename":"n"}`)))
		for _, text := range []string{`{"ok":true` + fields + "}\n", `{"ok":true` + fields + `, "note": "n"}` + "\n"} {
			if got := parseStored([]byte(text)); got != want {
				t.Errorf("%s: got %v", text, got)
			}
		}
	})
}
