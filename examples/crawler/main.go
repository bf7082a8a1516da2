// Crawler visits every page of a loopback site that spans three hosts: each
// page once, 2 at once per host and 5 in all.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"github.com/atmost/atmost"
)

func main() {
	site := newSite(3, 40)
	defer site.close()
	start := time.Now()
	if err := crawl(context.Background(), site.link(0)); err != nil {
		log.Print(err)
	}
	fmt.Printf("fetched %d pages in %.2f s, at most %d at once from one host\n", site.requests, time.Since(start).Seconds(), site.peak)
}

type crawler struct {
	l *atmost.Limiter

	mu      sync.Mutex
	fetched map[string]bool
	err     error
}

func crawl(ctx context.Context, root string) error {
	c := &crawler{l: atmost.New(5, atmost.PerKey(2)), fetched: map[string]bool{}}
	c.visit(ctx, root)
	// Shutdown still accepts what the tasks themselves submit.
	if err := c.l.Shutdown(ctx); err != nil {
		return err
	}
	return c.err
}

func (c *crawler) visit(ctx context.Context, link string) {
	u, err := url.Parse(link)
	if err != nil {
		c.fail(err)
		return
	}
	// Unique keeps a page from being queued twice. It forgets a page that is
	// done, so the task also checks whether this one has been fetched before.
	c.fail(c.l.Go(ctx, func(ctx context.Context) {
		if !c.firstTime(link) {
			return
		}
		links, err := fetchLinks(ctx, link)
		c.fail(err)
		for _, link := range links {
			c.visit(ctx, link)
		}
	}, atmost.Key(u.Host), atmost.Unique(link), atmost.Timeout(10*time.Second), atmost.OnDrop(c.fail)))
}

func (c *crawler) firstTime(link string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := !c.fetched[link]
	c.fetched[link] = true
	return first
}

func (c *crawler) fail(err error) {
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.err = errors.Join(c.err, err)
	}
}

var href = regexp.MustCompile(`href="([^"]+)"`)

func fetchLinks(ctx context.Context, link string) (links []string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	for _, match := range href.FindAllSubmatch(page, -1) {
		links = append(links, string(match[1]))
	}
	return links, err
}
