// Package record builds the JSON objects that the commands print. It appends to
// a buffer instead of reflecting over a struct, because encoding a response
// body would otherwise cost as much as fetching it.
package record

import (
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Fields is a run of JSON object members, each preceded by a comma. Names are
// written as given, so they must need no escaping.
type Fields []byte

// Raw adds a value that is already JSON, on one line.
func (f Fields) Raw(name, value string) Fields { return append(f.name(name), value...) }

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
	f = append(f.name(name+"_base64"), '"')
	return append(base64.StdEncoding.AppendEncode(f, b), '"')
}

func (f Fields) name(name string) Fields {
	return append(append(append(f, ',', '"'), name...), '"', ':')
}

// short holds the letter that follows the backslash, for the bytes that have one.
var short = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// plainBytes returns how many of w's eight bytes, from the lowest, are printable
// ASCII that needs no escape. A borrow or carry can spoil only higher bytes than
// the first that is not.
func plainBytes(w uint64) int {
	const each = 0x0101010101010101
	marks := w | (w + each) | (w - ' '*each) | ((w ^ '"'*each) - each) | ((w ^ '\\'*each) - each)
	return bits.TrailingZeros64(marks&(0x80*each)) / 8
}

// quote also escapes DEL and the C1 controls, which a terminal would obey, and
// U+2028 and U+2029, at which some readers split lines.
func quote(dst, s []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(slices.Grow(dst, len(s)+len(s)/8+16), '"')
	for len(s) > 0 {
		if len(s) >= 8 {
			w := binary.LittleEndian.Uint64(s)
			n := plainBytes(w)
			dst, s = binary.LittleEndian.AppendUint64(dst, w)[:len(dst)+n], s[n:]
			if n == 8 {
				continue
			}
		}
		if letter := short[s[0]]; letter != 0 {
			dst, s = append(dst, '\\', letter), s[1:]
			continue
		}
		r, size := utf8.DecodeRune(s)
		if r >= ' ' && r <= '~' || r > 0x9f && r != 0x2028 && r != 0x2029 && size > 1 {
			dst = append(dst, s[:size]...)
		} else {
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
		s = s[size:]
	}
	return append(dst, '"')
}
