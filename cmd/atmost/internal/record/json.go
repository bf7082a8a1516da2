package record

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
	"unicode/utf8"
)

// This file puts JSON from elsewhere in a record as it is, but on one line. It is not
// decoded, so its numbers keep their digits and its members their order.

const bom = "\ufeff"

// maxDepth keeps a record readable: jq 1.6 stops at 256 levels, and counts an object as two.
const maxDepth = 127

func isJSON(text []byte) bool {
	text = bytes.TrimPrefix(text, []byte(bom))
	if !json.Valid(text) || !utf8.Valid(text) {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth == 0
}

// JSON adds the value that text spells, and reports whether it spells one.
func (f Fields) JSON(name string, text []byte) (Fields, bool) {
	if !isJSON(text) {
		return f, false
	}
	return Compact(f.name(name), text), true
}

// Compact appends valid JSON without its white space.
func Compact(dst, text []byte) []byte { return new(compactor).append(dst, text) }

// checking is held while a Long is whole in memory, which the standard library needs
// to check it. Tasks run by the hundred, and this leaves room for just one of theirs.
var checking sync.Mutex

// AsJSON makes l a member of that name with the value that it spells, if it spells one.
// The error is the store's.
func (l *Long) AsJSON(name string) error {
	if l.binary {
		return nil
	}
	s := workspaces.Get().(*workspace)
	defer workspaces.Put(s)
	text := s.raw[:]
	if l.size > pieceSize {
		checking.Lock()
		defer checking.Unlock()
		text = make([]byte, l.size)
	}
	l.data.Rewind()
	n, err := io.ReadFull(&l.data, text[:l.size])
	if l.json = err == nil && isJSON(text[:n]); l.json {
		l.name = name
	}
	return err
}

// A compactor is given valid JSON in pieces of whole characters.
type compactor struct{ quoted, escaped bool }

// append escapes the same characters as a string of a record does.
func (c *compactor) append(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b > '~':
			_, size := utf8.DecodeRune(text[i:])
			if c.quoted { // or else it is a byte-order mark
				dst = escape(dst, text[i:i+size])
			}
			i += size - 1
		case b > ' ' || c.quoted:
			c.quoted = c.quoted != (b == '"' && !c.escaped)
			c.escaped = b == '\\' && !c.escaped
			dst = append(dst, b)
		}
	}
	return dst
}
