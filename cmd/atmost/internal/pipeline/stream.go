package pipeline

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/atmost/atmost"
)

// drainPatience is how long a drain waits for the next step of an item to start.
const drainPatience = 5 * time.Second

// stream makes every step a task: the first steps in one Stream, and the later
// ones in another. A step that waited for the next inside its task would keep a
// slot, and have the next one's delays and errors held against its own key.
func (p *pipeline[T]) stream() {
	later := make(chan *entry[T])
	var underWay, loop sync.WaitGroup // underWay counts the items that went to later
	loop.Go(func() {
		for e, result := range atmost.StreamChan(p.ctx, p.limiter, later, p.attempt, p.streamOptions()...) {
			if e != nil && !p.settle(e, result.Err, later) {
				underWay.Done()
			}
		}
	})
	for e, result := range atmost.Stream(p.ctx, p.limiter, p.feed, p.attempt, p.streamOptions()...) {
		if e == nil || e.finished { // nil stands for the rest of a list that was cut short
			continue
		}
		if underWay.Add(1); !p.settle(e, result.Err, later) {
			underWay.Done()
		}
	}
	underWay.Wait()
	close(later)
	loop.Wait()

	// This ends the probes, and gives shared slots back before the process ends.
	p.stop.cancel(nil)
	flush, cancel := context.WithTimeout(context.Background(), time.Second/2)
	defer cancel()
	_ = p.limiter.Wait(flush)
}

func (p *pipeline[T]) streamOptions() []atmost.StreamOption {
	var own []atmost.TaskOption // only the stream's reader uses it
	return []atmost.StreamOption{
		atmost.Unordered(), atmost.LookAhead(math.MaxInt), // feed holds itself back
		atmost.Retry(p.settings.Retries), atmost.Timeout(p.settings.Timeout),
		atmost.PerItem(func(e *entry[T]) []atmost.TaskOption {
			own = append(own[:0], atmost.Key(e.Key))
			if p.work.Options != nil {
				own = p.work.Options(own, &e.Item)
			}
			if e.steps > 0 { // what has been begun is finished first
				own = append(own, atmost.Priority(int(e.steps)))
			}
			if e.awaited && p.stop.stopping() {
				own = append(own, atmost.MaxWait(drainPatience))
			}
			return own
		}),
	}
}

// settle deals with e, whose task has ended with err. It reports whether e went
// to later for its next step. If not, e is finished.
func (p *pipeline[T]) settle(e *entry[T], err error, later chan<- *entry[T]) bool {
	if e.finished {
		return false
	}
	if err == nil || e.awaited && errors.Is(err, atmost.ErrCleared) {
		select {
		case later <- e:
			return true
		case <-p.ctx.Done():
			err = context.Cause(p.ctx)
		}
	}
	p.stopAwaiting(e)
	p.giveUp(e, err)
	return false
}

// probe implements [Attempt.Probe].
func (p *pipeline[T]) probe(key string, fn func(context.Context) error) <-chan struct{} {
	return atmost.Submit(p.ctx, p.limiter, func(ctx context.Context) (struct{}, error) {
		if p.stop.stopping() {
			return struct{}{}, errSkipped
		}
		return struct{}{}, atmost.Final(fn(ctx))
	}, atmost.Key(key), atmost.Priority(math.MaxInt16), atmost.Timeout(p.settings.Timeout)).Done()
}
