package fetch

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
)

// validatorIn returns what If-Range may be given, or "". That must change with every
// byte of the file: a strong ETag, or failing any ETag a date that was over when the
// response was made (RFC 9110, 13.1.5 and 8.8.2.2).
func validatorIn(h http.Header) string {
	if tag := h.Get("Etag"); tag != "" {
		if strings.HasPrefix(strings.ToUpper(tag), "W/") {
			return ""
		}
		return tag
	}
	text := h.Get("Last-Modified")
	if text == "" {
		return ""
	}
	sent, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		sent = time.Now().Add(-time.Minute) // the clocks may differ
	}
	if modified, err := http.ParseTime(text); err != nil || !modified.Before(sent) {
		return ""
	}
	return text
}

// contentRange returns where the body starts in the file, and the file's length or -1.
func contentRange(h http.Header) (first, length int64, ok bool) {
	text := strings.ToLower(h.Get("Content-Range"))
	if text == "" {
		return 0, 0, false
	}
	var last int64
	length = -1
	n, _ := fmt.Sscanf(strings.TrimLeft(strings.TrimPrefix(text, "bytes"), " ="), "%d-%d/%d", &first, &last, &length)
	return first, length, 0 <= first && first <= last && (n == 3 && last < length || n == 2 && strings.HasSuffix(text, "/*"))
}

// sameFile reports whether a response, whose source is now, is of the file that was.
// Some servers honour Range and ignore If-Range, and a redirect may lead to another
// file with the same validator.
func sameFile(was, now folder.Source, h http.Header) bool {
	validator := h.Get("Etag")
	if _, err := http.ParseTime(was.Validator); err == nil {
		validator = h.Get("Last-Modified")
	}
	return (was.Validator == "" || validator == "" || validator == was.Validator) &&
		(was.Length < 0 || now.Length < 0 || was.Length == now.Length) &&
		was.Encoding == now.Encoding && was.Leaf == now.Leaf
}

// countsBytes tells a piece of a file from a page of an API's rows, as in "items 0-24/100".
func countsBytes(h http.Header) bool {
	return strings.HasPrefix(strings.ToLower(h.Get("Content-Range")), "bytes")
}

// mayRefuseRange reports whether a status may be the answer to a Range header alone.
func mayRefuseRange(status int) bool {
	return http.StatusBadRequest <= status && status <= http.StatusNotImplemented
}
