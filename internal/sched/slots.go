package sched

// A count is the slots and tasks of one key, or of all.
type count struct {
	used     int // slots; above the limit only after that was lowered
	running  int
	admitted int
}

// slots counts what tasks hold: overall, at their level and in their key.
type slots[T any] struct {
	count
	limit     int
	elsewhere int // in use in other processes, as last heard
	levels    levels[T]
}

// add changes the counts overall and in k.
func (s *slots[T]) add(k *key[T], used, running, admitted int) {
	s.used += used
	s.running += running
	s.admitted += admitted
	k.used += used
	k.running += running
	k.admitted += admitted
}

// open adds n to the slots that t holds or has lent.
func (s *slots[T]) open(t *Task[T], n int) {
	s.levels.at(t.counted.Depth).open += n
	*t.key.openAt(t.counted.Loans) += n
}

// away adds n to the slots that t has lent or yielded.
func (s *slots[T]) away(t *Task[T], n int) {
	if v := s.levels.at(t.counted.Depth); t.lends {
		v.lent += n
		s.open(t, n)
	} else {
		v.yielded += n
	}
}

// admit gives t its slots.
func (s *slots[T]) admit(t *Task[T]) {
	if t.resuming {
		s.away(t, -t.Weight)
	}
	if !t.resuming || !t.lends {
		t.counted = t.nesting
	}
	t.state, t.placing = Admitted, atBack
	s.add(t.key, t.Weight, 0, 1)
	s.open(t, t.Weight)
}

// unadmit undoes admit, but for the state.
func (s *slots[T]) unadmit(t *Task[T]) {
	s.setParked(t, false)
	s.add(t.key, -t.Weight, 0, -1)
	if s.open(t, -t.Weight); t.resuming {
		s.away(t, t.Weight)
	}
}

// release takes from a task that has Started all that it holds, has lent or waits for.
func (s *slots[T]) release(t *Task[T]) {
	switch t.state {
	case Running:
		s.add(t.key, -t.Weight, -1, 0)
		s.open(t, -t.Weight)
		return
	case Admitted:
		s.unadmit(t)
	}
	t.entry.Leave()
	t.resuming = false
	s.away(t, -t.Weight)
}

// setParked moves an Admitted task out of the overall slots, or back.
func (s *slots[T]) setParked(t *Task[T], parked bool) {
	if t.parked == parked {
		return
	}
	n := -1
	if t.parked = parked; parked {
		n = 1
	}
	t.key.parked += n
	s.used -= n * t.Weight
	s.levels.at(t.counted.Depth).open -= n * t.Weight
}
