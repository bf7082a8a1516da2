package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atmost/atmost/cmd/atmost/internal/filelock"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "results")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func lineFor(n int, s State) string {
	return string(appendLine(nil, KeyOf(fmt.Sprint(n)), Head(nil, n, s).String("body", `{"ok":true}`)))
}

func TestTheFormatIsStable(t *testing.T) {
	got := string(appendLine(nil, KeyOf("abc").Repeat(1), Head(nil, 3, Unknown)))
	if want := `{"atmost":1,"key":"ba7816bf8f01cfea414140df","line":3,"ok":false,"unknown":true}` + "\n"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFileCutAtAnyByteKeepsItsWholeRecords(t *testing.T) {
	lines := []string{lineFor(0, OK), lineFor(1, Unknown), lineFor(2, Failed)}
	whole := strings.Join(lines, "")
	for cut := range len(whole) + 1 {
		path := fileWith(t, whole[:cut])
		f := must(Open(path))
		kept := strings.Count(whole[:min(cut+1, len(whole))], "\n") // a record may lack its newline
		for n, want := range []State{OK, Unknown, Failed} {
			if got, _ := f.Find(KeyOf(fmt.Sprint(n)), n); (n < kept) != (got == want) {
				t.Fatalf("cut at %d: item %d is %v", cut, n, got)
			}
		}
		f.Append(KeyOf("9"), Head(nil, 9, OK).String("body", `{"ok":true}`), 0)
		_ = f.Flush()
		f.file.Close()
		if got := string(must(os.ReadFile(path))); got != strings.Join(lines[:kept], "")+lineFor(9, OK) {
			t.Fatalf("cut at %d: got %s", cut, got)
		}
	}
}

func TestOtherFilesAreLeftUntouched(t *testing.T) {
	for text, want := range map[string]string{
		"http://h/a\n":                   "line 1 is not a record",
		"no newline":                     "line 1 is not a record",
		"\x00\x00":                       "line 1 is not a record",
		`{"line":1,"ok":true}` + "\n":    "line 1 is not a record",
		`{"atmost":2,"id":"x"}` + "\n":   "newer atmost",
		lineFor(0, OK) + "notes\n" + "{": "line 2 is not a record",
	} {
		path := fileWith(t, text)
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
		if got := string(must(os.ReadFile(path))); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestAFileThatAnotherToolRewroteIsRead(t *testing.T) {
	var r map[string]any
	_ = json.Unmarshal([]byte(lineFor(1, Unknown)), &r)
	f := must(Open(fileWith(t, "\ufeff"+strings.TrimSpace(lineFor(0, OK))+"\r\n\r\n"+string(must(json.Marshal(r))))))
	defer f.Close()
	first, _ := f.Find(KeyOf("0"), 0)
	if second, _ := f.Find(KeyOf("1"), 1); first != OK || second != Unknown {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestASecondOpenIsRefused(t *testing.T) {
	path := fileWith(t, "")
	f := must(Open(path))
	if _, err := Open(path); !errors.Is(err, filelock.ErrHeld) {
		t.Errorf("got %v", err)
	}
	f.Close()
	must(Open(path)).Close()
}

func TestEachItemEndsWithItsLastRecordAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := fileWith(t, "")
	model := make([]State, 200)
	for round := range 20 {
		f := must(Open(path))
		for _, n := range random.Perm(len(model)) {
			k := KeyOf(fmt.Sprint(n))
			state, place := f.Find(k, n)
			if state != model[n] {
				t.Fatalf("round %d: item %d is %v, want %v", round, n, state, model[n])
			}
			for range random.IntN(3) {
				model[n] = OK + State(random.IntN(3))
				place = f.Append(k, Head(nil, n, model[n]).String("body", `{"ok":true}`), place)
			}
		}
		if round%3 == 0 { // as after a kill
			_ = f.Flush()
			f.file.Close()
		} else if err := f.Compact(round == 19); err != nil {
			t.Fatal(err)
		}
	}
	var want strings.Builder
	for i := range model {
		n := (i + 1) % len(model) // line 0 comes last
		want.WriteString(lineFor(n, model[n]))
	}
	if got := string(must(os.ReadFile(path))); got != want.String() {
		t.Errorf("got\n%s", got)
	}
}

func TestTallyCountsPastItsMemory(t *testing.T) {
	var tally Tally
	defer tally.Close()
	const n = tallyMemory / slotSize * 3 / 4
	for round, step := range []int{1, 7, 49} {
		for i := 0; i < n; i += step {
			if got := must(tally.Add(KeyOf(fmt.Sprint(i)))); int(got) != round {
				t.Fatalf("key %d was seen %d times, want %d", i, got, round)
			}
		}
	}
	if _, inMemory := tally.table.(memoryTable); inMemory {
		t.Error("the table never moved to a file")
	}
}

func FuzzTheQuickParserAgreesWithJSON(f *testing.F) {
	for _, s := range []State{OK, Failed, Unknown} {
		f.Add(lineFor(1, s)[len(magic):], 5, uint8(s))
	}
	f.Fuzz(func(t *testing.T, text string, line int, n uint8) {
		_, _ = parse([]byte(magic + text))
		want := head{KeyOf(text), line, OK + State(n%3)}
		written := appendLine(nil, want.key, Head(nil, line, want.state).String("body", text))
		for _, form := range []string{string(written), "{ " + string(written[1:])} {
			if got, err := parse([]byte(form)); got != want {
				t.Fatalf("%s: got %v, %v", form, got, err)
			}
		}
	})
}

func TestLinesFollowAnEditedList(t *testing.T) {
	for _, c := range []struct {
		name, list, want string // the file has items 1, 2 and 3, at those lines
		ended, sorted    bool
	}{
		{name: "unchanged", list: "1 2 3", ended: true, want: "1:1 2:2 3:3"},
		{name: "reordered", list: "3 9 1 2", ended: true, want: "1:3 2:4 3:1"},
		{name: "shortened", list: "1 2", ended: true, want: "1:1 2:2 3:0"},
		{name: "sorted", list: "3 2", ended: true, sorted: true, want: "3:1 2:2 1:0"},
		{name: "empty", ended: true, want: "1:1 2:2 3:3"},
		{name: "stopped early", list: "1", want: "1:1 2:2 3:3"},
		{name: "stopped after a new item", list: "9", want: "1:0 2:0 3:0"},
	} {
		respaced := fmt.Sprintf(`{"id": {"line": 7}, "line": 2, "key": "%x", "atmost": 1, "ok": true}`+"\n", KeyOf("2"))
		path := fileWith(t, lineFor(1, OK)+respaced+lineFor(3, Failed))
		f := must(Open(path))
		for i, item := range strings.Fields(c.list) {
			f.Find(KeyOf(item), i+1)
		}
		if c.ended {
			f.EndOfList()
		}
		if err := f.Compact(c.sorted); err != nil {
			t.Fatal(err)
		}
		var got []string
		text := string(must(os.ReadFile(path)))
		for line := range strings.Lines(text) {
			h := must(parse([]byte(line)))
			got = append(got, fmt.Sprint(map[Key]int{KeyOf("1"): 1, KeyOf("2"): 2, KeyOf("3"): 3}[h.key], ":", h.line))
		}
		if strings.Join(got, " ") != c.want || !strings.Contains(text, `{"line": 7}`) {
			t.Errorf("%s: got %s, want %s", c.name, text, c.want)
		}
	}
}
