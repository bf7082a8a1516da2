package joblist

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// A Header is the first row of a list, which names its columns.
type Header struct {
	Line  int // 0 if the list is empty
	Text  string
	Names []string
}

// CutHeader waits for the first of items, and returns it and the rest. Of those, a
// row that is wider than the header fails, since its values may have shifted. One
// that is the header again, as in files that were joined, is skipped.
func CutHeader(items Items) (Header, Items, error) {
	next, stop := iter.Pull2(items)
	first, err, _ := next()
	if first.Err != nil {
		err = fmt.Errorf("line %d, the header: %w", first.Line, first.Err)
	}
	if err != nil {
		stop()
		return Header{}, nil, err
	}
	h := Header{first.Line, first.Text, first.Value.Values()}
	return h, func(yield func(Item, error) bool) {
		defer stop()
		for item, err, ok := next(); ok; item, err, ok = next() {
			if len(h.Names) > 1 && strings.TrimPrefix(item.Text, "\ufeff") == h.Text {
				continue
			}
			if n := item.Value.count; n > len(h.Names) && strings.Join(item.Value.Values()[len(h.Names):], "") != "" {
				item.Err = cmp.Or(item.Err, fmt.Errorf("the row has %d columns and the header %d; quote cells that hold the separator", n, len(h.Names)))
			}
			if !yield(item, err) {
				return
			}
		}
	}, nil
}

// Explain adds to the error of a name that h lacks where h is, and how it may have been misread.
func (h Header) Explain(err error) error {
	if sep := likelySeparator(h.Text); len(h.Names) == 1 && sep != "" {
		return fmt.Errorf("%w; did you mean --colsep '%s'?", err, sep)
	}
	return fmt.Errorf("%w, in line %d; to pass it as text, add --literal", err, h.Line)
}

// NamedProduct is [Product] for groups whose first values make a header.
func NamedProduct(groups [][]string) Items {
	var names, values [][]string
	for _, group := range groups {
		n := min(len(group), 1)
		names, values = append(names, group[:n]), append(values, group[n:])
	}
	return func(yield func(Item, error) bool) {
		for header := range Product(names) {
			if yield(header, nil) {
				Product(values)(yield)
			}
		}
	}
}

// CheckFirstRow warns if the first row that [Columns] made shows a mistake under which
// jobs would succeed: it is one column with a usual separator in it, so {1} is a whole
// line, or it is a header and command uses its names, which then pass as text.
func CheckFirstRow(items Items, command string, warn func(string)) Items {
	isUsed := func(name string) bool {
		return strings.Trim(name, "-0123456789./#%") != "" && strings.Count(command, "{"+name+"}") > strings.Count(command, "${"+name+"}")
	}
	return func(yield func(Item, error) bool) {
		checked := false
		for item, err := range items {
			if !checked && err == nil && item.Err == nil {
				checked = true
				if sep := likelySeparator(item.Text); item.Value.count == 1 && sep != "" {
					warn(fmt.Sprintf("--colsep does not split line %d; did you mean --colsep '%s'?", item.Line, sep))
				} else if slices.ContainsFunc(item.Value.Values(), isUsed) {
					warn(fmt.Sprintf("line %d has names that the command uses; did you mean --header?", item.Line))
				}
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

// likelySeparator returns a usual separator that row has, as --colsep takes it, or "".
func likelySeparator(row string) string {
	if rest, quoted := strings.CutPrefix(row, `"`); quoted {
		row = rest[strings.IndexByte(rest, '"')+1:]
	}
	for _, sep := range []string{"\t", ";", "|", ","} {
		if strings.Contains(row, sep) {
			return strings.ReplaceAll(sep, "\t", `\t`)
		}
	}
	return ""
}
