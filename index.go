package atmost

import "maps"

// An index is a map that gives memory back. A plain map stays as large as it
// ever was, so a burst of a million keys would cost memory for good.
type index[K comparable, V any] struct {
	m    map[K]V
	peak int
}

func (x *index[K, V]) put(k K, v V) {
	if x.m == nil {
		x.m = make(map[K]V)
	}
	x.m[k] = v
	x.peak = max(x.peak, len(x.m))
}

func (x *index[K, V]) delete(k K) {
	delete(x.m, k)
	if x.peak > keptRing && len(x.m) < x.peak/16 {
		small := make(map[K]V, len(x.m))
		maps.Copy(small, x.m)
		x.m, x.peak = small, len(small)
	}
}
