package atmost

// A lane is the line of one key. Tasks without a key share one.
//
// Only lanes compete for slots, and only while their first task could use one.
// That is how a full key blocks no other, at no cost per blocked task.
type lane struct {
	used, running int
	waiting       int // records, each of which may have a batch ahead
	members       int // task records that refer to it

	tasks line[task]
	place place[lane] // in the limiter's ready or held
	pace
	parked     int     // claims that a Shared store holds back for this key
	storePause instant // the end of a pause that a Shared store has reported, or 0

	key  string
	rest link[lane] // in the limiter's dormant
}

// maxDormant bounds the idle keys that a limiter remembers.
const maxDormant = 10_000

// laneOf returns key's lane, making it if need be.
func (l *Limiter) laneOf(key string) *lane {
	if key == "" {
		return &l.unkeyed
	}
	k := l.lanes.m[key]
	if k == nil {
		k = &lane{key: key}
		l.lanes.put(key, k)
	} else if k.rest.item != nil {
		l.dormant.remove(&k.rest)
	}
	return k
}

// review puts k where it now belongs: ready, held until some time, in neither
// until one of its tasks ends, or away. It must follow every change to k.
func (l *Limiter) review(k *lane) {
	t := k.tasks.first()
	if t == nil {
		k.place.leave()
		if k.members == 0 && k.key != "" && k.rest.item == nil {
			l.retire(k)
		}
		return
	}
	reason, until := l.holdOn(k, t)
	if reason != NotHeld {
		k.place.leave()
		if until != 0 {
			k.place.rank = rank{order: int64(until)}
			l.held.push(&k.place, k)
		}
		return
	}
	r := rank{t.depth, t.priority, k.place.order}
	if k.place.in != &l.ready {
		l.turn++
		r.order = l.turn
	} else if r == k.place.rank {
		return
	}
	k.place.leave()
	k.place.rank = r
	l.ready.push(&k.place, k)
}

// holdOn says why k cannot start t, and until when if time alone will change that.
func (l *Limiter) holdOn(k *lane, t *task) (Reason, instant) {
	if l.perKey > 0 && k.key != "" && t.weight > l.perKey-k.used || k.parked >= l.limit {
		return HeldByKey, 0
	}
	if k.storePause != 0 && !t.resumes && k.storePause > l.now() {
		return HeldByThrottle, k.storePause
	}
	return l.feedbackHold(k, t)
}

// retire forgets an idle lane, or lets it rest if it has something to remember.
// Resting lanes expire here too, so that they need no timer.
func (l *Limiter) retire(k *lane) {
	if !l.remembers(k) {
		l.lanes.delete(k.key)
	} else {
		l.dormant.push(&k.rest, k)
	}
	for old := range l.dormant.all {
		if l.dormant.len <= maxDormant && l.remembers(old) {
			break
		}
		l.dormant.remove(&old.rest)
		l.lanes.delete(old.key)
	}
}
