package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

// APISettings are the choices for calling an API.
type APISettings struct {
	URL           string // the template of each item's; "" if the list has them
	BaseURL       string
	Idempotent    bool // every request may be applied twice
	ParseJSON     bool
	RecordHeaders []string
	Budget        int // the tokens of the smallest one; 0 for none
}

// newList returns the list in src. If the user has named the origin of its
// requests, that is where h's credentials go, whatever the list says.
func newList(s Settings, src *input.Source, h *headers) (list *request.List, err error) {
	list = &request.List{Source: src, Column: s.Column}
	if s.API.BaseURL != "" {
		if list.Base, err = request.ParseBase(s.API.BaseURL); err != nil {
			return nil, fmt.Errorf("--base-url: %w", err)
		}
		h.first = list.Base.Origin()
	}
	if s.API.URL == "" {
		return list, nil
	}
	if list.Template, err = request.ParseTemplate(s.API.URL, list.Base); err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	list.SendRows = slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, s.Method)
	switch h.first = list.Template.Origin(); {
	case s.Column != "":
		return nil, errors.New("--column names a column of URLs, which --url takes the place of")
	case list.Template.IsConstant() && !list.SendRows:
		return nil, errors.New("--url: every item would be the same request; put in {column} or {}, or send each row with -X POST")
	case h.first == "" && h.credential != "" && h.named == nil:
		return nil, fmt.Errorf("--url lets the list choose the host; say where header %s may go with --auth-origin", h.credential)
	}
	return list, nil
}

// inspect takes what the user wants of a final response, beside its body.
func (x *exchange) inspect(resp *http.Response) {
	s := &x.settings.API
	if s.RecordHeaders != nil {
		x.a.Fields = addHeaders(x.a.Fields, s.RecordHeaders, resp.Header)
	}
	if s.Budget > 0 {
		resp.Body = &meteredBody{ReadCloser: resp.Body, task: x.task}
	}
}

// addHeaders adds those of names that h has, each as the user spelled it.
func addHeaders(f record.Fields, names []string, h http.Header) record.Fields {
	var members record.Fields
	for i, name := range names {
		if values := h.Values(name); values != nil && !slices.Contains(names[:i], name) {
			members = members.String(name, strings.Join(values, ", "))
		}
	}
	return f.Object("headers", members)
}

// addBody adds a body that is small.
func (x *exchange) addBody(body []byte) {
	parsed := false
	if x.settings.API.ParseJSON {
		x.a.Fields, parsed = x.a.Fields.JSON("json", body)
	}
	if !parsed {
		x.a.Fields = x.a.Fields.Bytes("body", body)
	}
}
