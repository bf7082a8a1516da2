package atmost_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
)

// waits are the ways to run fn n times on l, and wait for it on the calling goroutine.
var waits = map[string]func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) error{
	"Each": func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		var each []atmost.MapOption
		for _, o := range opts {
			each = append(each, o)
		}
		return atmost.Each(ctx, l, upTo(n), func(ctx context.Context, _ int) error { return fn(ctx) }, each...)
	},
	"Stream": func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) (err error) {
		var each []atmost.StreamOption
		for _, o := range opts {
			each = append(each, o)
		}
		for _, r := range atmost.Stream(ctx, l, slices.Values(upTo(n)), valued(fn), each...) {
			err = errors.Join(err, r.Err)
		}
		return err
	},
	"Group": func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		g := l.Group(ctx)
		for range n {
			g.Go(fn, opts...)
		}
		return g.Wait()
	},
	"All": func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		_, err := atmost.All(ctx, submitN(ctx, l, n, fn, opts))
		return err
	},
	"Future": func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) (err error) {
		for _, f := range submitN(ctx, l, n, fn, opts) {
			_, failure := f.Wait(ctx)
			err = errors.Join(err, failure)
		}
		return err
	},
	"Do": func(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts ...atmost.TaskOption) (err error) {
		for range n {
			err = errors.Join(err, l.Do(ctx, fn, opts...))
		}
		return err
	},
}

func submitN(ctx context.Context, l *atmost.Limiter, n int, fn func(context.Context) error, opts []atmost.TaskOption) (fs []*atmost.Future[int]) {
	for range n {
		fs = append(fs, atmost.Submit(ctx, l, func(ctx context.Context) (int, error) { return 0, fn(ctx) }, opts...))
	}
	return fs
}

var waitNames = []string{"Each", "Stream", "Group", "All", "Future", "Do"}

func TestPromise10NestedWaitsNeedNoYield(t *testing.T) {
	for name, wait := range waits {
		for _, limit := range []int{1, 4} {
			for _, how := range []string{"plain", "one key", "no context", "one key, no context"} {
				bubble(t, fmt.Sprint(name, " at limit ", limit, ", ", how), func(t *testing.T) {
					l := atmost.New(limit, atmost.MaxWaiting(2, atmost.Block), atmost.PerKey(limit))
					var opts []atmost.TaskOption
					if strings.HasPrefix(how, "one key") {
						opts = append(opts, atmost.Key("a"))
					}
					var g gauge
					var tree func(depth int) func(context.Context) error
					tree = func(depth int) func(context.Context) error {
						return func(ctx context.Context) error {
							if depth == 0 {
								g.busy(time.Second)
								return nil
							}
							if depth == 2 {
								// The parents all take their slots first. A future that nobody waits
								// for yet is no subtask, and would rightly take that of a late one.
								time.Sleep(time.Second)
							}
							if strings.HasSuffix(how, "no context") {
								ctx = bg
							}
							defer g.busy(0)
							return wait(ctx, l, 4, tree(depth-1), opts...)
						}
					}
					begin := time.Now()
					must(t, waits["Each"](bg, l, 4, tree(2), opts...))
					equal(t, "peak", g.peak.Load(), int64(limit))
					equal(t, "took", time.Since(begin), (4+64)*time.Second/time.Duration(limit))
				})
			}
		}
	}
}

func TestALentSlotServesOnlySubtasks(t *testing.T) {
	for name, wait := range waits {
		for _, key := range []string{"", "a"} {
			bubble(t, name+", key "+key, func(t *testing.T) {
				l, order := atmost.New(1+len(key), atmost.PerKey(1)), new(diary[string])
				note := func(what string) func(context.Context) error {
					return func(ctx context.Context) error { order.task(what)(ctx); return nil }
				}
				parent := async(func() error {
					return l.Do(bg, func(ctx context.Context) error {
						defer order.add("parent")
						return wait(ctx, l, 1, note("child"), atmost.Key(key), atmost.Delay(time.Minute))
					}, atmost.Key(key))
				})
				if key != "" { // nor the subtasks of another
					must(t, l.Do(bg, func(ctx context.Context) error { return wait(ctx, l, 1, note("other"), atmost.Key(key)) }))
				} else {
					must(t, l.Do(bg, note("other"), atmost.Priority(9)))
				}
				must(t, <-parent)
				same(t, "order", order.all(), "child", "parent", "other")
			})
		}
	}
}

