package direct

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
)

// A pool keeps connections, and dials for the requests that find none. A dial belongs
// to no request: the one that has waited longest gets whichever connection comes first.
type pool struct {
	dial                 func(context.Context, target) (*conn, error)
	maxIdle, maxIdleEach int
	idleTimeout          time.Duration

	mu       sync.Mutex
	origins  map[target]*origin // those with a connection, a dial or a waiter
	idle     list.List          // of *conn, oldest first
	watchDue bool
}

// An origin is a pool's state for one target.
type origin struct {
	pool     *pool
	to       target
	open     int
	offered  []*conn // the idle HTTP/1 connections, newest last, and all HTTP/2 ones
	waiters  []waiter
	arrivals int        // waiters so far
	dials    []*dialing // oldest first
	shares   bool       // its latest dial led to HTTP/2, so one will do for all
	scarce   bool       // it has refused a stream, so one may not
}

type dialing struct {
	cancel context.CancelFunc
	after  int // so many arrivals
}

// pooled is a pool's state for one connection.
type pooled struct {
	origin  *origin
	users   int
	idle    *list.Element // nil while it is in use, and once it is closed
	retired bool          // it is offered no more
	gone    bool
}

type waiter struct {
	got   chan grant
	fresh bool // it takes no HTTP/1 connection that has been used
}

type grant struct {
	conn *conn
	err  error
}

// take returns a connection, which is to be sent one request.
func (p *pool) take(ctx context.Context, to target, fresh bool) (*conn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p.mu.Lock()
	o := p.origins[to]
	if o == nil {
		to.host = strings.Clone(to.host) // or it would keep a URL in memory
		o = &origin{pool: p, to: to}
		p.origins[to] = o
	}
	if c := o.pick(fresh); c != nil {
		p.mu.Unlock()
		return c, nil
	}
	w := waiter{make(chan grant, 1), fresh}
	o.waiters = append(o.waiters, w)
	o.arrivals++
	arrival := o.arrivals
	o.settle()
	p.mu.Unlock()

	select {
	case g := <-w.got:
		return g.conn, g.err
	case <-ctx.Done():
	}
	p.mu.Lock()
	i := slices.Index(o.waiters, w)
	if i >= 0 {
		o.waiters = slices.Delete(o.waiters, i, i+1)
		// A dial that took all of this wait may hang, and the next attempt must not rely on it.
		if len(o.dials) > o.dialsNeeded() || len(o.dials) > 0 && o.dials[0].after <= arrival {
			o.callOff()
		}
		o.settle()
	}
	p.mu.Unlock()
	if i >= 0 {
		return nil, context.Cause(ctx)
	}
	g := <-w.got // the sending fails at once, and releases it
	return g.conn, g.err
}

// release ends a request's use of c, and retires that unless it is fit for another.
func (c *conn) release(fit bool) {
	o := c.origin
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	c.users--
	switch c.retired = c.retired || !fit; {
	case c.retired && c.users == 0:
		o.drop(c)
	case c.retired:
		o.withdraw(c)
	case c.http1 != nil:
		o.offered = append(o.offered, c)
	}
	o.offer(c)
	o.settle()
}

func (o *origin) noteScarce() {
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	o.scarce = true
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.idle.Len() > 0 {
		p.evict(p.idle.Front().Value.(*conn))
	}
	for _, o := range p.origins {
		for len(o.dials) > len(o.waiters) {
			o.callOff()
		}
		o.settle()
	}
}

// watchAfter is how long a connection may be idle with nobody reading it. In a busy
// pool few ever are, which saves a goroutine and its hand-overs for each request.
const watchAfter = 2 * time.Millisecond

// watchIdle has each idle HTTP/1 connection closed when the server closes it, says
// anything, or has left it idle for idleTimeout. net/http sees to HTTP/2.
func (p *pool) watchIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchDue = false
	for e := p.idle.Back(); e != nil; e = e.Prev() {
		c := e.Value.(*conn)
		h := c.http1
		if h == nil {
			continue
		} else if h.watcher != nil { // and so have all older ones
			return
		}
		ended := make(chan error, 1)
		h.watcher, h.used = ended, true
		_ = h.stream.SetReadDeadline(time.Now().Add(p.idleTimeout))
		go func() {
			_, err := h.r.Peek(1)
			p.mu.Lock()
			if c.idle != nil {
				p.evict(c)
			}
			p.mu.Unlock()
			ended <- err
		}()
	}
}

