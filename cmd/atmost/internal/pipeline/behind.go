package pipeline

import (
	"io"
	"sync"
)

// A writeBehind has one write under way while its caller goes on. Otherwise every
// task would stand still, at the recorder's lock, for each write of the output.
type writeBehind struct {
	w    io.Writer
	busy sync.WaitGroup
	buf  []byte
	err  error // of an earlier write; there are none after it
}

func (b *writeBehind) Write(p []byte) (int, error) {
	if err := b.wait(); err != nil {
		return 0, err
	}
	b.buf = append(b.buf[:0], p...)
	b.busy.Go(func() { _, b.err = b.w.Write(b.buf) })
	return len(p), nil
}

// wait returns once all has been written.
func (b *writeBehind) wait() error {
	b.busy.Wait()
	return b.err
}