func TestAGoroutineThatOnlyCarriesATasksContextFreesNothing(t *testing.T) {
	for name, wait := range waits {
		bubble(t, name, func(t *testing.T) {
			l := atmost.New(1)
			var g gauge
			work := func(context.Context) error { g.busy(time.Second); return nil }
			var carrier <-chan error
			must(t, l.Do(bg, func(ctx context.Context) error {
				carrier = async(func() error { return wait(ctx, l, 2, work) })
				return work(ctx)
			}))
			must(t, <-carrier)
			equal(t, "peak", g.peak.Load(), 1)
		})
	}
}

func TestNestedWaits(t *testing.T) {
	bubble(t, "parents do not pile up while subtasks are held", func(t *testing.T) {
		l := atmost.New(4)
		var parents gauge
		nest := func(fn func(context.Context) error) func(context.Context) error {
			return func(ctx context.Context) error {
				parents.add(1)
				defer parents.add(-1)
				return waits["Each"](ctx, l, 30, fn)
			}
		}
		must(t, nest(nest(func(ctx context.Context) error {
			parents.add(1)
			defer parents.add(-1)
			return l.Do(ctx, succeed, atmost.Delay(time.Second))
		}))(bg))
		inRange(t, "parents in progress", int(parents.peak.Load()), 1, 16)
	})
	bubble(t, "heavy subtasks use the slots of several parents", func(t *testing.T) {
		l := atmost.New(4)
		must(t, waits["Each"](bg, l, 8, func(ctx context.Context) error {
			time.Sleep(time.Second)
			return l.Do(ctx, succeed, atmost.Weight(4))
		}))
	})
	bubble(t, "a task waits for one that was queued from outside", func(t *testing.T) {
		l, order := atmost.New(1), new(diary[int])
		l.Pause()
		var fs []*atmost.Future[int]
		for i := range 5 {
			fs = append(fs, atmost.Submit(bg, l, func(ctx context.Context) (int, error) {
				defer order.add(i)
				if i == 0 {
					return fs[3].Wait(ctx)
				}
				return i, nil
			}))
		}
		l.Resume()
		must(t, l.Wait(bg))
		same(t, "order", order.all(), 3, 0, 1, 2, 4)
	})
	bubble(t, "a task waits for one that is retried", func(t *testing.T) {
		l, tries := atmost.New(1), 0
		f := atmost.Submit(bg, l, func(context.Context) (int, error) {
			if tries++; tries < 3 {
				return 0, errBoom
			}
			return tries, nil
		}, atmost.Retry(2))
		must(t, l.Do(bg, func(ctx context.Context) error { _, err := f.Wait(ctx); return err }))
	})
	bubble(t, "many subtasks join one task that has subtasks", func(t *testing.T) {
		l := atmost.New(2)
		load := func(ctx context.Context) error { time.Sleep(time.Second); return waits["Each"](ctx, l, 3, succeed) }
		first := async(func() error { return l.Do(bg, load, atmost.Unique("config")) })
		must(t, l.Do(bg, func(ctx context.Context) error {
			return waits["Each"](ctx, l, 9, func(ctx context.Context) error { return l.Do(ctx, load, atmost.Unique("config")) })
		}))
		must(t, <-first)
	})
	bubble(t, "Acquire borrows the slot until it is released", func(t *testing.T) {
		l := atmost.New(1)
		var g gauge
		must(t, l.Go(bg, func(ctx context.Context) {
			for range 3 {
				slot := hold(t, l)
				g.busy(time.Second)
				slot.Release()
				g.busy(time.Second)
			}
		}))
		must(t, l.Do(bg, func(context.Context) error { g.busy(time.Minute); return nil }))
		equal(t, "peak", g.peak.Load(), 1)
	})
	bubble(t, "after many waits outside tasks, one without a context is still found", func(t *testing.T) {
		l := atmost.New(1)
		for range 200 {
			must(t, l.Do(bg, succeed, atmost.Delay(1)))
		}
		for _, wait := range waits {
			must(t, l.Do(bg, func(context.Context) error { return wait(bg, l, 2, succeed) }))
			for range 100 {
				must(t, l.Do(bg, succeed, atmost.Delay(1)))
			}
		}
	})
	bubble(t, "a chain far deeper than the limit", func(t *testing.T) {
		l := atmost.New(1, atmost.PerKey(1))
		var down func(depth int) func(context.Context) error
		down = func(depth int) func(context.Context) error {
			return func(ctx context.Context) error {
				if depth == 0 {
					return nil
				}
				return waits[waitNames[depth%len(waitNames)]](ctx, l, 1, down(depth-1), atmost.Key("a"))
			}
		}
		must(t, down(200)(bg))
	})
	for name, wait := range waits {
		bubble(t, "through another limiter and back: "+name, func(t *testing.T) {
			a, b := atmost.New(1), atmost.New(1)
			must(t, waits["Each"](bg, a, 2, func(ctx context.Context) error {
				return wait(ctx, b, 2, func(ctx context.Context) error { return a.Do(ctx, succeed) })
			}))
		})
	}
	bubble(t, "Yield serves a wait for an outer limiter", func(t *testing.T) {
		outer, inner := atmost.New(1), atmost.New(1)
		must(t, outer.Do(bg, func(ctx context.Context) error {
			return inner.Do(ctx, func(ctx context.Context) error {
				return atmost.Yield(ctx, func(ctx context.Context) error {
					done := make(chan error)
					must(t, outer.Go(ctx, func(context.Context) { close(done) }))
					return <-done
				})
			})
		}))
	})
}

func TestEndlessSubtasksStarveNobody(t *testing.T) {
	for _, parents := range []int{1, 4, 9} {
		bubble(t, fmt.Sprint(parents, " parents"), func(t *testing.T) {
			ctx, cancel := context.WithCancel(bg)
			l := atmost.New(4)
			for range parents {
				must(t, l.Go(ctx, func(ctx context.Context) {
					_ = atmost.Yield(ctx, func(ctx context.Context) error {
						for range atmost.Stream(ctx, l, endless(new(atomic.Int64)), slowly) {
						}
						return nil
					})
				}))
			}
			time.Sleep(time.Hour / 10)
			begin := time.Now()
			must(t, l.Do(bg, succeed))
			inRange(t, "wait", time.Since(begin), 0, time.Duration(5*parents)*time.Second)
			cancel()
			must(t, l.Wait(bg))
		})
	}
}

func TestAWaitThatCannotEndSaysSo(t *testing.T) {
	for name, deadlock := range map[string]func(*atmost.Limiter) error{
		"for the limiter": func(l *atmost.Limiter) error { return l.Do(bg, func(context.Context) error { return l.Wait(bg) }) },
		"for its own group": func(l *atmost.Limiter) error {
			g := l.Group(bg)
			g.Go(func(context.Context) error { return g.Wait() })
			return g.Wait()
		},
		"for its own name": func(l *atmost.Limiter) error {
			return l.Do(bg, func(ctx context.Context) error {
				return waits["Each"](ctx, l, 1, func(ctx context.Context) error { return l.Do(ctx, succeed, atmost.Unique("x")) })
			}, atmost.Unique("x"))
		},
		"for each other's future": func(l *atmost.Limiter) error {
			l.Pause()
			var fs [2]*atmost.Future[int]
			for i := range fs {
				fs[i] = atmost.Submit(bg, l, func(ctx context.Context) (int, error) { return fs[1-i].Wait(ctx) })
			}
			l.Resume()
			return errors.Join(errOf(fs[0]), errOf(fs[1]))
		},
		"for each other's key": func(l *atmost.Limiter) error {
			fs := make([]*atmost.Future[int], 2)
			for i := range fs {
				fs[i] = atmost.Submit(bg, l, func(ctx context.Context) (int, error) {
					time.Sleep(time.Millisecond)
					return 0, waits["Each"](ctx, l, 1, succeed, atmost.Key(strconv.Itoa(1-i)))
				}, atmost.Key(strconv.Itoa(i)))
			}
			results := atmost.AllSettled(bg, fs)
			if results[0].Err != nil && results[1].Err != nil {
				return errors.New("both failed")
			}
			return errors.Join(results[0].Err, results[1].Err)
		},
	} {
		for _, bystanders := range []int{0, 1} {
			bubble(t, fmt.Sprint(name, " beside ", bystanders), func(t *testing.T) {
				l, begin := atmost.New(3, atmost.PerKey(1)), time.Now()
				for range bystanders {
					must(t, l.Go(bg, sleep(time.Hour)))
				}
				is(t, deadlock(l), atmost.ErrDeadlock)
				inRange(t, "time", time.Since(begin), 0, 20*time.Millisecond)
				must(t, l.Wait(bg))
			})
		}
	}
}

