package record

import "iter"

// A Member says where one member of an object is in its text.
type Member struct {
	Name, NameEnd int // with its quotes
	Value, End    int
}

// Members yields the members of a valid object, or those that are whole of the start
// of one. Decoding it would cost several times as much, and round its numbers.
func Members[T string | []byte](text T) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		var m Member
		depth, last := 0, 0 // last is the end of what was read, without white space
		for i := 0; i < len(text); i++ {
			c := text[i]
			switch {
			case c <= ' ':
				continue
			case depth != 1:
			case c == ',' || c == '}':
				if m.End = last; m.Value > 0 && !yield(m) {
					return
				}
				m = Member{}
			case m.Name == 0:
				m.Name = i
			case m.NameEnd == 0:
				m.NameEnd = last
			case m.Value == 0:
				m.Value = i
			}
			switch c {
			case '"':
				for i++; i < len(text) && text[i] != '"'; i++ {
					if text[i] == '\\' {
						i++
					}
				}
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
			last = i + 1
		}
	}
}
