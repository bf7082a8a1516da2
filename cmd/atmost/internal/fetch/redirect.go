package fetch

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/httplimit"
)

const (
	maxRedirects = 10

	maxRenewals = 2
	staleAfter  = time.Second
)

var (
	errRedirects = atmost.Final(fmt.Errorf("more than %d redirects", maxRedirects))
	errLocation  = atmost.Final(errors.New("redirected to a URL that is malformed, or not http or https"))
)

// A hop is where redirects have led an item, and what they have changed of its
// request. It waits for a slot of its own host, so it is small. It does not change.
type hop struct {
	url     string    // "" while it and the cookies are stowed
	at      time.Time // when it was given
	cookies cookies
	count   uint8
	foreign bool // some hop has left the item's origin
	get     bool // the request has become a GET
	effect  bool // and had been one that must not be repeated
}

func (h *hop) asGet() bool       { return h != nil && h.get }
func (h *hop) afterEffect() bool { return h != nil && h.effect }

// redirect points the item's own request at h. An http.Client would forward every
// header that it does not know for a credential, and all of them to another port
// or scheme. Here another origin gets only those that are known to be harmless.
func (h *hop) redirect(req *http.Request) (err error) {
	if req.URL, err = url.Parse(h.url); err != nil {
		return err
	}
	req.Header = req.Header.Clone()
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool {
		return h.foreign && (isCredential(name) || name == "Host") || h.get && strings.HasPrefix(name, "Content-")
	})
	req.Host = req.Header.Get("Host")
	authorize(req)
	h.cookies.addTo(req)
	return nil
}

func isRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return resp.Header.Get("Location") != ""
	}
	return false
}

// follow moves the item on to the request that resp asks for, by the rules that
// browsers keep.
func (x *exchange) follow(resp *http.Response) pipeline.Outcome {
	drain(resp, x.stall)
	job, req := &x.a.Value, x.req
	var next hop
	if job.hop != nil {
		next = *job.hop
	}
	if next.count++; next.count > maxRedirects {
		return pipeline.Outcome{Err: errRedirects}
	}
	var err error
	if next.url, err = request.Resolve(req.URL, resp.Header.Get("Location")); err != nil {
		return pipeline.Outcome{Err: errLocation}
	}
	next.cookies = next.cookies.with(req, resp)
	next.at = time.Now()
	next.foreign = next.foreign || request.Origin(next.url) != request.Origin(job.URL)
	seeOther := resp.StatusCode == http.StatusSeeOther && req.Method != http.MethodHead
	if seeOther || resp.StatusCode < http.StatusSeeOther && req.Method == http.MethodPost {
		next.get, next.effect = true, next.effect || !httplimit.Idempotent(req)
	}
	job.hop = &next
	if err := stow(x.a); err != nil {
		return pipeline.Outcome{Err: atmost.Final(err), Fatal: true}
	}
	return pipeline.Outcome{Next: strings.Clone(request.Key(next.url))} // or it would keep the URL in memory
}

// renew takes the item back to its own URL if resp may mean that a signed one
// has expired while it waited for its host, or that a download has used up its
// link. It returns that URL's key, or "".
func (x *exchange) renew(resp *http.Response) string {
	job := &x.a.Value
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone:
		h := job.hop
		expired := h != nil && resp.StatusCode != http.StatusNotFound && x.req.URL.RawQuery != "" && time.Since(h.at) > staleAfter
		if (expired || h != nil && x.part != nil) && job.renewals < maxRenewals && x.isSafeItem(*job) {
			job.hop, job.renewals = nil, job.renewals+1
			return request.Key(job.URL)
		}
	}
	return ""
}
