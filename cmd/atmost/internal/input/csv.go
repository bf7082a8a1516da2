package input

import (
	"cmp"
	"errors"
	"iter"
	"strings"
)

// A CSV splits rows into cells, which may be in a spreadsheet's quotes.
// encoding/csv cannot serve: it hides the original text, reads ahead of a live
// pipe, and lets one stray quote swallow the rest of the list.
type CSV struct {
	Separator byte
	Padding   string // the characters that may precede a cell's opening quote

	// Trim, if set, is applied to what is not in quotes.
	Trim func(string) string
}

var (
	errOpenQuote  = errors.New("a quote is not closed")
	errAfterQuote = errors.New("text follows a closing quote")
)

// Split returns the cells of row. A quote that does not start a cell
// is text, as in 5" disk.
//
// With an error the cells are a best reading: text after a closing quote joins
// its cell, and a quote that is not closed is text.
func (f CSV) Split(row string) ([]string, error) { return f.split(row, false) }

// Readings yields the ways in which row may have been meant, the likeliest first.
// Many tables are written with no quoting, so that a cell may just start with a quote.
func (f CSV) Readings(row string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		cells, err := f.Split(row)
		if !yield(cells) || !strings.Contains(row, `"`) {
			return
		}
		if err != nil {
			if cells, _ = f.split(row, true); !yield(cells) {
				return
			}
		}
		yield(f.SplitPlainly(row))
	}
}

// SplitPlainly is Split with every quote as text.
func (f CSV) SplitPlainly(row string) []string {
	cells := strings.Split(row, string(rune(f.Separator)))
	for i := 0; f.Trim != nil && i < len(cells); i++ {
		cells[i] = f.Trim(cells[i])
	}
	return cells
}

// With wary, quotes that do not enclose a whole cell are text.
func (f CSV) split(row string, wary bool) (cells []string, err error) {
	cells = make([]string, 0, 1+strings.Count(row, string(rune(f.Separator))))
	for more := true; more; {
		var inside, plain string
		if rest, quoted := strings.CutPrefix(strings.TrimLeft(row, f.Padding), `"`); quoted {
			text, after, closed := cutQuoted(rest)
			whole := after == "" || after[0] == f.Separator
			if !closed {
				err = errOpenQuote
			} else if !whole {
				err = cmp.Or(err, errAfterQuote)
			}
			if closed && (whole || !wary) {
				inside, row = text, after
			}
		}
		plain, row, more = strings.Cut(row, string(rune(f.Separator)))
		if f.Trim != nil {
			plain = f.Trim(plain)
		}
		cells = append(cells, strings.ReplaceAll(inside, `""`, `"`)+plain)
	}
	return cells, err
}

// ReadRow reads the row that starts with first, and goes on in rest while a quote
// is open. The row is first alone if the quote is never closed, or if isOneRow
// says no to the lines up to its end: two stray quotes look just like a cell.
func (f CSV) ReadRow(first Line, rest *Cursor, isOneRow func(lines []string) bool) Line {
	if !f.mayEndInQuotes(first.Text) {
		return first
	}
	_, err := f.Split(first.Text)
	var more []Line
	texts := []string{first.Text}
	for size := len(first.Text); errors.Is(err, errOpenQuote); {
		line, ok := rest.Next()
		if ok {
			more, texts, size = append(more, line), append(texts, line.Text), size+len(line.Text)+16
		}
		// Within a quoted cell, a lone quote can only be the cell's end.
		_, after, closes := cutQuoted(line.Text)
		if after = strings.TrimLeft(after, " "); !ok || line.Err != nil || size > MaxLine || closes && after != "" && after[0] != f.Separator {
			rest.Unread(more)
			return first
		}
		if closes {
			_, err = f.Split(after)
		}
	}
	if more != nil && !isOneRow(texts) {
		rest.Unread(more)
		return first
	}
	first.Text = strings.Join(texts, "\n")
	return first
}

// mayEndInQuotes is false for most rows, and cheaper than Split: in a cell that is
// open, the last odd run of quotes is the one that starts it.
func (f CSV) mayEndInQuotes(row string) bool {
	for {
		end := strings.LastIndexByte(row, '"') + 1
		if end == 0 {
			return false
		}
		if row = strings.TrimRight(row[:end], `"`); (end-len(row))%2 == 1 {
			row = strings.TrimRight(row, f.Padding)
			return row == "" || row[len(row)-1] == f.Separator
		}
	}
}

// EndsAreRows reports whether the first and the last of lines each have, with quotes
// as text, all the cells that lines have as one row. Few cells hold a tab, so with
// that separator they are rows.
func (f CSV) EndsAreRows(lines []string) bool {
	cells, _ := f.Split(strings.Join(lines, "\n"))
	return min(len(f.SplitPlainly(lines[0])), len(f.SplitPlainly(lines[len(lines)-1]))) >= len(cells)
}

// cutQuoted cuts text at its first quote that is not doubled.
func cutQuoted(text string) (inside, after string, found bool) {
	for i := 0; i < len(text); i++ {
		if text[i] != '"' {
			continue
		}
		if i++; i == len(text) || text[i] != '"' {
			return text[:i-1], text[i:], true
		}
	}
	return text, "", false
}
