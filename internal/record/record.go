// Package record builds the JSON objects that the commands print. It appends to
// a buffer instead of reflecting over a struct, because encoding a response
// body would otherwise cost as much as fetching it.
package record

import (
	"encoding/base64"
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

// verbatim marks the bytes that stand for themselves in a JSON string.
var verbatim = func() (is [256]bool) {
	for c := ' '; c <= '~'; c++ {
		is[c] = c != '"' && c != '\\'
	}
	return is
}()

// quote also escapes DEL and the C1 controls, which a terminal would obey, and
// U+2028 and U+2029, at which some readers split lines.
func quote(dst, s []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		if verbatim[s[i]] {
			i++
			continue
		}
		r, size := utf8.DecodeRune(s[i:])
		if r > 0x9f && r != 0x2028 && r != 0x2029 && size > 1 {
			i += size
			continue
		}
		dst = append(dst, s[start:i]...)
		switch r {
		case '"', '\\':
			dst = append(dst, '\\', byte(r))
		case '\n':
			dst = append(dst, '\\', 'n')
		case '\r':
			dst = append(dst, '\\', 'r')
		case '\t':
			dst = append(dst, '\\', 't')
		default:
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
		i += size
		start = i
	}
	return append(append(dst, s[start:]...), '"')
}
