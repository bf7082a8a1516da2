package request

import (
	"errors"
	"path"
	"regexp"
	"strings"
)

var errRelative = errors.New("the URL is relative; give --base-url")

// A Base completes relative URLs. The zero Base leaves them as they are.
type Base struct {
	prefix  string // normalized, with no slash at its end
	version string // such as "/v1", if prefix ends with one
	query   string
}

// ParseBase returns the Base for a URL.
func ParseBase(text string) (Base, error) {
	normal, err := NormalizeURL(text)
	prefix, query, _ := strings.Cut(normal, "?")
	b := Base{prefix: strings.TrimRight(prefix, "/"), query: query}
	if last := path.Base(b.prefix); last != hostAndPort(normal) && regexp.MustCompile(`^v\d`).MatchString(last) {
		b.version = "/" + last
	}
	return b, err
}

// Origin returns that of every URL that b completes, or "" for the zero Base.
func (b Base) Origin() string {
	if b.prefix == "" {
		return ""
	}
	return Origin(b.prefix)
}

func isPath(text string) bool { return strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "//") }

// complete appends text to b if it starts with a slash. A browser would replace b's
// path, but APIs publish theirs as a prefix: some with the version that their
// batch lines start with, which then counts once.
func (b Base) complete(text string) string {
	if b.prefix == "" || !isPath(text) {
		return text
	}
	if b.version != "" && strings.HasPrefix(text, b.version+"/") {
		text = text[len(b.version):]
	}
	switch text, _, _ = strings.Cut(text, "#"); {
	case b.query == "":
		return b.prefix + text
	case strings.Contains(text, "?"):
		return b.prefix + text + "&" + b.query
	}
	return b.prefix + text + "?" + b.query
}

// completeMember is complete for text that can only be a URL, and so needs no slash.
func (b Base) completeMember(text string) string {
	if text = trim(text); b.prefix != "" && text != "" && text[0] != '/' && !hasScheme(text) {
		text = "/" + text
	}
	return b.complete(text)
}
