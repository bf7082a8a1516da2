package redislimit

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost/backend"
)

// wire.lua is this file's other half, and uses the same names. Versions meet
// under one name in a rolling deployment, and one's script sends messages to
// another's members, so the first line of an update is fixed.

var (
	//go:embed state.lua
	stateLua string
	//go:embed steady.lua
	steadyLua string
	//go:embed records.lua
	recordsLua string
	//go:embed windows.lua
	windowsLua string
	//go:embed keyrates.lua
	keyRatesLua string
	//go:embed rules.lua
	rulesLua string
	//go:embed slots.lua
	slotsLua string
	//go:embed wire.lua
	wireLua string
	//go:embed exchange.lua
	exchangeLua string

	exchangeScript = sync.OnceValue(func() *redis.Script {
		return newScript(fmt.Sprintln("local LONGEST_PAUSE =", micros(longestPause)) +
			stateLua + steadyLua + recordsLua + windowsLua + keyRatesLua + slotsLua + wireLua + rulesLua + exchangeLua)
	})
)

// newScript writes the value of each `local NAME = literal` in place of its name. Lua 5.1
// has no constants, and every run would pay for each function that captures one.
func newScript(source string) *redis.Script {
	values := map[string]string{}
	declaration := regexp.MustCompile(`(?m)^local ([A-Z_, ]+) = ((?:(?:'\w+'|-?\d+)(?:, )?)+) *(?:--.*)?$`)
	for _, m := range declaration.FindAllStringSubmatch(source, -1) {
		literals := strings.Split(m[2], ", ")
		for i, name := range strings.Split(m[1], ", ") {
			values[name] = literals[i]
		}
	}
	return redis.NewScript(regexp.MustCompile(`\b[A-Z_]+\b`).ReplaceAllStringFunc(declaration.ReplaceAllString(source, ""),
		func(word string) string { return cmp.Or(values[word], word) }))
}

// longestPause caps a shared pause, which outlives the process that set it. If
// the downstream meant more, it says so again to the first task that asks.
const longestPause = time.Hour

// The script's errors that are not outages begin with these words.
const (
	codeUnknown = "UNKNOWN" // the server has lost the member's record, or writes to it
	codeExpired = "EXPIRED" // the request's oldExpiry has passed

	codeForgotten = "FORGOTTEN" // the server lacks rules that the member has heard of
	codeOlder     = "OLDER"     // the request has rules, and the member that is named knows none
)

// A serverTime is microseconds on the server's clock. A member hands such
// times back, and never compares them with its own clock.
type serverTime int64

// A request is all that a member has to say since the last one that succeeded.
type request struct {
	member    string
	seq       int64
	epoch     serverTime // of the member's record, or 0 to make one
	acked     int64      // seq of the last request that succeeded
	lease     time.Duration
	backlog   int
	leaving   bool // the record is to go; only if final
	override  override
	oldExpiry serverTime // to make a record: the end of the lease that the server forgot
	label     string
	limits    string
	pauses    map[string]time.Time
	batches   []batchCounts
	spends    []backend.Spend
	spent     int64 // how many spends came before those
	rules     []*ruleCall
	heard     rulesVersion
	heardKey  string // of the last call that was heard
	paused    bool   // the member asks which pauses have been cleared

	// These are not sent.
	final          bool // the member has no claims left
	sent, deadline time.Time
	copies         atomic.Int32 // written to a socket; go-redis resends without saying so
}

// batchCounts are a batch's counters as they were when a request was made.
type batchCounts struct {
	batch                     *batch
	started, holding, waiting int64
}

