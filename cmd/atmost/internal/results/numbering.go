package results

import (
	"slices"
	"strconv"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
)

// A numbering keeps the "line" of earlier records true to a list that may have
// been edited since. An item that is not known to be in the list has line 0.
type numbering struct {
	lines   []uint32 // by Position-1
	found   positions
	changed positions
	reached uint32 // the last line that has been read
	ended   bool   // and there are no more
}

// note takes an item of the list, and its record's position or 0.
func (n *numbering) note(p Position, line uint32) {
	if n.reached = max(n.reached, line); p != 0 {
		n.found.add(p)
		n.set(p, line)
	}
}

func (n *numbering) set(p Position, line uint32) {
	if n.lines[p-1] != line {
		n.lines[p-1] = line
		n.changed.add(p)
	}
}

// settle deals with the records that no item has claimed. If the run stopped early
// they keep their lines, unless the part that was read shows an edit. An empty list
// is more likely a mistake than an edit.
func (n *numbering) settle(obsolete positions) {
	var unclaimed positions
	edited := n.ended && n.reached > 0 || n.changed != nil
	for i, line := range n.lines {
		if p := Position(i + 1); line != 0 && !n.found.has(p) && !obsolete.has(p) {
			unclaimed.add(p)
			edited = edited || line <= n.reached
		}
	}
	for i := range n.lines {
		if p := Position(i + 1); edited && unclaimed.has(p) {
			n.set(p, 0)
		}
	}
}

// apply returns text, the record at p or its start, with its line up to date.
func (n *numbering) apply(p Position, text []byte) []byte {
	if !n.changed.has(p) {
		return text
	}
	return withValue(text, `"line"`, strconv.AppendUint(nil, uint64(n.lines[p-1]), 10))
}

// withValue returns a record with another value for the member of this quoted name.
// All else stays as it is, however another tool has spaced or ordered it.
func withValue(text []byte, name string, value []byte) []byte {
	for m := range record.Members(text) {
		if string(text[m.Name:m.NameEnd]) == name {
			return slices.Concat(text[:m.Value], value, text[m.End:])
		}
	}
	return text
}
