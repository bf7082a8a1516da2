package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// fileText returns the content of a file, in which no piece repeats.
func fileText(size, version int) []byte {
	var text []byte
	for line := 0; len(text) < size; line++ {
		text = fmt.Appendf(text, "%d.%d\n", version, line)
	}
	return text[:size]
}

// serveFile answers /file/SIZE/NAME, with ranges. In the query:
//
//	cut=N     each response breaks off after N bytes; with once=1, only the first does
//	hold=N    a response from the start waits after N bytes
//	change=1  the file is another from the second request on
//	by=KIND   the validator is a date, weak, vast or none
//	as=NAME   the name in Content-Disposition
//	piece=R   the answer is a 206 with this Content-Range, or none for "-"
//	down=CODE the second and third requests get this status
//	link=1    a redirect leads to a URL that works once
//	flaw=KIND see the code
func serveFile(w http.ResponseWriter, r *http.Request, hit int, hold func()) {
	number := func(text string) int { n, _ := strconv.Atoi(text); return n }
	size, version := number(strings.Split(r.URL.Path, "/")[2]), min(hit-1, number(r.FormValue("change")))
	switch piece, down := r.FormValue("piece"), number(r.FormValue("down")); {
	case piece != "":
		if piece != "-" {
			w.Header().Set("Content-Range", piece)
		}
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(fileText(size, 0))
		return
	case down > 0 && (hit == 2 || hit == 3):
		w.WriteHeader(down)
		return
	case r.FormValue("link") != "":
		http.Redirect(w, r, fmt.Sprintf("?cut=%s&ticket=%d", r.FormValue("cut"), hit), http.StatusFound)
		return
	case r.FormValue("ticket") != "" && hit > 1:
		http.NotFound(w, r)
		return
	}
	var modified time.Time
	switch r.FormValue("by") {
	case "":
		w.Header().Set("Etag", fmt.Sprintf(`"%d"`, version))
	case "vast":
		w.Header().Set("Etag", `"`+strings.Repeat("x", 100_000)+`"`)
	case "weak":
		w.Header().Set("Etag", `W/"0"`)
	case "date":
		modified = time.Unix(1e9+int64(version), 0)
	}
	if name := r.FormValue("as"); name != "" {
		w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", name))
	}
	text, from := fileText(size, version), number(strings.Trim(r.Header.Get("Range"), "bytes=-"))
	switch flaw := r.FormValue("flaw"); {
	case flaw == "no-length": // so the end of the connection is that of the body
		if hit == 1 {
			text = text[:size/2]
		}
		w.Header().Set("Transfer-Encoding", "identity")
		_, _ = w.Write(text)
		return
	case from == 0:
	case flaw == "endless":
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, size-1, size))
		w.WriteHeader(http.StatusPartialContent)
		for err := error(nil); err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = w.Write(text)
		}
		return
	case flaw == "no-range":
		r.Header.Del("Range")
	case flaw == "no-if-range":
		r.Header.Del("If-Range")
	case flaw == "short":
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, from+size/4-1))
	case flaw == "off":
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-", from+1))
	case flaw == "unmarked":
		r.Header.Del("Range")
		text = text[from:]
	case number(flaw) > 0:
		w.WriteHeader(number(flaw))
		return
	}
	out := &cutWriter{w, size + 1, func() { panic(http.ErrAbortHandler) }}
	if n := number(r.FormValue("cut")); n > 0 && (hit == 1 || r.FormValue("once") == "") {
		out.left = n
	} else if n := number(r.FormValue("hold")); n > 0 && from == 0 {
		out.left, out.stop = n, func() { hold(); panic(http.ErrAbortHandler) }
	}
	http.ServeContent(out, r, "", modified, bytes.NewReader(text))
}

// A cutWriter calls stop in place of sending more than left bytes.
type cutWriter struct {
	http.ResponseWriter
	left int
	stop func()
}

func (c *cutWriter) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	if c.left -= n; err == nil && n < len(p) {
		c.ResponseWriter.(http.Flusher).Flush()
		c.stop()
	}
	return n, err
}
