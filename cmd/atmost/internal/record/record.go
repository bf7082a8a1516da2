// Package record builds the JSON objects that the commands print. It appends to
// a buffer instead of reflecting over a struct, because encoding a response
// body would otherwise cost as much as fetching it.
package record

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Fields is a run of JSON object members, each preceded by a comma. Names are
// written as given, so they must need no escaping.
type Fields []byte

const base64Suffix = "_base64"

// Raw adds a value that is already JSON, on one line.
func (f Fields) Raw(name, value string) Fields { return append(f.name(name), value...) }

// Object adds an object with these members.
func (f Fields) Object(name string, members Fields) Fields {
	return append(append(append(f.name(name), '{'), members[min(1, len(members)):]...), '}')
}

// Int adds a number.
func (f Fields) Int(name string, n int64) Fields { return strconv.AppendInt(f.name(name), n, 10) }

// Bool adds true or false.
func (f Fields) Bool(name string, b bool) Fields { return strconv.AppendBool(f.name(name), b) }

// String adds a string. Bytes that are not UTF-8 become U+FFFD.
func (f Fields) String(name, s string) Fields { return quote(f.name(name), []byte(s)) }

// Bytes adds b without loss: as a string if it is UTF-8, and otherwise in
// base64 under name + "_base64".
func (f Fields) Bytes(name string, b []byte) Fields {
	if utf8.Valid(b) {
		return quote(f.name(name), b)
	}
	f = append(f.name(name+base64Suffix), '"')
	return append(base64.StdEncoding.AppendEncode(f, b), '"')
}

func (f Fields) name(name string) Fields {
	return append(append(append(f, ',', '"'), name...), '"', ':')
}

// spellings holds how each ASCII byte is written in a string: the bytes from the
// lowest, and their number in the highest. Copying these whole needs no branch,
// which is what counts in a body that is itself JSON, with a quote every few bytes.
var spellings = func() (all [utf8.RuneSelf]uint64) {
	for c := range all {
		text := []byte{byte(c)}
		if i := strings.IndexByte("\"\\\n\r\t", byte(c)); i >= 0 {
			text = []byte{'\\', `"\nrt`[i]}
		} else if c < ' ' || c > '~' {
			text = appendEscape(nil, rune(c))
		}
		word := [8]byte{7: byte(len(text))}
		copy(word[:], text)
		all[c] = binary.LittleEndian.Uint64(word[:])
	}
	return all
}()

func appendEscape(dst []byte, r rune) []byte {
	return hex.AppendEncode(append(dst, '\\', 'u'), []byte{byte(r >> 8), byte(r)})
}

// Quote appends s as a JSON string, as [Fields.String] does.
func Quote(dst []byte, s string) []byte { return quote(dst, []byte(s)) }

func quote(dst, s []byte) []byte {
	dst = append(slices.Grow(dst, len(s)+len(s)/8+16), '"')
	return append(escape(dst, s), '"')
}

// escape also escapes DEL and the C1 controls, which a terminal would obey, and
// U+2028 and U+2029, at which some readers split lines.
func escape(dst, s []byte) []byte {
	var block asciiBlock
	for len(s) > 0 {
		if s[0] < utf8.RuneSelf {
			read, written := block.fill(s)
			dst, s = append(dst, block[:written]...), s[read:]
			continue
		}
		r, size := utf8.DecodeRune(s)
		if r > 0x9f && r != 0x2028 && r != 0x2029 && size > 1 {
			dst = append(dst, s[:size]...)
		} else {
			dst = appendEscape(dst, r)
		}
		s = s[size:]
	}
	return dst
}

// An asciiBlock has room for a spelling at any offset that fits in a byte, so
// filling it needs no bounds checks.
type asciiBlock [256 + 8]byte

// fill spells the ASCII bytes at the start of s, as many as are sure to fit.
func (b *asciiBlock) fill(s []byte) (read int, written uint8) {
	s = s[:min(len(s), 255/len(`\u0000`))]
	for i, c := range s {
		if c >= utf8.RuneSelf {
			return i, written
		}
		w := spellings[c]
		binary.LittleEndian.PutUint64(b[written:], w)
		written += uint8(w >> 56)
	}
	return len(s), written
}
