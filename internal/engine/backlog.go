package engine

import (
	"time"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// Overflow is atmost.Overflow.
type Overflow int

const (
	blockProducer Overflow = iota
	reject
	dropOldest
)

// A Bound is what atmost.MaxWaiting sets.
type Bound struct {
	Max      int
	Overflow Overflow
}

// A room is the waiting tasks of the limiter or of one key, under a Bound.
type room struct {
	Bound
	waiting int
	blocked queue.List[record]
	victims queue.Priority[record] // under dropOldest, the first to be dropped first
}

func (rm *room) hasRoom() bool { return rm.waiting < rm.Max && rm.blocked.Len() == 0 }

// blocks reports whether t waits for room in rm when that is full.
func (rm *room) blocks(t *Task) bool { return rm.Overflow == blockProducer || t.Flags&Blocking != 0 }

// A backlog bounds the tasks that wait.
//
// A task that finds it full still gets its place with the scheduler, so that
// nobody overtakes it and no slot idles while it could start. Its producer is
// blocked, and only that goroutine keeps the task in memory. A task whose key has
// a Bound needs a seat in that key's room first.
type backlog struct {
	room
	exempt     int                // jobs that take no room; see Task.Index
	accepted   queue.List[record] // oldest first
	keyBlocked queue.List[record]
	arrivals   int64

	perKey *Bound
	byKey  queue.Map[string, *Bound] // in place of perKey; that of a key without one is &noBound
	rooms  queue.Map[string, *keyRoom]
	opened []*keyRoom // that may have a seat for a blocked task

	// slackUntil, if not 0, is the time until which blocked producers wait for
	// more than one free place, so that a fast queue does not wake them for each.
	slackUntil rule.Time
}

var noBound Bound

// A keyRoom exists while it has members.
type keyRoom struct {
	room
	key     string
	members int
}

// A seat is a record's side of the rooms, made only if one of them needs it.
type seat struct {
	room       *keyRoom
	seated     bool
	keyBlocked queue.Link[record]
	victim     queue.Entry[record]
	keyVictim  queue.Entry[record]
}

func (r *record) seat() *seat {
	x := r.own()
	if x.seat == nil {
		x.seat = new(seat)
	}
	return x.seat
}

// slackFor is how long a producer may stay blocked although there is room.
const slackFor = time.Millisecond

// slack returns how many free places blocked producers may be left to wait for.
func (b *backlog) slack() int {
	if b.slackUntil == 0 {
		return 0
	}
	return b.Max / 64
}

// unaccepted yields the tasks whose producers are blocked.
func (b *backlog) unaccepted(yield func(*record) bool) {
	for _, list := range []*queue.List[record]{&b.keyBlocked, &b.blocked} {
		for r := range list.All {
			if !yield(r) {
				return
			}
		}
	}
}

// all yields the blocked tasks and then the accepted, so that a loop meets a
// joiner that takes over from a blocked one. It may remove the one it was given.
func (b *backlog) all(yield func(*record) bool) {
	for r := range b.unaccepted {
		if !yield(r) {
			return
		}
	}
	b.accepted.All(yield)
}

// keysAreBound reports whether any key has a room.
func (b *backlog) keysAreBound() bool { return b.perKey != nil || b.byKey.Len() > 0 }

func (b *backlog) boundOf(key string) *Bound {
	if key == "" {
		return nil
	}
	if bound := b.byKey.Get(key); bound == &noBound {
		return nil
	} else if bound != nil {
		return bound
	}
	return b.perKey
}

// fullKey returns the room of that key if it is full, or nil.
func (b *backlog) fullKey(key string) *room {
	bound := b.boundOf(key)
	if bound == nil {
		return nil
	}
	if rm := b.rooms.Get(key); rm != nil && !rm.hasRoom() {
		return &rm.room
	} else if rm == nil && bound.Max == 0 {
		return &room{Bound: *bound}
	}
	return nil
}

// enrol makes r, which has been added to the scheduler, a member of its key's room.
func (b *backlog) enrol(r *record) *seat {
	key := r.place.Key()
	bound := b.boundOf(key)
	if bound == nil {
		return nil
	}
	s := r.seat()
	if s.room == nil {
		if s.room = b.rooms.Get(key); s.room == nil {
			s.room = &keyRoom{room: room{Bound: *bound}, key: key}
			b.rooms.Put(key, s.room)
		}
		s.room.members++
	}
	return s
}

// seatIn counts r as waiting in its key's room, if it has one.
func (b *backlog) seatIn(r *record) {
	if s := b.enrol(r); s != nil && !s.seated {
		s.seated = true
		s.room.waiting++
		if s.room.Overflow == dropOldest {
			b.offer(&s.room.room, &s.keyVictim, r)
		}
	}
}

// offer makes r one of rm's victims: the lowest priority first, and then the oldest.
func (b *backlog) offer(rm *room, e *queue.Entry[record], r *record) {
	b.arrivals++
	e.Rank = queue.Rank{Priority: ^int64(r.place.Priority()), Order: b.arrivals}
	rm.victims.Push(e, r)
}

// rerank must follow a rise in the priority of a task.
func (b *backlog) rerank(r *record) {
	s := r.rare.seat
	if s == nil {
		return
	}
	move := func(e *queue.Entry[record], rm *room) {
		if e.Leave() {
			e.Priority = ^int64(r.place.Priority())
			rm.victims.Push(e, r)
		}
	}
	move(&s.victim, &b.room)
	if s.room != nil {
		move(&s.keyVictim, &s.room.room)
	}
}

// block notes a task that is not accepted. With byKey it is its key that has no room.
func (b *backlog) block(r *record, byKey bool) {
	if byKey {
		s := b.enrol(r)
		s.room.blocked.Push(&s.keyBlocked, r)
		b.keyBlocked.Push(&r.listing, r)
	} else {
		b.seatIn(r)
		b.blocked.Push(&r.listing, r)
	}
}

// isKeyBlocked reports whether r is blocked for want of a seat in its key's room.
func (r *record) isKeyBlocked() bool { return r.rare.seat != nil && r.rare.seat.keyBlocked.Listed() }

// unlist takes r out of the list that it is in, if any.
func (b *backlog) unlist(r *record) {
	switch {
	case !r.listing.Listed():
	case r.accepted:
		b.accepted.Remove(&r.listing)
		b.waiting--
	case r.isKeyBlocked():
		r.rare.seat.room.blocked.Remove(&r.rare.seat.keyBlocked)
		b.keyBlocked.Remove(&r.listing)
	default:
		b.blocked.Remove(&r.listing)
	}
}

// unblock returns a blocked task for which there is room, or nil.
func (b *backlog) unblock() *record {
	for _, rm := range b.opened {
		for r := rm.blocked.First(); r != nil && rm.waiting < rm.Max; r = rm.blocked.First() {
			b.unlist(r)
			b.block(r, false)
		}
	}
	b.opened = nil
	if b.Max-b.waiting <= b.slack() {
		return nil
	}
	b.slackUntil = 0
	for r := range b.blocked.All {
		if !r.noWait { // that one waits for a shared store's answer
			return r
		}
	}
	return nil
}

// add counts r's own job as waiting, and as the newest.
func (b *backlog) add(r *record) {
	b.unlist(r)
	r.accepted = true
	b.accepted.Push(&r.listing, r)
	if b.waiting++; b.keysAreBound() {
		b.seatIn(r)
	}
	if b.Overflow == dropOldest {
		e := &r.seat().victim
		e.Leave()
		b.offer(&b.room, e, r)
	}
}

// remove takes out r, which has no job ahead.
func (b *backlog) remove(r *record) {
	b.unlist(r)
	if s := r.rare.seat; s != nil {
		s.victim.Leave()
		b.leaveRoom(s)
	}
}

func (b *backlog) leaveRoom(s *seat) {
	rm := s.room
	if rm == nil {
		return
	}
	s.keyVictim.Leave()
	if s.seated {
		rm.waiting--
	}
	s.room, s.seated = nil, false
	if rm.members--; rm.members == 0 {
		b.rooms.Delete(rm.key)
	} else if rm.blocked.Len() > 0 {
		b.opened = append(b.opened, rm)
	}
}

// setBound replaces the limiter's Bound. Tasks that are beyond it stay.
func (b *backlog) setBound(bound Bound) {
	b.Bound, b.slackUntil = bound, 0
	for r := range b.accepted.All {
		if s := r.rare.seat; s != nil {
			s.victim.Leave()
		}
		if bound.Overflow == dropOldest {
			b.offer(&b.room, &r.seat().victim, r)
		}
	}
}

// reseat must follow a change to the Bound of a key, given its waiting tasks.
func (b *backlog) reseat(key string, waiting []*record) {
	var seated, blocked []*record
	for _, r := range waiting {
		if r.isKeyBlocked() {
			b.unlist(r)
			blocked = append(blocked, r)
		} else {
			seated = append(seated, r)
		}
		if s := r.rare.seat; s != nil {
			b.leaveRoom(s)
		}
	}
	for _, r := range seated {
		b.seatIn(r)
	}
	for _, r := range blocked {
		b.block(r, b.fullKey(key) != nil)
	}
}

// countAhead adds n to the jobs ahead of r.
func (b *backlog) countAhead(r *record, n int) {
	if r.ahead != nil {
		b.waiting += n
	} else {
		b.exempt += n
	}
}
