package joblist

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// Columns splits each value at sep: one character, or else a regular
// expression. Spaces around a column are dropped, as are empty rows. A header
// in quotes shows that the table quotes its cells, whatever its separator.
func Columns(items Items, sep string, header bool) (Items, error) {
	quotes := false
	split, err := splitter(sep, &quotes)
	if err != nil {
		return nil, err
	}
	return func(yield func(Item, error) bool) {
		for item, err := range items {
			if err == nil && item.Err == nil {
				quotes = quotes || header && strings.HasPrefix(item.Text, `"`)
				columns, err := splitAll(item.Value.Values(), split)
				if err == nil && strings.Join(columns, "") == "" {
					continue
				}
				item.Value, item.Err = newJob(columns...), err
				header = false
			}
			if !yield(item, err) {
				return
			}
		}
	}, nil
}

func splitAll(values []string, split func(string) ([]string, error)) (all []string, err error) {
	for _, value := range values {
		columns, err := split(value)
		if err != nil {
			return nil, err
		}
		for _, column := range columns {
			all = append(all, strings.Trim(column, " \t"))
		}
	}
	return all, nil
}

// tableFormat returns the format of a table with that separator, if it is one that
// spreadsheets write. Unless they always quote, a quote is text in a row of one line.
func tableFormat(sep string) (format input.CSV, alwaysQuotes, ok bool) {
	switch sep {
	case ",", ";":
		return input.CSV{Separator: sep[0], Padding: " \t"}, true, true
	case "\t", `\t`:
		return input.CSV{Separator: '\t', Padding: " "}, false, true
	case "|", `\|`:
		return input.CSV{Separator: '|', Padding: " \t"}, false, true
	}
	return format, false, false
}

var (
	errQuote       = errors.New("a quoted column does not end at a separator")
	errStrayQuotes = errors.New("these lines are in one pair of quotes, but each looks like a row; if they are rows, quote those cells and double the quote within")
)

// joinRows makes one line of those that a quoted cell spans.
func joinRows(lines iter.Seq2[input.Line, error], sep string) iter.Seq2[input.Line, error] {
	format, alwaysQuotes, ok := tableFormat(sep)
	if !ok {
		return lines
	}
	return func(yield func(input.Line, error) bool) {
		in, stop := input.NewCursor(lines)
		defer stop()
		var above string // the last good row
		isOneRow := func(lines []string) bool {
			if !alwaysQuotes && format.EndsAreRows(lines) {
				return false
			}
			usual, _ := splitRow(format, alwaysQuotes, above)
			cells, _ := format.Split(strings.Join(lines, "\n"))
			return len(usual) < 2 || len(cells) == len(usual) || commonWidth(format, lines) != len(usual)
		}
		for line, ok := in.Next(); ok; line, ok = in.Next() {
			line = format.ReadRow(line, in, isOneRow)
			if line.Err = cmp.Or(line.Err, checkRow(format, line.Text, above == "")); line.Err == nil && line.Text != "" {
				above = line.Text
			}
			if !yield(line, nil) {
				return
			}
		}
		if err := in.Err(); err != nil {
			yield(input.Line{}, err)
		}
	}
}

// commonWidth returns how many cells each of lines has with quotes as text, or 0
// if they differ.
func commonWidth(format input.CSV, lines []string) int {
	width := len(format.SplitPlainly(lines[0]))
	if slices.ContainsFunc(lines, func(line string) bool { return line != "" && len(format.SplitPlainly(line)) != width }) {
		return 0
	}
	return width
}

// checkRow refuses a row of several lines if reading it either way could run the
// wrong jobs: each line is shaped like a row, and the separators in quotes are not
// those of prose, which have a space after them.
func checkRow(format input.CSV, row string, isFirst bool) error {
	if !strings.Contains(row, "\n") {
		return nil
	}
	cells, err := format.Split(row)
	if err != nil {
		return errQuote
	}
	lines := strings.FieldsFunc(row, func(r rune) bool { return r == '\n' })
	if width := commonWidth(format, lines); width < 2 || width != len(cells) && !isFirst {
		return nil
	}
	sep, quoted := string(rune(format.Separator)), strings.Join(cells, "\n")
	spaced := strings.Count(quoted, sep+" ")
	tableIsSpaced := strings.Count(row, sep+" ") > spaced
	if strings.Count(quoted, sep) > spaced || tableIsSpaced && len(lines) > 2 {
		return errStrayQuotes
	}
	return nil
}

func splitRow(format input.CSV, alwaysQuotes bool, row string) ([]string, error) {
	spans := strings.Contains(row, "\n")
	if !alwaysQuotes && !spans {
		return format.SplitPlainly(row), nil
	}
	columns, err := format.Split(row)
	switch {
	case err == nil:
		return columns, nil
	case spans: // as an item from -0 or ::: may
		return format.SplitPlainly(row), nil
	}
	return nil, errQuote
}

func splitter(sep string, quotes *bool) (func(string) ([]string, error), error) {
	if format, alwaysQuotes, isTable := tableFormat(sep); isTable {
		return func(row string) ([]string, error) { return splitRow(format, alwaysQuotes || *quotes, row) }, nil
	}
	if utf8.RuneCountInString(sep) == 1 { // so that . means itself
		sep = regexp.QuoteMeta(sep)
	}
	pattern, err := regexp.Compile(sep)
	if err != nil {
		return nil, err
	}
	if pattern.MatchString("") {
		return nil, fmt.Errorf("%q matches the empty string", sep)
	}
	return func(row string) ([]string, error) { return pattern.Split(row, -1), nil }, nil
}
