// Queue feeds 10 items of random length to a long-lived queue that runs 3 at once.
package main

import (
	"context"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/atmost/atmost"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	say := log.New(out, "", 0).Printf
	var l *atmost.Limiter
	l = atmost.New(3, atmost.Observe(func(e atmost.Event) {
		switch e.Kind {
		case atmost.TaskHeld:
			say("item %2d held by the %v", e.ID, e.Held)
		case atmost.TaskStarted:
			say("item %2d started, %d running", e.ID, l.Stats().Running)
		case atmost.TaskFinished:
			say("item %2d done after %v", e.ID, e.Ran.Round(time.Millisecond))
		}
	}))
	for range 10 {
		length := 200*time.Millisecond + rand.N(400*time.Millisecond)
		if err := l.Go(ctx, func(context.Context) { time.Sleep(length) }); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return l.Wait(ctx)
}
