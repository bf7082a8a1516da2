package queue

import "hash/maphash"

// A Table is a hash table whose nodes live inside its items. It is for names that
// come and go with every task: each is hashed once, where a Map would do so to
// find it, to add it and to remove it.
type Table[T any] struct {
	buckets []*Node[T] // a power of two of them
	len     int
}

// A Node is in at most one Table at a time.
type Node[T any] struct {
	Hash uint64 // fixed while in a table
	next *Node[T]
	item *T
}

var seed = maphash.MakeSeed()

// Hash returns that of a name, which may be empty.
func Hash(name string) uint64 { return maphash.String(seed, name) }

// Find returns the item with that hash which matches, or nil.
func (t *Table[T]) Find(hash uint64, matches func(*T) bool) *T {
	if t.len > 0 {
		for n := *t.bucket(hash); n != nil; n = n.next {
			if n.Hash == hash && matches(n.item) {
				return n.item
			}
		}
	}
	return nil
}

func (t *Table[T]) bucket(hash uint64) **Node[T] { return &t.buckets[hash&uint64(len(t.buckets)-1)] }

// Add adds item by its node n, whose hash is set.
func (t *Table[T]) Add(n *Node[T], item *T) {
	if t.len++; t.len > len(t.buckets) {
		t.resize(max(8, 4*len(t.buckets)))
	}
	first := t.bucket(n.Hash)
	n.item, n.next, *first = item, *first, n
}

// Remove takes out the item whose node is n.
func (t *Table[T]) Remove(n *Node[T]) {
	at := t.bucket(n.Hash)
	for *at != n {
		at = &(*at).next
	}
	*at, n.next, n.item = n.next, nil, nil
	if t.len--; len(t.buckets) > keptSize && t.len < len(t.buckets)/16 {
		t.resize(len(t.buckets) / 4)
	}
}

func (t *Table[T]) resize(size int) {
	old := t.buckets
	t.buckets = make([]*Node[T], size)
	for _, n := range old {
		for n != nil {
			first, next := t.bucket(n.Hash), n.next
			n.next, *first = *first, n
			n = next
		}
	}
}

// All yields the items in no order. The loop must not change t.
func (t *Table[T]) All(yield func(*T) bool) {
	for _, n := range t.buckets {
		for ; n != nil; n = n.next {
			if !yield(n.item) {
				return
			}
		}
	}
}
