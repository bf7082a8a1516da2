package request

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
)

// This file knows the formats that are not read, so that each gets one message
// and not a failure for every line.

var (
	markupStart = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^<(\?xml|!doctype|!--|html|urlset|sitemapindex|rss|feed|opml|metalink)(\s|>|$)`)
	})
	aria2Option = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[ \t]+[a-z][a-z0-9-]+=[^\t]*$`) })
)

var errArray = errors.New("JSON must have one object a line; for an array, pipe it through jq -c '.[]'")

// checkFormat takes the start of a list, and those of its lines that are not blank
// or comments.
func checkFormat(sample, lines []input.Line) error {
	if len(lines) == 0 {
		return nil
	}
	table := slices.ContainsFunc(sample[:lines[0].Number], isRow)
	switch first := trim(lines[0].Text); {
	case strings.Contains(first, "\x00"):
		return errors.New("this is not a text file; save the list as UTF-8 text or CSV, which may be gzipped")
	case markupStart().MatchString(first) && !table:
		return errors.New(`this is XML or HTML, not a list; for a sitemap, pipe it through: grep -o '<loc>[^<]*' | sed 's/<loc>//; s/&amp;/\&/g'`)
	case first == "{" || first == "[" || (strings.HasPrefix(first, "[{") || strings.HasPrefix(first, `["`)) && !table:
		return errArray
	case isAnyURL(strings.Split(first, "\t")[0]) && !strings.Contains(first, `"`) && slices.ContainsFunc(lines, func(l input.Line) bool { return aria2Option().MatchString(l.Text) }):
		return errors.New("this is aria2's input format, whose options and mirrors are not read; for its URLs alone, pipe it through: grep -v '^[[:space:]]' | cut -f 1")
	}
	return nil
}

// isRow reports whether line is a table's row, though its first cell may start as
// JSON or XML does.
func isRow(line input.Line) bool {
	text := line.Text
	return !json.Valid([]byte(text)) && slices.ContainsFunc([]byte(separators), func(separator byte) bool {
		cells := csv(separator).SplitPlainly(text)[1:]
		goesOn := len(cells) > 0 && strings.Count(text, `"`)%2 == 1 // in the next line
		return goesOn || slices.ContainsFunc(cells, func(cell string) bool { return strings.HasPrefix(trim(cell), "http") && holdsURL(cell) })
	})
}
