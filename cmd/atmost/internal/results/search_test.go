package results

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestSearchAgreesWithBisecting(t *testing.T) {
	key := func(content, repeat int) Key {
		k := KeyOf(strconv.Itoa(content)).Repeat(uint32(repeat))
		k[0] = 0
		return k
	}
	for _, size := range []int{0, 1, 2, 40, 3000} {
		for _, repeats := range []int{1, 500} { // which are far from evenly spread
			var shard []indexed
			for i := range size {
				shard = append(shard, indexed{key: key(i/repeats, i%repeats)})
			}
			slices.SortFunc(shard, func(a, b indexed) int { return byKey(a, b.key) })
			for i := range 2*size + 1 {
				k := key(i/repeats, i%repeats)
				if want, _ := slices.BinarySearchFunc(shard, k, byKey); search(shard, k) != want {
					t.Fatalf("%d keys: got %d, want %d", size, search(shard, k), want)
				}
			}
		}
	}
}

func TestAWindowReadsAsItsFileDoes(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	file := make([]byte, 20*windowSize)
	_, _ = random.Read(file)
	var w window
	r, size := rand.New(random), int64(len(file))
	for range 1000 {
		start := r.Int64N(size)
		end := min(start+r.Int64N(4*windowSize), size)
		if got, err := w.read(bytes.NewReader(file), start, end, size); err != nil || !bytes.Equal(got, file[start:end]) {
			t.Fatalf("from %d to %d: %v", start, end, err)
		}
	}
}