// args needs no lock: of a batch it reads only what never changes.
func (r *request) args() []any {
	const headerFields, pauseFields, batchFields = 14, 2, 7
	args := append(make([]any, 0, headerFields+pauseFields*len(r.pauses)+batchFields*len(r.batches)),
		r.member, (*countedSeq)(r), int64(r.epoch), r.acked, micros(r.lease), r.backlog, r.leaving,
		exact(r.override.limit), int64(r.override.at), int64(r.oldExpiry), r.label, r.limits, len(r.pauses), len(r.batches))
	for key, ends := range r.pauses {
		args = append(args, key, micros(max(time.Until(ends), 1)))
	}
	for _, c := range r.batches {
		k := c.batch.kind
		args = append(args, c.batch.number, k.key, exact(k.weight), k.resumed, c.started, c.holding, c.waiting)
	}
	for _, c := range r.batches {
		for _, cost := range c.batch.costs {
			args = append(args, "cost", c.batch.number, url.QueryEscape(cost.Name), exact(cost.Units))
		}
	}
	for i, s := range r.spends {
		args = append(args, "spend", r.spent+int64(i)+1, s.Key, url.QueryEscape(s.Name), exact(s.Change), s.At)
	}
	for _, call := range r.rules {
		args = append(args, "rule", call.key, call.text, int64(call.at))
	}
	if r.heard.born != 0 {
		args = append(args, "heard", int64(r.heard.born), int64(r.heard.latest), r.heardKey)
	}
	if r.paused {
		args = append(args, "paused")
	}
	return args
}

// countedSeq is a request's seq as an argument, which counts each time it is written.
type countedSeq request

func (s *countedSeq) MarshalBinary() ([]byte, error) {
	s.copies.Add(1)
	return strconv.AppendInt(nil, s.seq, 10), nil
}

func (s *countedSeq) String() string { return strconv.FormatInt(s.seq, 10) }

// mayArriveLate reports whether a copy of r, which ended with err, has had no reply.
func (r *request) mayArriveLate(err error) bool {
	_, refused := errors.AsType[redis.Error](err)
	copies := r.copies.Load()
	return copies > 1 || copies == 1 && err != nil && !refused
}

func (b *Backend) send(ctx context.Context, r *request) (update, error) {
	keys, args := []string{b.key}, r.args()
	text, err := b.call(ctx, func(ctx context.Context) *redis.Cmd {
		cmd := exchangeScript().EvalSha(ctx, b.client, keys, args...)
		if redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
			r.copies.Add(-1) // that one has had its reply
			cmd = exchangeScript().Eval(ctx, b.client, keys, args...)
		}
		return cmd
	}).Text()
	if err != nil {
		return update{}, err
	}
	return parseUpdate(text)
}

// An update is what the server tells a member, in a reply or a message.
type update struct {
	epoch     serverTime
	expires   serverTime
	pollAfter time.Duration // when to call again for the sake of waiting claims; negative if never
	override  override
	batches   []batchUpdate
	version   rulesVersion
	rules     []*ruleCall // only in a reply: those that the member had not heard of
	until     serverTime  // likewise: the stamp of the last of those, if there are more
	cleared   []string    // likewise: keys whose pauses were ended early
	elsewhere int         // likewise: the slots that other members hold
}

type batchUpdate struct {
	number     int64
	granted    int64
	parkedFrom int64 // claims beyond this many wait for their key; negative if none does
	excess     int64 // holders that did not fit when the member's record was made again
	pause      time.Duration
	chargedAt  serverTime
	heldFor    time.Duration // by its key's windows; 0 if that is full, and negative if the parked only wait their turn
}

func parseUpdate(text string) (update, error) {
	first, extras, _ := strings.Cut(text, "\n")
	in := numberReader{rest: first}
	u := update{
		epoch:     serverTime(in.next()),
		expires:   serverTime(in.next()),
		pollAfter: duration(in.next()),
		override:  override{limit: int(in.next()), at: serverTime(in.next())},
	}
	for in.rest != "" && !in.failed {
		u.batches = append(u.batches, batchUpdate{
			number:     in.next(),
			granted:    in.next(),
			parkedFrom: in.next(),
			excess:     in.next(),
			pause:      min(duration(in.next()), longestPause), // another version's script may have sent it
		})
	}
	if in.failed || !u.parseExtras(extras) {
		return update{}, fmt.Errorf("unexpected reply %.80q", text)
	}
	return u, nil
}

