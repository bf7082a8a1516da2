package record

import (
	"bufio"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/atmost/atmost/cmd/atmost/internal/spool"
)

func TestJSONIsKeptAsItIsOnOneSafeLine(t *testing.T) {
	deep := strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1)
	for text, want := range map[string]string{
		"\ufeff {\"b\" : 1.10,\r\n\t\"a\": [1e999]}\n": `,"j":{"b":1.10,"a":[1e999]}`,
		"[\"a \\\\\", \"\\\" \u2028\u009b\x7fé\"]":     `,"j":["a \\","\" \u2028\u009b\u007fé"]`,
		"null": `,"j":null`, "": "", "{}{}": "", `{"a":`: "", "\"\xff\"": "", deep: "",
	} {
		if got, ok := (Fields{}).JSON("j", []byte(text)); string(got) != want || ok != (want != "") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func FuzzLongJSONKeepsItsValue(f *testing.F) {
	for _, s := range []string{`{"a b": ["\\", "\" é"]}`, "1 2", "\"\u2028😀\"", "\xff"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		text := "[" + strings.Repeat(s+", ", 2*pieceSize/(len(s)+2)) + "0]"
		l, err := ReadLong("b", &spool.Store{}, strings.NewReader(text), make([]byte, 4096))
		t.Cleanup(l.Close)
		var got strings.Builder
		w := bufio.NewWriter(&got)
		if err = errors.Join(err, l.AsJSON("j"), l.Write(w), w.Flush()); err != nil {
			t.Fatal(err)
		}
		want, ok := (Fields{}).JSON("j", []byte(text))
		if !ok {
			want = want.Bytes("b", []byte(text))
		}
		var before, after []any
		if got.String() != string(want) {
			t.Fatal("a Long is spelled in another way")
		} else if ok && json.Unmarshal([]byte(text), &before) == nil && (json.Unmarshal(want[len(`,"j":`):], &after) != nil || !reflect.DeepEqual(before, after)) {
			t.Fatal("the value has changed")
		}
	})
}
