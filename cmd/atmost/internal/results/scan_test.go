package results

import (
	"os"
	"strings"
	"testing"
)

func TestALongLineCountsOnlyIfWhole(t *testing.T) {
	long := string(appendLine(nil, KeyOf("1"), Head(nil, 1, OK).Int("attempts", 2)))
	long = strings.TrimSuffix(long, lineEnd) + `,"body":"` + strings.Repeat("}", lineStart) + `"` + lineEnd
	for cut, want := range []State{OK, OK, Absent, Absent} {
		path := fileWith(t, lineFor(0, OK)+long[:len(long)-cut])
		f := must(Open(path))
		got, _ := f.Find(KeyOf("1"), 1)
		f.Close()
		size := len(lineFor(0, OK))
		if want == OK {
			size += len(long)
		}
		if info := must(os.Stat(path)); got != want || info.Size() != int64(size) {
			t.Errorf("less %d bytes: %v, in a file of %d", cut, got, info.Size())
		}
	}
	attempts := 0
	for r := range Peek[struct{ Attempts int }](fileWith(t, long)) {
		attempts += r.Attempts
	}
	nested := strings.Replace(long, `"body":"`, `"json":[{"a":1,"body":2},"`, 1)
	for r := range Peek[struct{ Attempts int }](fileWith(t, nested)) {
		attempts += r.Attempts
	}
	if attempts != 4 {
		t.Errorf("Peek saw %d attempts", attempts)
	}
}
