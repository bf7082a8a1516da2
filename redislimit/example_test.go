package redislimit_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/redislimit"
)

// However many copies of this program run, they send 8 reports at once and 100 a second.
func Example() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	l := atmost.New(8, atmost.Rate(100, time.Second), atmost.Shared(redislimit.New(client, "reports")))

	g := l.Group(ctx)
	for i := range 1000 {
		g.Go(func(context.Context) error {
			_, err := fmt.Println("sending report", i)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		log.Print(err)
	}
	if err := l.Wait(ctx); err != nil { // gives the last slots back
		log.Print(err)
	}
}
