package request

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// Details are what a row or a line of JSON says beyond the URL.
type Details struct {
	ID      string   // as JSON, or ""
	Method  string   // or ""
	Headers []Header // sorted by name
	Body    string
	HasBody bool
	IsJSON  bool // the body is

	row    Row
	source source
}

// A source is the kind of entry that a request was made from.
type source uint8

const (
	fromJSON    source = iota
	fromLabeled        // JSON whose ID only labels its record; see Content
	fromTable
	fromValues
)

// Content returns what tells d's request from others with its method, URL and headers.
// It is part of the results format, so what version 1 has ignored stays out: a
// table's other cells, and a "custom_id" on a line that needs nothing newer.
func (d *Details) Content() (id, body string) {
	switch d.source {
	case fromValues:
		return d.row.content(), ""
	case fromLabeled:
		return "", d.Body
	}
	return d.ID, d.Body
}

// HasLabel reports whether Describe may differ for two requests with the same Content.
func (d *Details) HasLabel() bool {
	return d.source == fromTable || d.source == fromLabeled || d.source == fromJSON && d.ID == ""
}

// A Header is one header of a request.
type Header struct{ Name, Value string }

// Check reports whether h can be sent. The error does not show its value, nor a
// name that is not one and so may be a value.
func (h Header) Check() error {
	if !IsToken(h.Name) {
		return errors.New("a header's name is not valid")
	}
	if !httpguts.ValidHeaderFieldValue(h.Value) {
		return fmt.Errorf("the value of header %s holds a control character", h.Name)
	}
	return nil
}

// IsToken reports whether s can be a method or a header's name.
func IsToken(s string) bool { return httpguts.ValidHeaderFieldName(s) }

type jsonRequest struct {
	URL, Method string
	Headers     map[string]json.RawMessage
	Body        json.RawMessage
	JSON, ID    json.RawMessage
	CustomID    json.RawMessage `json:"custom_id"`

	// Other members are the user's own business, but ignoring one of these would
	// send the wrong request.
	Header, Data, Payload, Params json.RawMessage

	// These mark a record, whose body is a response's and must not be posted back.
	OK, Attempts json.RawMessage
}

func parseJSON(text string, base Base) (Request, error) {
	var in jsonRequest
	err := json.Unmarshal([]byte(text), &in)
	d := &Details{ID: compact(in.ID), Method: strings.ToUpper(trim(in.Method)), row: Row{text: text, object: err == nil && text[0] == '{'}}
	target := base.completeMember(in.URL)
	r, urlErr := parseURL(target)
	r.Details = d
	hasBody, hasJSON := isGiven(in.Body), isGiven(in.JSON)
	isText := hasBody && in.Body[0] == '"'
	if in.ID == nil && in.CustomID != nil {
		if d.ID = compact(in.CustomID); target == trim(in.URL) && (isText || !hasBody) {
			d.source = fromLabeled
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if field := strings.ToLower(wrong.Field); field != "headers" {
			return r, fmt.Errorf("%q must be a string", field)
		}
		return r, errors.New(`"headers" must be an object`)
	}
	switch {
	case err != nil:
		return r, fmt.Errorf("not valid JSON: %w", err)
	case !utf8.ValidString(text):
		d.ID = strings.ToValidUTF8(d.ID, "\uFFFD")
		return r, errEncoding
	case in.OK != nil && in.Attempts != nil:
		return r, errors.New("this is a record of atmost, not a request; use --failed, or pick out the URLs with jq -r .url")
	case in.URL == "":
		return r, errors.New(`the request has no "url"; to make one from its members, give --url`)
	case in.Header != nil || in.Data != nil || in.Payload != nil || in.Params != nil:
		return r, errors.New(`"header", "data", "payload" and "params" are not understood; use "headers", "body", "json" and the URL's query`)
	case d.Method != "" && !IsToken(d.Method):
		return r, errors.New(`"method" is not valid`)
	case hasBody && hasJSON:
		return r, errors.New(`the request has both "body" and "json"`)
	case isText:
		d.Body, d.HasBody = unquote(string(in.Body)), true
	case hasBody && in.Body[0] != '{' && in.Body[0] != '[':
		return r, errors.New(`"body" must be a string, an object or an array; use "json" to send another value`)
	case hasBody:
		d.Body, d.HasBody, d.IsJSON = compact(in.Body), true, true
	case hasJSON:
		d.Body, d.HasBody, d.IsJSON = compact(in.JSON), true, true
	}
	d.Headers, err = parseHeaders(in.Headers)
	return r, cmp.Or(urlErr, err)
}

func isGiven(value json.RawMessage) bool { return value != nil && string(value) != "null" }

// unmetMember matches the names of members that promise what is not done: a
// checksum in its first group, and otherwise a file's name.
var unmetMember = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(?:((?:(?:file|content|expected)[_-]?)?(?:md5|sha[_-]?\d*|crc32c?|blake\w+|check[_-]?sum|hash|digest|integrity)(?:[_-]?(?:sum|hash))?)|` +
		`(?:out|output|dest|destination|save|local|file)(?:[_-]?(?:file|name|file_?name|path|dir|as|to))?|path|dir)$`)
})

// memberNames remembers which names are unmet, since a list repeats a few.
type memberNames map[string]bool

func (m memberNames) isUnmet(name string) bool {
	unmet, known := m[name]
	if !known {
		if unmet = unmetMember().MatchString(name); len(m) < 100 && len(name) < 100 {
			m[strings.Clone(name)] = unmet
		}
	}
	return unmet
}

// check takes a valid request.
func (m memberNames) check(text string) error {
	first := "" // by name, so that every item fails with the same cause
	for name, value := range members(text) {
		if name = unquote(name); value[0] == '"' && value != `""` && (first == "" || name < first) && m.isUnmet(name) {
			first = name
		}
	}
	switch {
	case first == "":
		return nil
	case unmetMember().FindStringSubmatch(first)[1] != "":
		return fmt.Errorf(`%q looks like a checksum, which would not be checked; to go without, rename it "_%[1]s"`, first)
	}
	return fmt.Errorf(`%q looks like a file's name, which would not be used; to go without, rename it "_%[1]s"`, first)
}

func isRequest(line input.Line) bool {
	_, err := parseJSON(line.Text, Base{})
	return err == nil || errors.Is(err, errRelative)
}

func compact(value json.RawMessage) string {
	var b bytes.Buffer
	_ = json.Compact(&b, value) // it is valid, or absent
	return b.String()
}

// parseHeaders takes strings, numbers and booleans, alone or in arrays.
func parseHeaders(in map[string]json.RawMessage) (headers []Header, err error) {
	for name, raw := range in {
		values := []json.RawMessage{raw}
		if raw[0] == '[' {
			values = nil
			_ = json.Unmarshal(raw, &values) // it is a valid array
		}
		for _, value := range values {
			h := Header{strings.ToLower(name), string(value)}
			switch value[0] {
			case 'n':
				continue
			case '{', '[':
				return nil, errors.New("a header's value must be a string")
			case '"':
				_ = json.Unmarshal(value, &h.Value) // it is a valid string
			}
			if err := h.Check(); err != nil {
				return nil, err
			}
			headers = append(headers, h)
		}
	}
	slices.SortStableFunc(headers, func(a, b Header) int { return cmp.Compare(a.Name, b.Name) })
	return headers, nil
}
