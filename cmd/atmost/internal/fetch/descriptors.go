package fetch

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// whileDialing is for an IPv4 and an IPv6 socket, first to look up and then to connect.
	whileDialing = 2
	// ownFiles is for the list, the results, temporary files and a shared store.
	ownFiles = 12
)

// spareDescriptors is what requests may use.
var spareDescriptors = sync.OnceValue(func() int { return descriptors() - ownFiles })

// files returns how many files a request may have open.
func (s Settings) files() int {
	switch {
	case s.Out != "":
		return 5 // and two folders on the way to it
	case s.Dir != "":
		return 3 // a part, its note, and a file that has its name
	}
	return 0
}

// Slots returns how many requests at once the process has descriptors for.
func (s Settings) Slots() int { return max(spareDescriptors()/(whileDialing+s.files()), 1) }

// sockets returns the descriptors that the files of so many requests leave. Each of
// them can dial at once if no connection is idle.
func (s Settings) sockets(requests int) int {
	return max(spareDescriptors()-s.files()*min(requests, s.Slots()), whileDialing)
}

// turns keeps requests within Slots where the limiter does not, because its limit
// is shared with other machines. Otherwise it is nil.
type turns chan struct{}

func newTurns(slots, limit int) turns {
	if limit <= slots {
		return nil
	}
	return make(turns, slots)
}

func (t turns) take(ctx context.Context) error {
	if t == nil {
		return nil
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turns) release() {
	if t != nil {
		<-t
	}
}

// A dialer keeps its sockets within a number of descriptors. net/http bounds neither
// its idle HTTP/2 connections nor the dials that have outlived their requests.
type dialer struct {
	timeout   time.Duration // 0 for none
	closeIdle func()

	mu   sync.Mutex
	free int
}

// dial makes room if there is none. It polls, since nothing tells when a connection falls idle.
func (d *dialer) dial(ctx context.Context, network, address string) (*socket, error) {
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, 100*time.Millisecond) {
		if d.adjust(-whileDialing) {
			conn, err := (&net.Dialer{Timeout: d.timeout}).DialContext(ctx, network, address)
			if err == nil {
				d.adjust(whileDialing - 1)
				return &socket{conn.(*net.TCPConn), sync.OnceFunc(func() { d.adjust(1) })}, nil
			}
			if d.adjust(whileDialing); !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
				return nil, err
			}
		}
		d.closeIdle()
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// adjust adds n to the free descriptors, unless there are too few.
func (d *dialer) adjust(n int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.free+n < 0 {
		return false
	}
	d.free += n
	return true
}

type socket struct {
	*net.TCPConn
	closed func()
}

func (s *socket) Close() error {
	defer s.closed()
	return s.TCPConn.Close()
}
