package redislimit

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// listen subscribes to the member's channel, unless it has.
//
// A message carries grants, which saves a round trip, but nothing depends on
// it: whenever one may have been missed, and at every heartbeat, the member
// asks about all its runs.
func (m *member) listen() {
	if m.stopListening != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	m.stopListening = stop
	go func() {
		for ctx.Err() == nil {
			m.subscribe(ctx)
			if ctx.Err() == nil {
				m.react(m.catchUp) // which also finds out whether the server is down
			}
			select {
			case <-ctx.Done():
			case <-time.After(min(m.heartbeat()/3, time.Second)):
			}
		}
	}()
}

func (m *member) hangUp() {
	if m.stopListening != nil {
		m.stopListening()
		m.stopListening = nil
	}
}

// subscribe returns when ctx ends or the connection is in doubt.
func (m *member) subscribe(ctx context.Context) {
	sub := m.client.Subscribe(ctx, m.key+":"+m.id)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { sub.Close() })()
	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(ctx, m.heartbeat())
		if err != nil && (pinged || !errors.Is(err, os.ErrDeadlineExceeded) || sub.Ping(ctx) != nil) {
			return
		}
		pinged = err != nil
		switch received := received.(type) {
		case *redis.Subscription: // only now is it in effect
			m.react(m.catchUp)
		case *redis.Message:
			m.react(func(now time.Time) { m.read(now, received.Payload) })
		}
	}
}

func (m *member) read(now time.Time, message string) {
	n, err := parseNews(message)
	// A grant is good only under the record that it was made for, and a live lease.
	if err != nil || n.born != m.born || m.ends == 0 || m.outage != nil {
		m.catchUp(now)
		return
	}
	m.adopt(n.setting)
	m.hear(now, n)
}

func (m *member) catchUp(now time.Time) { m.renewAt = now }
