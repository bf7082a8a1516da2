package main

import (
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestOnlyTheFloodIsRefused(t *testing.T) {
	server := httptest.NewServer(api(2 * time.Millisecond))
	defer server.Close()
	var out strings.Builder
	compare(&out, server.Client(), server.URL)
	want := regexp.MustCompile(`^all at once +\d+ succeeded +[1-9]\d* refused .*
batches of 8 +500 succeeded +0 refused .*
atmost +500 succeeded +0 refused .*
$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got:\n%s", &out)
	}
}