// parseExtras reads the lines after the first, and reports whether they are well formed.
func (u *update) parseExtras(text string) bool {
	batches := u.batches // their lines come in the same order
	for line := range strings.Lines(text) {
		word, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		in := numberReader{rest: rest}
		var err error
		switch word {
		case "batch":
			number, at, heldFor := in.next(), serverTime(in.next()), duration(in.next())
			if i := slices.IndexFunc(batches, func(b batchUpdate) bool { return b.number == number }); i >= 0 {
				batches[i].chargedAt, batches[i].heldFor, batches = at, heldFor, batches[i:]
			}
		case "rules":
			u.version = rulesVersion{born: serverTime(in.next()), latest: serverTime(in.next())}
		case "until":
			u.until = serverTime(in.next())
		case "rule":
			at := serverTime(in.next())
			var rules backend.Rules
			rules, err = parseRules(in.rest)
			u.rules = append(u.rules, &ruleCall{key: rules.Key, text: in.rest, at: at})
		case "elsewhere":
			u.elsewhere = int(in.next())
		case "cleared":
			rest, err = url.QueryUnescape(rest)
			u.cleared = append(u.cleared, rest)
		}
		if in.failed || err != nil {
			return false
		}
	}
	return true
}

// A numberReader reads integers that have a space between them.
type numberReader struct {
	rest   string
	failed bool // one was missing or malformed
}

func (r *numberReader) next() int64 {
	word, rest, _ := strings.Cut(r.rest, " ")
	n, err := strconv.ParseInt(word, 10, 64)
	r.rest, r.failed = rest, r.failed || err != nil
	return n
}

// encodeLimits writes "LIMIT PERKEY RATE...; KEYRATE...", for parseLimits in records.lua.
// The semicolon is there only if the first version could not keep the limits.
func encodeLimits(limits backend.Limits) string {
	text := fmt.Sprintf("%d %d%s", exact(limits.Limit), exact(limits.PerKey), encodeWindows(limits.Rates))
	if len(limits.KeyRates) > 0 || slices.ContainsFunc(limits.Rates, func(w backend.Window) bool { return w.Budget != "" }) {
		text += ";" + encodeWindows(limits.KeyRates)
	}
	return text
}

// encodeWindows writes " UNITS/PER" for a rate, and " UNITS/PER/NAME" for a budget.
func encodeWindows(windows []backend.Window) string {
	var text []byte
	for _, w := range windows {
		if text = fmt.Appendf(text, " %d/%d", exact(w.Starts), micros(w.Per)); w.Budget != "" {
			text = fmt.Appendf(text, "/%s", url.QueryEscape(w.Budget))
		}
	}
	return string(text)
}

func parseWindows(words []string) (windows []backend.Window, err error) {
	for _, word := range words {
		in := numberReader{rest: strings.Replace(word, "/", " ", 2)}
		w := backend.Window{Starts: int(in.next()), Per: duration(in.next())}
		if w.Budget, err = url.QueryUnescape(in.rest); err != nil || in.failed {
			return nil, fmt.Errorf("unexpected window %.80q", word)
		}
		windows = append(windows, w)
	}
	return windows, nil
}

// encodeRules writes "KEY SLOTS 0 RATE...", or after ResetKey the key alone.
func encodeRules(rules backend.Rules) string {
	key := url.QueryEscape(rules.Key)
	if rules.Key != "" && rules.Slots == 0 {
		return key
	}
	return fmt.Sprintf("%s %d 0%s", key, exact(rules.Slots), encodeWindows(rules.Rates))
}

func parseRules(text string) (rules backend.Rules, err error) {
	key, limits, _ := strings.Cut(text, " ")
	if rules.Key, err = url.QueryUnescape(key); err != nil || limits == "" {
		return rules, err
	}
	in := numberReader{rest: limits}
	if rules.Slots, _ = int(in.next()), in.next(); in.failed {
		return rules, fmt.Errorf("unexpected rules %.80q", text)
	}
	rules.Rates, err = parseWindows(strings.Fields(in.rest))
	return rules, err
}

// exact caps a number, such as math.MaxInt for "no limit", at what the scripts
// can count and print exactly.
func exact[N int | int64](n N) int64 { return min(max(int64(n), 1-1e14), 1e14-1) }

// micros rounds up.
func micros(d time.Duration) int64 { return exact((d - 1).Microseconds() + 1) }

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }
