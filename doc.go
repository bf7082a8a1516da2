// Package atmost runs at most N things at once, queues the rest, and starts the
// next the moment one ends.
//
//	l := atmost.New(8)
//	pages, err := atmost.Map(ctx, l, urls, fetch)
//
// One [Limiter] serves every way of handing it work:
//
//   - [Map] or [Each] for a slice, and [Stream] or [StreamChan] for a sequence
//     that may be endless.
//   - A [Group] for tasks that succeed or fail together.
//   - [Submit] for a [Future], and [All] or [AllSettled] to wait for several.
//   - [Limiter.Go] for work that nobody waits for.
//   - [Limiter.Do] and [Limiter.Acquire] to do the work on the calling goroutine.
//
// An [Option] configures the limiter, a [Rule] that or one key, and a
// [TaskOption] one task. They combine freely.
//
// # Promises
//
//  1. Never more than the limit execute at once. A slot is held until the
//     function returns, even after its timeout or cancellation, unless the task
//     is waiting for others; see 10.
//  2. No slot idles while a task that may start is waiting. No task polls for
//     a slot, and nothing runs in batches.
//  3. Every ending frees the slot: a return, an error, a panic or
//     [runtime.Goexit]. Releasing twice frees one.
//  4. Every accepted task settles exactly once. No future, group or Wait hangs
//     on a task that was dropped.
//  5. Equals start first come, first served. Light tasks do not starve a heavy
//     one, and a newcomer does not overtake a waiter. A Map's items alternate
//     with later tasks. Subtasks go first, but starve nobody.
//  6. A task whose context ends while it waits never runs, and gives back its
//     place at once. Its error is both the context's error and its cause, and
//     says what held it.
//  7. Outside producers cannot grow memory without bound. Finished tasks and
//     idle keys leave nothing behind, but for what [Rate], [Budget],
//     [Throttled] and [Adaptive] must remember, which expires lazily. An idle
//     limiter has no goroutine and no timer.
//  8. A panic goes to whoever receives the result, as a [PanicError], and an
//     earlier error never masks it. With Do it continues on the caller's
//     goroutine. With Go it crashes the program.
//  9. Results come in input order. Map and Group stop at the first error: they
//     cancel the rest, outlast every started task and return that error. Stream
//     yields one result per input and carries on. If it is cut short, its last
//     result says so.
//  10. Tasks may use their own limiter. What a task submits passes a full queue
//     under [Block], and is accepted during [Limiter.Shutdown]. While its own
//     goroutine waits in a call of this package, its slots serve subtasks, and
//     it still counts against [PerKey] for other callers. The call returns once
//     the task has slots again. Tasks of one limiter that wait for each other in
//     a circle get [ErrDeadlock]. Other waits need [Yield].
//
// A task starts when it is given its slots. Tasks that start together reach
// their first statement in whatever order the Go scheduler picks.
//
// The package works inside [testing/synctest].
package atmost
