package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/maphash"
	"math"
	"slices"
	"sort"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

// This file tells apart the records of equal items. Their keys differ only by the
// order that the items had, which may have changed. A record's "row" or "id" is no
// part of the key, but says whose it is.

// A Label is the hash of a "row" or an "id", or 0 for neither.
type Label uint64

const firstID Label = 1 << 63 // the rows are below it

var labelSeed = maphash.MakeSeed()

// LabelOf returns the label of an item that these fields describe.
func LabelOf(fields record.Fields) Label {
	name, value, _ := bytes.Cut(bytes.TrimPrefix(fields, []byte(",")), []byte(":"))
	return hashLabel(name, value)
}

func hashLabel(name, value []byte) Label {
	switch string(name) {
	case `"row"`:
		return Label(maphash.Bytes(labelSeed, value))&^firstID | 1
	case `"id"`:
		// Another tool may have spelled it its own way.
		if bytes.ContainsAny(value, `\ `) {
			var decoded any
			d := json.NewDecoder(bytes.NewReader(value))
			d.UseNumber()
			_ = d.Decode(&decoded)
			var plain bytes.Buffer
			e := json.NewEncoder(&plain)
			e.SetEscapeHTML(false)
			_ = e.Encode(decoded)
			value = bytes.TrimSpace(plain.Bytes())
		}
		return Label(maphash.Bytes(labelSeed, value)) | firstID
	}
	return 0
}

// findLabel returns a record's label, and its member. With none, that is "url", which
// follows the label and precedes any body; or failing that the zero Member.
func findLabel(text []byte) (Label, record.Member) {
	for m := range record.Members(text) {
		name := text[m.Name:m.NameEnd]
		if l := hashLabel(name, text[m.Value:m.End]); l != 0 || string(name) == `"url"` {
			return l, m
		}
	}
	return 0, record.Member{}
}

// withLabel returns a record with the label in fields, in place of its own.
func withLabel(text []byte, fields record.Fields) []byte {
	old, m := findLabel(text)
	rest, more := text[m.Name:], m.Name > 0
	if old != 0 {
		rest, more = bytes.CutPrefix(bytes.TrimLeft(text[m.End:], " \t"), []byte(","))
	}
	switch {
	case !more: // its "url" has been filtered out
		return text
	case len(fields) == 0:
		return slices.Concat(text[:m.Name], rest)
	}
	return slices.Concat(text[:m.Name], fields[1:], []byte(","), rest)
}

// labels are those of the records that a File held when it was opened.
type labels struct {
	of []Label // by Position-1; nil until they are needed

	// These spare going through a crowd of equal items' records for each of them.
	sorted map[Position][]indexed // by label, under the position of the first by key
	taken  map[query]int          // how many that a query finds first have been taken
}

type query struct {
	first     Position
	low, high Label
}

const crowd = 16

// A Match is how far a record is an item's.
type Match uint8

const (
	NoMatch Match = iota
	Spare         // it is another item's if that is in the list, and else the item's as it was before an edit
	Own           // it has the item's label
)

// Match returns the key of the best record for an item with the label l, among those
// of k and its repeats that Find has not been asked for. Of equals it prefers k's. An
// id never gets the record of another id.
func (f *File) Match(k Key, l Label) (Key, Match, error) {
	equals := f.equals(k)
	if len(equals) == 0 {
		return k, NoMatch, nil
	}
	if err := f.loadLabels(); err != nil {
		return k, NoMatch, err
	}
	if own, ok := f.untaken(k, equals, l, l); ok {
		return own, Own, nil
	}
	high := Label(math.MaxUint64)
	if l >= firstID {
		high = firstID - 1
	}
	if spare, ok := f.untaken(k, equals, 0, high); ok {
		return spare, Spare, nil
	}
	return k, NoMatch, nil
}

func (f *File) loadLabels() error {
	if f.labels.of != nil {
		return nil
	}
	f.labels = labels{make([]Label, len(f.states)), map[Position][]indexed{}, map[query]int{}}
	return scan(f.file, func(i int, l line) error {
		if i < len(f.labels.of) {
			f.labels.of[i], _ = findLabel(l.text)
		}
		return nil
	})
}

// untaken returns one of equals whose label is from low to high.
func (f *File) untaken(k Key, equals []indexed, low, high Label) (Key, bool) {
	label := func(r indexed) Label { return f.labels.of[r.position-1] }
	if _, p := f.lookUp(k); p != 0 && !f.lines.found.has(p) && low <= f.labels.of[p-1] && f.labels.of[p-1] <= high {
		return k, true
	}
	s := query{equals[0].position, low, high}
	sorted := f.labels.sorted[s.first]
	if sorted == nil {
		sorted = slices.Clone(equals)
		slices.SortStableFunc(sorted, func(a, b indexed) int { return cmp.Compare(label(a), label(b)) })
		if len(sorted) > crowd {
			f.labels.sorted[s.first] = sorted
		}
	}
	sorted = sorted[sort.Search(len(sorted), func(i int) bool { return label(sorted[i]) >= low }):]
	for i := f.labels.taken[s]; i < len(sorted) && label(sorted[i]) <= high; i++ {
		if !f.lines.found.has(sorted[i].position) {
			return sorted[i].key, true
		}
		if i >= crowd {
			f.labels.taken[s] = i + 1
		}
	}
	return k, false
}
