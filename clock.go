package atmost

import (
	"math"
	"time"
)

// An instant is a time since the limiter's origin. It is always positive, so
// that zero can mean "none".
type instant = time.Duration

const never instant = math.MaxInt64

// now reads the clock. The origin belongs to the limiter, not the package,
// because time in a synctest bubble is decades from time outside.
func (l *Limiter) now() instant {
	if l.origin.IsZero() {
		l.origin = time.Now().Add(-1)
	}
	return time.Since(l.origin)
}

// after returns t+d, without overflowing.
func after(t instant, d time.Duration) instant {
	return t + min(d, never-t)
}

// An alarm is the limiter's one timer. It may go off for nothing.
type alarm struct {
	timer *time.Timer
	at    instant // 0 if not set
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		*a = alarm{}
	}
}

// setAlarm makes sure the limiter wakes when time alone next lets a task start.
func (l *Limiter) setAlarm() {
	at := never
	if l.rateDue != 0 {
		at = l.rateDue
	}
	if t := l.delayed.first(); t != nil {
		at = min(at, t.due)
	}
	if k := l.held.first(); k != nil {
		at = min(at, instant(k.place.order))
	}
	a := &l.alarm
	if a.at != 0 && a.at <= at {
		return
	}
	a.at, l.untidy = at, true
	if a.timer == nil {
		a.timer = time.AfterFunc(at-l.now(), l.wake)
	} else {
		a.timer.Reset(at - l.now())
	}
}

// wake moves on whatever has become due.
func (l *Limiter) wake() {
	l.lock()
	defer l.unlock()
	l.alarm.at = 0
	now := l.now()
	for k := l.held.first(); k != nil && instant(k.place.order) <= now; k = l.held.first() {
		k.place.leave()
		l.review(k)
	}
	var due []*task
	for t := l.delayed.first(); t != nil && t.due <= now; t = l.delayed.first() {
		t.place.leave()
		t.due = 0
		l.schedule(t)
		if l.observers != nil {
			due = append(due, t)
		}
	}
	l.admit()
	for _, t := range due {
		l.emitHeld(t)
	}
}
