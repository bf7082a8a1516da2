package pipeline

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

// reading runs fn beside a reader of endless items of the given size.
func reading(t *testing.T, size int, fn func(*testing.T, *window)) {
	synctest.Test(t, func(t *testing.T) {
		w, stop := &window{}, make(chan struct{})
		defer close(stop)
		w.init(32, func() bool { return true })
		go func() {
			for !isClosed(stop) {
				w.enter(size)
				w.wait(stop)
			}
		}()
		synctest.Wait()
		fn(t, w)
	})
}

func TestTheWindowIsWideOnlyWhileItemsAreSlow(t *testing.T) {
	reading(t, 50, func(t *testing.T, w *window) {
		time.Sleep(time.Second)
		if n := w.items.Load(); n != LookAhead {
			t.Fatalf("%d items were read while none left", n)
		}
		w.leave(50)
		if time.Sleep(time.Second); w.items.Load() != LookAhead {
			t.Fatal("no item was read in place of the one that left")
		}
		for range 3 * LookAhead / 100 {
			for range 100 {
				w.leave(50)
			}
			time.Sleep(time.Millisecond)
		}
		if n := w.items.Load(); n < 32 || n > 1000 {
			t.Errorf("%d items are read ahead of a brisk job", n)
		}
	})
}

func TestLargeItemsNarrowTheWindowButFillTheSlots(t *testing.T) {
	for size, want := range map[int]int64{8 << 10: lookAheadBytes/(8<<10) + 1, 1 << 20: 33} {
		reading(t, size, func(t *testing.T, w *window) {
			if time.Sleep(time.Second); w.items.Load() != want {
				t.Errorf("%d items of %d bytes, want %d", w.items.Load(), size, want)
			}
		})
	}
}

func TestTheSpoolGivesBackWhatItKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s spool
	kept := map[*held][]byte{}
	for i := range 300 {
		want := bytes.Repeat([]byte{byte(i)}, random.IntN(100_000))
		h := &held{bytes: bytes.Clone(want)}
		lent := h.bytes
		if err := s.keep(h); err != nil || s.inMemory > spoolMemory {
			t.Fatalf("%d bytes in memory, %v", s.inMemory, err)
		}
		clear(lent)
		if kept[h] = want; i%100 != 99 {
			continue
		}
		for h, want := range kept {
			if got, err := h.appendTo([]byte("x")); !bytes.Equal(got[1:], want) {
				t.Fatalf("got %d other bytes, %v", len(got), err)
			}
			s.free(h)
		}
		if clear(kept); s.inMemory != 0 || s.current != nil {
			t.Fatal("an empty spool holds on to something")
		}
	}
}
