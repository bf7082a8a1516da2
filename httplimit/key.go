package httplimit

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// HostKey returns the key that a [Transport] gives a request for u by default:
// its host and port, the same for each way of writing them. The paths for which
// GitHub keeps a quota apart have keys of their own, such as "api.github.com/search",
// and so have the searches of GitHub Enterprise.
func HostKey(u *url.URL) string { return hostOf(u) + sideQuota(u, nil) }

func hostOf(u *url.URL) string {
	standardPort := ":80"
	if u.Scheme == "https" {
		standardPort = ":443"
	}
	return strings.ToLower(strings.TrimSuffix(u.Host, standardPort))
}

// sideQuota returns the path of the side quota that u counts against, or "".
// seen may be nil.
func sideQuota(u *url.URL, seen *hosts) string {
	path := strings.TrimPrefix(strings.TrimPrefix(u.Path, "/api/v3"), "/api") // GitHub Enterprise's
	for _, side := range sideQuotas {
		if rest, ok := strings.CutPrefix(path, side.path); !ok || rest != "" && rest[0] != '/' {
			continue
		}
		kind, enterprise := strings.CutPrefix(u.Path, "/api/v3/search/")
		if host := hostOf(u); host == "api.github.com" || enterprise && slices.Contains(searches, kind) || seen != nil && seen.get(host) == split {
			return side.path
		}
	}
	return ""
}

// searches are what GitHub can search for. Other services have paths under /api/v3 too.
var searches = []string{"code", "commits", "issues", "labels", "repositories", "topics", "users"}

const resourceHeader = "X-Ratelimit-Resource"

// isSideQuota reports whether the quota in h is not that of the host's other requests.
func isSideQuota(h http.Header) bool {
	resource := get(h, resourceHeader)
	for _, side := range sideQuotas {
		if resource == side.resource {
			return true
		}
	}
	return false
}

// A standing is the most that a host's responses have shown.
type standing uint8

const (
	unheard standing = iota
	answering
	split // it has side quotas, too
)

func shownBy(resp *http.Response) standing {
	if get(resp.Header, resourceHeader) != "" {
		return split
	}
	return answering
}

// hosts remembers the standing of at least the last maxHosts hosts that were used.
// It is read for each request, and seldom written.
type hosts struct {
	fresh, aged atomic.Pointer[sync.Map]

	mu    sync.Mutex // for writers
	added int        // to fresh
}

const maxHosts = 1024

func (h *hosts) get(host string) standing {
	s := standingIn(h.fresh.Load(), host)
	if s == unheard {
		if s = standingIn(h.aged.Load(), host); s != unheard {
			h.set(host, s)
		}
	}
	return s
}

func standingIn(m *sync.Map, host string) (s standing) {
	if m != nil {
		v, _ := m.Load(host)
		s, _ = v.(standing)
	}
	return s
}

func (h *hosts) set(host string, s standing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if standingIn(h.fresh.Load(), host) >= s {
		return
	}
	if h.added%maxHosts == 0 {
		h.aged.Store(h.fresh.Load())
		h.fresh.Store(new(sync.Map))
	}
	h.added++
	h.fresh.Load().Store(strings.Clone(host), s) // or it would keep a URL in memory
}
