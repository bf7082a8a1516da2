package fetch

// storingAtOnce is how many HTTP/2 bodies may be storing a piece.
const storingAtOnce = 4

// A backlog keeps connections from being read faster than bodies are stored. Over
// HTTP/2, net/http takes up to 4 MiB of each body into memory before it is asked for.
// A smaller window would slow every distant download. Instead, while bodies queue to
// store their pieces, each read of a socket waits in the same queue.
type backlog chan struct{}

func (b backlog) enter() { b <- struct{}{} }
func (b backlog) leave() { <-b }

type yieldingConn struct {
	*socket
	backlog backlog
}

func (c yieldingConn) Read(p []byte) (int, error) {
	if len(c.backlog) == cap(c.backlog) {
		c.backlog.enter()
		c.backlog.leave()
	}
	return c.socket.Read(p)
}