// TestRandomTreesComplete nests every kind of wait, with keys and weights. Keys are
// taken in one order, so no wait is a deadlock.
func TestRandomTreesComplete(t *testing.T) {
	for seed := range uint64(*seeds) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			limit, perKey := 2+rng.IntN(4), 1+rng.IntN(2)
			opts := []atmost.Option{atmost.PerKey(perKey), atmost.MaxWaiting(rng.IntN(9), atmost.Block), {}}
			if seed%3 == 0 {
				opts[2] = []atmost.Option{atmost.Adaptive(atmost.StartAt(1)), atmost.Rate(3, time.Second)}[seed%2]
			}
			l := atmost.New(limit, opts...)
			var slots gauge
			var keys [4]gauge
			var ran, planned atomic.Int64
			var fanOut func(ctx context.Context, seed uint64, depth, least int) error
			fanOut = func(ctx context.Context, seed uint64, depth, least int) error {
				rng := rand.New(rand.NewPCG(seed, 1))
				n, key, weight := 1+rng.IntN(4), 0, 1
				var opts []atmost.TaskOption
				if rng.IntN(2) == 0 {
					key = least + rng.IntN(len(keys)-least)
					weight, least = 1+rng.IntN(perKey), key
					opts = append(opts, atmost.Key(strconv.Itoa(key)), atmost.Weight(weight), atmost.Priority(rng.IntN(2)), atmost.Delay(time.Duration(rng.IntN(2))))
				}
				if rng.IntN(5) == 0 {
					ctx = bg
				}
				planned.Add(int64(n))
				work := func(d time.Duration) {
					slots.add(weight)
					keys[key].add(weight)
					time.Sleep(d)
					keys[key].add(-weight)
					slots.add(-weight)
				}
				return waits[waitNames[rng.IntN(len(waitNames))]](ctx, l, n, func(ctx context.Context) error {
					i := uint64(ran.Add(1))
					defer work(time.Duration(i%2) * time.Second)
					if work(time.Duration(i%3) * time.Second); depth == 3 {
						return nil
					}
					return fanOut(ctx, seed*31+i, depth+1, least)
				}, opts...)
			}
			var wg sync.WaitGroup
			for i := range uint64(3) {
				wg.Go(func() { is(t, fanOut(bg, seed<<8+i, 0, 1), nil) })
			}
			wg.Wait()
			equal(t, "ran", ran.Load(), planned.Load())
			inRange(t, "peak", int(slots.peak.Load()), 1, limit)
			for key := 1; key < len(keys); key++ {
				inRange(t, "peak of a key", int(keys[key].peak.Load()), 0, perKey)
			}
			synctest.Wait()
			s := l.Stats()
			equal(t, "stats when idle", s, atmost.Stats{Limit: limit, Totals: s.Totals})
		})
	}
}

func TestAGroupKnowsItsOwnTasks(t *testing.T) {
	bubble(t, "they pass a queue that a producer keeps full", func(t *testing.T) {
		l := atmost.New(2, atmost.MaxWaiting(3, atmost.Block))
		g := l.Group(bg)
		for range 50 {
			g.Go(func(context.Context) error { time.Sleep(time.Second); g.Go(succeed); return nil })
		}
		must(t, g.Wait())
		equal(t, "succeeded", l.Stats().Succeeded, 100)
	})
	bubble(t, "others do not, even during Wait", func(t *testing.T) {
		l := atmost.New(1, atmost.MaxWaiting(3, atmost.Block))
		g := l.Group(bg)
		g.Go(func(context.Context) error { time.Sleep(time.Second); return nil })
		waited := async(g.Wait)
		async(func() error {
			for range 9 {
				g.Go(succeed)
			}
			return nil
		})
		counts(t, l, 1, 3)
		must(t, l.Shutdown(bg))
		is(t, <-waited, atmost.ErrClosed)
	})
}

