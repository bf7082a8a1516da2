package request

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// This file finds the header of a table whose template, such as /users/{1}, names no column.

var (
	nameShape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\pL[\pL _.()%#/-]*\d?$`) })
	usualName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(^|[ _.-])(id|uuid|sku|key|code|name|e-?mail|date|number|url)$|(?-i:\p{Ll}(Id|ID|Name))$`)
	})
)

// judgeFirstRow takes the first of rows for a header if it has a usual name and is unlike
// the rest. With one of these signs it fails: to send a header is wrong, and so is to lose a row.
// Its names are not used either way, so that no other row's key rests on a guess.
func (v *valueList) judgeFirstRow(rows []row) {
	at := slices.IndexFunc(rows, func(r row) bool { return r.filled() >= min(2, v.width) })
	if at < 0 {
		return
	}
	first, rest := rows[at], rows[at+1:]
	if slices.ContainsFunc(first.cells, func(cell string) bool { return cell != "" && !nameShape().MatchString(cell) }) {
		return
	}
	unlike := false
	for i, name := range first.cells {
		values := 0
		for _, r := range rest {
			if isValue(r.cell(i)) {
				values++
			}
		}
		unlike = unlike || name != "" && !isValue(name) && 2*values > len(rest)
	}
	switch usual := slices.ContainsFunc(first.cells, usualName().MatchString); {
	case usual && unlike:
		v.unused = first
	case usual || unlike:
		v.doubtful = first.Number
	}
}

func isValue(cell string) bool {
	return strings.ContainsFunc(cell, func(r rune) bool { return unicode.IsDigit(r) || r == '@' })
}

func mayBeHeader(r row) error {
	return fmt.Errorf("this could be a header or a row; for a header, name the columns in --url, as in {%s}; for a row, move it down", r.cell(slices.IndexFunc(r.cells, nameShape().MatchString)))
}
