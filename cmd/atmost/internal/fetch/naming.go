package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/placeholder"
)

// A naming holds the templates of --out and --checksum. Each may be nil.
type naming struct {
	out, checksum placeholder.Template
	vetted        bool // an item has been; only the list's reader uses it
}

func newNaming(s Settings) (naming, error) {
	n := naming{out: placeholder.Parse(s.Out), checksum: placeholder.Parse(s.Checksum)}
	for _, p := range slices.Concat(n.out, n.checksum) {
		if p.Kind == placeholder.Number || p.Kind == placeholder.Slot {
			return n, fmt.Errorf("--out and --checksum cannot take %s, which may differ in the next run", p.Text)
		}
	}
	if n.out != nil {
		sample, _ := n.out.Expand(func(placeholder.Piece) (string, error) { return "a/b/c", nil }, nil)
		if _, err := folder.CleanName(sample); err != nil {
			return n, fmt.Errorf("--out: %w; give the folder with -o", err)
		}
	}
	if n.checksum != nil && !slices.ContainsFunc(n.checksum, func(p placeholder.Piece) bool { return p.Kind != placeholder.Literal }) {
		if _, err := folder.ParseChecksum(s.Checksum); err != nil {
			return n, fmt.Errorf("--checksum: %w; a column is written as in '{md5}'", err)
		}
	}
	return n, nil
}

// used returns the names that the templates may read.
func (n *naming) used() (names []string) {
	for _, p := range slices.Concat(n.out, n.checksum) {
		if p.Name != "" {
			names = append(names, p.Name)
		}
	}
	return names
}

// A bindError says that a template names what an item does not have.
type bindError struct{ error }

// vet is called for each item in turn, so that one with a bad name or checksum is not
// sent. A column that the first row lacks is a mistake in the command.
func (n *naming) vet(r request.Request) (refusal, fatal error) {
	_, err := n.target(r, "")
	first := !n.vetted
	n.vetted = true
	if _, unbound := errors.AsType[bindError](err); unbound && first && !strings.HasPrefix(r.Row().Text(), "{") {
		return nil, err
	}
	return err, nil
}

// variant tells items apart that make one request, but for different files.
func (n *naming) variant(it *item) string {
	t, _ := n.target(it.Value.Request, "") // it has been vetted
	return t.Sum.String() + t.Name
}

// target returns what the templates say of r's file. filename is the server's, or "".
func (n *naming) target(r request.Request, filename string) (t folder.Target, err error) {
	if n.out == nil && n.checksum == nil {
		return t, nil
	}
	v := values{Request: r, filename: filename}
	v.names, v.cells = r.Row().Columns()
	if t.Chosen = n.out != nil; t.Chosen {
		if t.Name, err = v.expand(n.out, "name", "host", "path"); err == nil {
			t.Name, err = folder.CleanName(t.Name)
		}
		if err != nil {
			return t, fmt.Errorf("--out: %w", err)
		}
	}
	if n.checksum != nil {
		text, err := v.expand(n.checksum)
		if err == nil {
			t.Sum, err = folder.ParseChecksum(text)
		}
		if err != nil {
			return t, fmt.Errorf("--checksum: %w", err)
		}
	}
	return t, nil
}

// values are what an item's placeholders stand for.
type values struct {
	request.Request
	names, cells []string
	filename     string
}

func (v *values) expand(t placeholder.Template, others ...string) (string, error) {
	t, err := t.Bind(v.names, others...)
	if err != nil {
		return "", bindError{err}
	}
	return t.Expand(func(p placeholder.Piece) (value string, err error) {
		switch p.Kind {
		case placeholder.Column:
			value, err = p.Cell(v.cells)
		case placeholder.Named:
			value, err = v.ofURL(p.Name)
		default:
			value = v.Row().Text()
		}
		if err == nil && value == "" {
			err = fmt.Errorf("the item has no value for %s", p.Text)
		}
		return value, err
	}, nil)
}

// ofURL returns {name}, {host} or {path}. They come from the item's own URL, and not
// from a redirect's, which may differ from run to run.
func (v *values) ofURL(what string) (string, error) {
	u, err := url.Parse(v.URL)
	if err != nil {
		return "", errors.New("not a valid URL")
	}
	switch what {
	case "host":
		return folder.Portable(u.Host), nil
	case "name":
		leaf := leafOf(u)
		if v.filename != leaf && strings.IndexAny(v.filename, ".-") == 0 { // it would be hidden, or taken for a flag
			return "_" + v.filename[1:], nil
		}
		return cmp.Or(v.filename, leaf), nil
	}
	segments := strings.Split(u.EscapedPath(), "/")
	var path strings.Builder
	for _, segment := range segments[:len(segments)-1] {
		if segment != "" {
			path.WriteString(element(segment) + "/")
		}
	}
	return path.String() + leafOf(u), nil
}

// leafOf returns the last segment of u's path, as a file's name.
func leafOf(u *url.URL) string {
	path := u.EscapedPath()
	return cmp.Or(element(path[strings.LastIndexByte(path, '/')+1:]), "index.html")
}

// element returns a segment of a path as an element of a name.
func element(segment string) string {
	text, _ := url.PathUnescape(segment) // it is from EscapedPath
	return folder.Portable(asUTF8(text))
}

// asUTF8 takes what is not UTF-8 for Latin-1, as HTTP once did.
func asUTF8(text string) string {
	if !utf8.ValidString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text)
	}
	return text
}

// looseFilename is for a header that breaks the grammar, as with a space but no quotes.
var looseFilename = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|;)\s*filename\s*=\s*(?:"([^"]*)|([^;]*))`)
})

// encodedFilename takes in what package mime drops: Latin-1, and bytes that should have been escaped.
var encodedFilename = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|;)\s*filename\*\s*=\s*"?(?:utf-8|iso-8859-1)'[\w-]*'([^;"]*)`)
})

// filenameIn returns the name that the Content-Disposition in h gives, without
// its folders, or "".
func filenameIn(h http.Header) string {
	header := h.Get("Content-Disposition")
	if header == "" {
		return ""
	}
	var name string
	if found := encodedFilename().FindStringSubmatch(header); found != nil {
		name, _ = url.PathUnescape(found[1])
	}
	if name == "" {
		name = plainFilename(header)
	}
	name = strings.TrimSpace(asUTF8(name[strings.LastIndexAny(name, `/\`)+1:]))
	if strings.Trim(name, ".") == "" {
		return ""
	}
	return folder.Portable(name)
}

func plainFilename(header string) string {
	_, parameters, _ := mime.ParseMediaType(header)
	name := parameters["filename"]
	if name == "" {
		if found := looseFilename().FindStringSubmatch(header); found != nil {
			name = found[1] + found[2]
		}
	}
	decoded, _ := new(mime.WordDecoder).DecodeHeader(name) // as in mail: =?UTF-8?B?...?=
	return cmp.Or(decoded, name)
}