func TestADeadlockIsFoundAfterManyOrdinaryWaits(t *testing.T) {
	for _, warm := range []int{0, 70} {
		for _, how := range []string{"group", "unique"} {
			bubble(t, fmt.Sprint(how, warm), func(t *testing.T) {
				l := atmost.New(4)
				for range warm {
					_ = errOf(atmost.Submit(bg, l, func(context.Context) (int, error) { time.Sleep(time.Second); return 0, nil }))
				}
				ctx := hour(t)
				if how == "unique" {
					is(t, l.Do(ctx, func(context.Context) error { return l.Do(ctx, succeed, atmost.Unique("x")) }, atmost.Unique("x")), atmost.ErrDeadlock)
					return
				}
				g := l.Group(ctx)
				done := make(chan error, 1)
				g.Go(func(context.Context) error { done <- g.Wait(); return nil })
				select {
				case err := <-done:
					is(t, err, atmost.ErrDeadlock)
				case <-ctx.Done():
					t.Error("hung for an hour")
				}
				_ = l.Wait(bg)
			})
		}
	}
}

func TestATaskLendsWhileAnotherLimitersQueueIsFull(t *testing.T) {
	for _, n := range []int{3, 20} {
		bubble(t, fmt.Sprint(n), func(t *testing.T) {
			a, b := atmost.New(1), atmost.New(2, atmost.MaxWaiting(4, atmost.Block))
			must(t, a.Do(hour(t), func(ctx context.Context) error {
				g := b.Group(ctx)
				for range n {
					g.Go(func(ctx context.Context) error { return a.Do(ctx, succeed) })
				}
				return g.Wait()
			}))
		})
	}
}

func TestATaskLendsWhileItWaitsForAnotherLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := atmost.New(1), atmost.New(2)
		err := a.Do(hour(t), func(ctx context.Context) error {
			f := atmost.Submit(ctx, b, func(ctx context.Context) (int, error) { return 0, a.Do(ctx, succeed) })
			_ = b.Wait(ctx)
			return errOf(f)
		})
		must(t, err)
	})
}

func TestAllFailsFastInATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := atmost.New(4), time.Now()
		_ = l.Do(hour(t), func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			var fs []*atmost.Future[int]
			for i := range 8 {
				fs = append(fs, atmost.Submit(ctx, l, func(ctx context.Context) (int, error) {
					if i == 0 {
						time.Sleep(time.Second)
						return 0, errBoom
					}
					<-ctx.Done()
					return 0, ctx.Err()
				}))
			}
			_, err := atmost.All(ctx, fs)
			return err
		})
		equal(t, "took", time.Since(began), time.Second)
		_ = l.Wait(bg)
	})
}

func TestAGoroutineThatATaskStartsMayShutDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, done := atmost.New(2), make(chan error, 1)
		_ = l.Do(bg, func(ctx context.Context) error {
			go func() { done <- l.Shutdown(context.WithoutCancel(ctx)) }()
			time.Sleep(time.Second)
			return nil
		})
		must(t, <-done)
	})
}

func TestAStreamFeedsAStreamInATask(t *testing.T) {
	for _, own := range []bool{true, false} {
		bubble(t, fmt.Sprint("ownctx=", own), func(t *testing.T) {
			l, outer := atmost.New(2), hour(t)
			id := func(_ context.Context, i int) (int, error) { return i, nil }
			must(t, atmost.Each(outer, l, upTo(2), func(ctx context.Context, _ int) error {
				if !own {
					ctx = outer
				}
				time.Sleep(time.Second)
				first := func(yield func(int) bool) {
					for i := range atmost.Stream(ctx, l, slices.Values(upTo(3)), id) {
						if !yield(i) {
							return
						}
					}
				}
				for _, r := range atmost.Stream(ctx, l, first, id) {
					if r.Err != nil {
						return r.Err
					}
				}
				return nil
			}))
		})
	}
}

func TestASubtaskResumesPastAnOutsiderThatItsParentKeepsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, key := atmost.New(4, atmost.PerKey(1)), atmost.Key("a")
		away := func(d time.Duration) func(context.Context) error {
			return func(ctx context.Context) error {
				return atmost.Yield(ctx, func(context.Context) error { time.Sleep(d); return nil })
			}
		}
		outsider := async(func() error { return l.Do(bg, away(time.Second), key) })
		must(t, l.Do(bg, func(ctx context.Context) error { return waits["Each"](ctx, l, 1, away(time.Minute), key) }, key))
		must(t, <-outsider)
	})
}
