package fetch

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// headers are those that the user gave for all items, and the rule for where
// the credentials among them may go.
type headers struct {
	public     http.Header // what atmost sends unasked, and the user's that are no credentials
	all        http.Header
	credential string // the name of one, or ""

	named   []string // the origins that the user chose
	first   string   // if none, that of --url or --base-url, or else of the first item; set before any is fetched
	earlier string   // an origin that an earlier run fetched from

	keyed string // the content of the item that has the idempotency key among them
}

// A secret can go by any name, so every header is taken for one but these.
var (
	publicHeaders = []string{
		"Cache-Control", "Connection", "Dnt", "From", "Host", "Idempotency-Key", "Origin", "Pragma", "Prefer", "Priority",
		"Range", "Referer", "Upgrade-Insecure-Requests", "User-Agent", "X-Correlation-Id", "X-Request-Id", "X-Requested-With",
	}
	publicPrefixes = []string{"Accept", "Content-", "If-", "Sec-Ch-", "Sec-Fetch-"}
)

func isCredential(name string) bool {
	return !slices.Contains(publicHeaders, name) && !strings.HasSuffix(name, "-Version") &&
		!slices.ContainsFunc(publicPrefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}

func newHeaders(s Settings, resultsPath string) (*headers, error) {
	given := http.Header{}
	for i, arg := range s.Headers {
		if path, ok := strings.CutPrefix(arg, "@"); ok {
			if err := readHeaders(given, path); err != nil {
				return nil, fmt.Errorf("-H @%s: %w", path, err)
			}
		} else if err := addHeader(given, arg); err != nil {
			return nil, fmt.Errorf("-H number %d: %w", i+1, err)
		}
	}
	h := &headers{public: http.Header{"Accept": {"*/*"}, "User-Agent": {s.UserAgent}}}
	if s.API.Idempotent {
		h.public["Idempotency-Key"] = []string{} // which is not sent; see httplimit.Idempotent
	}
	h.all = h.public.Clone()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if h.all[name] = given[name]; !isCredential(name) {
			h.public[name] = given[name]
		} else if h.credential == "" {
			h.credential = name
		}
	}
	for _, origin := range s.AuthOrigins {
		if origin != "*" {
			url, err := request.NormalizeURL(origin)
			if err != nil {
				return nil, fmt.Errorf("--auth-origin: %w", err)
			}
			origin = request.Origin(url)
		}
		h.named = append(h.named, origin)
	}
	if h.credential != "" && h.named == nil && resultsPath != "" {
		for r := range results.Peek[earlierRecord](resultsPath) {
			if r.Attempts > 0 && r.URL != "" {
				h.earlier = request.Origin(r.URL)
				break
			}
		}
	}
	return h, nil
}

type earlierRecord struct {
	URL      string
	Attempts int
}

func readHeaders(to http.Header, path string) error {
	if path == "" || path == "-" {
		return errors.New("want the name of a file")
	}
	src, err := input.Open(path)
	if err != nil {
		return err
	}
	for line, err := range src.Lines() {
		if err != nil {
			return err
		}
		if text := strings.TrimSpace(line.Text); text != "" && text[0] != '#' {
			line.Err = addHeader(to, text)
		}
		if line.Err != nil {
			return fmt.Errorf("line %d: %w", line.Number, line.Err)
		}
	}
	return nil
}

func addHeader(to http.Header, text string) error {
	name, value, found := strings.Cut(text, ":")
	if !found {
		return errors.New("want 'Name: value'")
	}
	h := request.Header{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)}
	to.Add(h.Name, h.Value)
	return h.Check()
}

// checkOrigin is called for each item in turn. Unless the user has named origins, it
// refuses those that the first item's credentials must not reach.
func (h *headers) checkOrigin(url string) (refusal, fatal error) {
	if h.credential == "" || h.named != nil {
		return nil, nil
	}
	origin := request.Origin(url)
	if h.first == "" {
		h.first = origin
		// Reordering the list must not hand the credential to another origin.
		if h.earlier != "" && h.earlier != origin {
			return nil, fmt.Errorf("the results are from %s, but the list starts with %s; say where header %s may go with --auth-origin", h.earlier, origin, h.credential)
		}
	}
	if origin != h.first {
		return fmt.Errorf("not sent, as header %s goes only to %s; name each origin that may get it with --auth-origin", h.credential, h.first), nil
	}
	return nil, nil
}

// checkKey is called for each item in turn, and refuses a second one that would get
// the idempotency key of -H: a server would take it for a repeat of the first.
func (f *fetcher) checkKey(it *item, unique bool) error {
	h := f.headers
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		isOwn := func(own request.Header) bool { return strings.EqualFold(own.Name, name) }
		if len(h.all[name]) == 0 || slices.ContainsFunc(details(it.Value).Headers, isOwn) {
			continue
		}
		content := f.content(it)
		if h.keyed != "" && (!unique || content != h.keyed) {
			return fmt.Errorf(`line %d and the rest were not sent: -H would give every item the same %s, and a server would act on only one; give each its own, as in {"url": "...", "headers": {%[2]q: "k1"}}`, it.Line, name)
		}
		h.keyed = content
		break
	}
	return nil
}

// of returns the headers of a request that has passed checkOrigin. They must not be changed.
func (h *headers) of(r Job) http.Header {
	common := h.all
	if h.named != nil && !slices.Contains(h.named, "*") && !slices.Contains(h.named, request.Origin(r.URL)) {
		common = h.public
	}
	d := details(r)
	if d.Headers == nil && !d.IsJSON {
		return common
	}
	all := http.Header{}
	for _, header := range d.Headers {
		all.Add(header.Name, header.Value)
	}
	for name, values := range common {
		if all[name] == nil {
			all[name] = values
		}
	}
	if d.IsJSON && all["Content-Type"] == nil {
		all.Set("Content-Type", "application/json")
	}
	return all
}
