package pipeline

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// inBytes writes in pieces, as the system does to a full pipe.
type inBytes struct{ w io.Writer }

func (b inBytes) Write(p []byte) (int, error) {
	for i := range p {
		if _, err := b.w.Write(p[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(p), nil
}

func TestFailedItemsTearNoRecordOfTheSameStream(t *testing.T) {
	f, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	o := &outputs{failed: &failedList{file: f, end: "\n", standard: true}, behind: writeBehind{w: inBytes{f}}}
	o.stdout = bufio.NewWriter(&o.behind)
	for range 20 {
		_ = o.record(results.Key{}, record.Fields{}.Int("line", 1), nil, nil, false)
		_, _ = o.tick()
		_ = o.listFailed("item", "")
	}
	if err := o.flush(); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(f.Name()); string(got) != strings.Repeat("{\"line\":1}\nitem\n", 20) {
		t.Errorf("wrote %q", got)
	}
}