// The methods below need the lock.

// pick returns a connection that has room for a request, or nil.
func (o *origin) pick(fresh bool) *conn {
	for i, c := range slices.Backward(o.offered) {
		switch {
		case c.http1 != nil && fresh && c.http1.used:
			continue
		case c.http1 != nil:
			o.offered = slices.Delete(o.offered, i, i+1)
		case !c.hasStream(): // it is full, closing or closed
			if c.users == 0 {
				o.drop(c)
			}
			continue
		}
		c.users++
		o.pool.unlist(c)
		return c
	}
	return nil
}

// offer gives c, which may have room now, to those who wait, or else lets it idle.
// The caller is to settle o.
func (o *origin) offer(c *conn) {
	o.waiters = slices.DeleteFunc(o.waiters, func(w waiter) bool {
		got := o.pick(w.fresh)
		if got != nil {
			w.got <- grant{conn: got}
		}
		return got != nil
	})
	if p := o.pool; c.users == 0 && !c.gone {
		if p.list(c); len(o.offered) > p.maxIdleEach && c.http1 != nil {
			o.drop(c)
		} else if p.idle.Len() > p.maxIdle {
			p.evict(p.idle.Front().Value.(*conn))
		}
	}
}

// settle starts the dials that the waiters need, or forgets an origin that has nothing.
func (o *origin) settle() {
	for len(o.dials) < o.dialsNeeded() {
		ctx, cancel := context.WithCancel(context.Background())
		d := &dialing{cancel, o.arrivals}
		o.dials = append(o.dials, d)
		go o.connect(ctx, d)
	}
	if o.open == 0 && len(o.dials) == 0 && o.pool.origins[o.to] == o {
		delete(o.pool.origins, o.to)
	}
}

// callOff ends the oldest dial.
func (o *origin) callOff() {
	o.dials[0].cancel()
	o.dials = slices.Delete(o.dials, 0, 1)
}

func (o *origin) dialsNeeded() int {
	if o.shares && !o.scarce {
		return min(len(o.waiters), 1)
	}
	return len(o.waiters)
}

var errNoStreams = errors.New("the server's new HTTP/2 connection takes no requests")

// connect makes a dial. It takes the lock itself.
func (o *origin) connect(ctx context.Context, d *dialing) {
	c, err := o.pool.dial(ctx, o.to)
	d.cancel()
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	i := slices.Index(o.dials, d)
	if i < 0 { // it was called off
		if err == nil {
			_ = c.socket.Close()
		}
		return
	}
	o.dials = slices.Delete(o.dials, i, i+1)
	if o.shares = err == nil && c.http2 != nil; err == nil {
		c.origin, o.offered = o, append(o.offered, c)
		o.open++
		waiting := len(o.waiters)
		if o.shares && waiting == 0 && len(o.offered) > 1 { // another dial was quicker
			o.drop(c)
		}
		if o.offer(c); c.gone && waiting > 0 && len(o.waiters) == waiting {
			err = errNoStreams
		}
	}
	if err != nil && len(o.waiters) > len(o.dials) {
		o.waiters[0].got <- grant{err: err}
		o.waiters = slices.Delete(o.waiters, 0, 1)
	}
	o.settle()
}

// drop closes c, which has no users. The caller is to settle o.
func (o *origin) drop(c *conn) {
	o.pool.unlist(c)
	o.withdraw(c)
	c.gone = true
	o.open--
	_ = c.socket.Close()
}

func (o *origin) withdraw(c *conn) {
	if i := slices.Index(o.offered, c); i >= 0 {
		o.offered = slices.Delete(o.offered, i, i+1)
	}
}

func (p *pool) evict(c *conn) {
	c.origin.drop(c)
	c.origin.settle()
}

func (p *pool) list(c *conn) {
	if c.idle = p.idle.PushBack(c); !p.watchDue && c.http1 != nil {
		p.watchDue = true
		time.AfterFunc(watchAfter, p.watchIdle)
	}
}

func (p *pool) unlist(c *conn) {
	if c.idle != nil {
		p.idle.Remove(c.idle)
		c.idle = nil
	}
}
