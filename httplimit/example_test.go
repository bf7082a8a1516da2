package httplimit_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/httplimit"
)

// A server that takes 4 requests at once, and a client that is not told so.
func Example() {
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * time.Millisecond)
		fmt.Fprint(w, "hello")
	})
	server := httptest.NewServer(httplimit.Handler{Limiter: atmost.New(4), Next: api, MaxWait: -1})
	defer server.Close()

	client := &http.Client{Transport: &httplimit.Transport{}}

	var succeeded atomic.Int64
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			resp, err := client.Get(server.URL)
			if err != nil {
				return
			}
			defer resp.Body.Close()
			if body, _ := io.ReadAll(resp.Body); string(body) == "hello" {
				succeeded.Add(1)
			}
		})
	}
	wg.Wait()
	fmt.Println(succeeded.Load(), "of 20")
	// Output: 20 of 20
}
