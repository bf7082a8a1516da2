package redistest

import (
	"net"
	"sync"
	"testing"
)

// A Proxy stands between clients and a server, to make the network fail.
type Proxy struct {
	Addr string

	mu    sync.Mutex
	rule  func(Packet) Fate
	conns int
}

// A Packet is what one read returned. On loopback, that is whole commands or replies.
type Packet struct {
	Conn     int // counts from 1
	ToServer bool
	Data     string
}

// A Fate is what a Proxy does with a Packet.
type Fate int

const (
	Pass Fate = iota
	Drop      // and leave the connection open
	Cut       // drop it, and close the connection
)

// NewProxy forwards to s until the test ends.
func NewProxy(t testing.TB, s *Server) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &Proxy{Addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", s.Addr)
			if err != nil {
				client.Close()
				continue
			}
			p.conns++
			go p.forward(client, server, Packet{Conn: p.conns, ToServer: true})
			go p.forward(server, client, Packet{Conn: p.conns})
		}
	}()
	return p
}

// Set makes rule decide on each packet from now on, one at a time. With nil, all pass.
func (p *Proxy) Set(rule func(Packet) Fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

func (p *Proxy) forward(from, to net.Conn, packet Packet) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		packet.Data = string(buffer[:n])
		switch p.judge(packet) {
		case Pass:
			_, _ = to.Write(buffer[:n]) // the reader on that side sees the error too
		case Cut:
			return
		}
	}
}

func (p *Proxy) judge(packet Packet) Fate {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rule == nil {
		return Pass
	}
	return p.rule(packet)
}
