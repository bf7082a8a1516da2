package main

import "testing"

func TestEveryPageOnceAndTwoPerHost(t *testing.T) {
	site := newSite(3, 20)
	err := crawl(t.Context(), site.link(0))
	site.close()
	if err != nil || site.requests != 60 || site.peak > 2 {
		t.Errorf("error %v, %d requests, %d at once; want none, 60, at most 2", err, site.requests, site.peak)
	}
}
