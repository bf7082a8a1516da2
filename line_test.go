package atmost

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLineKeepsRankOrderThroughRemovals(t *testing.T) {
	type item struct{ place place[item] }
	rng := rand.New(rand.NewPCG(1, 0))
	var q line[item]
	var items []*item
	for i := range 5000 {
		it := &item{}
		it.place.rank = rank{rng.IntN(2), rng.IntN(50), int64(i)}
		q.push(&it.place, it)
		if items = append(items, it); rng.IntN(3) == 0 {
			gone := rng.IntN(len(items))
			items[gone].place.leave()
			items = slices.Delete(items, gone, gone+1)
		}
	}
	slices.SortFunc(items, func(a, b *item) int {
		if a.place.before(b.place.rank) {
			return -1
		}
		return 1
	})
	for i, want := range items {
		if q.first() != want || q.len != len(items)-i {
			t.Fatalf("item %d of %d is out of order", i, len(items))
		}
		want.place.leave()
	}
}
