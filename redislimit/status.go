package redislimit

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost/backend"
)

//go:embed status.lua
var statusLua string

var statusScript = redis.NewScript(stateLua + recordsLua + statusLua)

// Status is the state of a shared limit at one moment.
type Status struct {
	// The limits in force, which are zero while no process has work.
	backend.Limits
	Keys      []backend.Rules    // those that SetKey has given their own, by key
	Processes []Process          // those that hold or await slots, by name
	Pauses    []backend.KeyPause // by key
}

// A Process is one limiter's part in a [Status].
type Process struct {
	Name    string        // host name and process ID
	Limit   int           // the one that it was made with
	Slots   int           // that it holds
	Waiting int           // tasks, as of its last request
	Lease   time.Duration // that is left
}

// Status asks the server who holds the limit and who waits. It changes nothing.
// A process that only sits out a pause is not listed.
func (b *Backend) Status(ctx context.Context) (Status, error) {
	var reply struct {
		Limit, PerKey         int
		Rates, KeyRates, Keys []string
		Processes, Pauses     []struct {
			Process
			Key    string
			Micros int64
		}
	}
	text, err := b.run(ctx, statusScript).Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), &reply)
	}
	if err != nil {
		return Status{}, b.explain(err)
	}
	var s Status
	for _, p := range reply.Pauses {
		s.Pauses = append(s.Pauses, backend.KeyPause{Key: p.Key, For: duration(p.Micros)})
	}
	for _, p := range reply.Processes {
		p.Lease = duration(p.Micros)
		s.Processes = append(s.Processes, p.Process)
	}
	if len(s.Processes) > 0 {
		s.Limit, s.PerKey = reply.Limit, reply.PerKey
		if err := s.parseRules(reply.Rates, reply.KeyRates, reply.Keys); err != nil {
			return Status{}, b.explain(err)
		}
	}
	slices.SortFunc(s.Pauses, func(a, b backend.KeyPause) int { return cmp.Compare(a.Key, b.Key) })
	slices.SortFunc(s.Processes, func(a, b Process) int { return cmp.Compare(a.Name, b.Name) })
	return s, nil
}

func (s *Status) parseRules(rates, keyRates, keys []string) (err error) {
	if s.Rates, err = parseWindows(rates); err != nil {
		return err
	}
	if s.KeyRates, err = parseWindows(keyRates); err != nil {
		return err
	}
	for _, text := range keys {
		rules, err := parseRules(text)
		if err != nil {
			return err
		}
		s.Keys = append(s.Keys, rules)
	}
	for _, windows := range [][]backend.Window{s.Rates, s.KeyRates} {
		slices.SortFunc(windows, func(a, b backend.Window) int {
			return cmp.Or(cmp.Compare(a.Budget, b.Budget), cmp.Compare(a.Per, b.Per))
		})
	}
	slices.SortFunc(s.Keys, func(a, b backend.Rules) int { return cmp.Compare(a.Key, b.Key) })
	return nil
}
