// Events serves an endless stream of file changes in bounded memory. A file is
// indexed once its changes have paused, and when indexing cannot keep up the
// oldest work is dropped. It stops after two seconds.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Second)
	defer stop()
	if err := serve(context.Background(), os.Stdout, changes(ctx)); err != nil {
		log.Print(err)
	}
}

// changes yields a file name each millisecond, in bursts of 5, until ctx ends.
func changes(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; ctx.Err() == nil && yield(fmt.Sprintf("file%d.txt", i/5)); i++ {
			time.Sleep(time.Millisecond)
		}
	}
}

func serve(ctx context.Context, out io.Writer, changed iter.Seq[string]) error {
	l := atmost.New(2, atmost.MaxWaiting(20, atmost.DropOldest))
	var seen, indexed, replaced, dropped atomic.Int64
	index := func(context.Context) {
		time.Sleep(15 * time.Millisecond)
		indexed.Add(1)
	}
	skip := atmost.OnDrop(func(err error) {
		if errors.Is(err, atmost.ErrReplaced) {
			replaced.Add(1)
		} else {
			dropped.Add(1)
		}
	})
	for file := range changed {
		seen.Add(1)
		if err := l.Go(ctx, index, atmost.Debounce(file, 20*time.Millisecond), skip); err != nil {
			return err
		}
	}
	if err := l.Shutdown(ctx); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "%d changes: %d indexed, %d replaced by a later change, %d dropped\n",
		seen.Load(), indexed.Load(), replaced.Load(), dropped.Load())
	return err
}
