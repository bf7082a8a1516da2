package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTableAgreesWithAMapAndShrinks(t *testing.T) {
	type item struct {
		name int
		node Node[item]
	}
	rng := rand.New(rand.NewPCG(1, 0))
	var table Table[item]
	model := map[int]*item{}
	toggle := func(name int) {
		hash := uint64(name / 3) // so that hashes collide
		it := table.Find(hash, func(it *item) bool { return it.name == name })
		if it != model[name] {
			t.Fatalf("Find(%d) = %v, want %v", name, it, model[name])
		}
		if it != nil {
			table.Remove(&it.node)
			delete(model, name)
			return
		}
		it = &item{name: name, node: Node[item]{Hash: hash}}
		table.Add(&it.node, it)
		model[name] = it
	}
	for range 50_000 {
		toggle(rng.IntN(20_000))
	}
	all := slices.Collect(table.All)
	if len(all) != len(model) {
		t.Fatalf("All yields %d items, want %d", len(all), len(model))
	}
	for _, it := range all {
		toggle(it.name)
	}
	if len(model) > 0 || len(table.buckets) > keptSize {
		t.Errorf("%d items and %d buckets are left", len(model), len(table.buckets))
	}
}
