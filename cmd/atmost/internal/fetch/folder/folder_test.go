package folder

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// inEachFolder runs fn with the best parts that the system has, and with those that all have.
func inEachFolder(t *testing.T, fn func(*Folder)) {
	for _, best := range []bool{true, false} {
		d, err := Open(t.TempDir(), false)
		if err != nil {
			t.Fatal(err)
		}
		d.nameless = d.nameless && best
		fn(d)
		d.Close()
	}
}

func write(p *Part, t *Target, text string, end error) error {
	return p.Append(t, io.MultiReader(strings.NewReader(text), iotest.ErrReader(end)), make([]byte, 2), false)
}

func save(d *Folder, t *Target, text string, end error) error {
	p, err := d.Begin(t, Source{Length: -1})
	if err == nil {
		defer p.Close()
		err = write(p, t, text, end)
	}
	if err == nil {
		err = p.Finish(t)
	}
	return err
}

// holds checks that the file f has text, and that nothing else is there.
func holds(t *testing.T, d *Folder, text string) {
	t.Helper()
	got, _ := os.ReadFile(d.Path("f"))
	if all, _ := os.ReadDir(d.dir); string(got) != text || len(all) != min(len(got), 1) {
		t.Fatalf("got %q, want %q, in %v", got, text, all)
	}
}

func TestAFileAppearsOnlyWhenWhole(t *testing.T) {
	broken := errors.New("broken")
	inEachFolder(t, func(d *Folder) {
		for _, step := range []struct {
			text, want string
			err        error
		}{{"half", "", broken}, {"one", "one", io.EOF}, {"half", "one", broken}, {"two", "two", io.EOF}} {
			if err := save(d, &Target{Name: "f"}, step.text, step.err); (err == nil) != (step.text == step.want) {
				t.Errorf("%+v: %v", step, err)
			}
			holds(t, d, step.want)
		}
	})
}

func TestOnlyARequestsOwnBytesAreReplaced(t *testing.T) {
	inEachFolder(t, func(d *Folder) {
		for i, step := range []struct {
			edit, owner, text, want string // edit is written to the file first
			clash, needsMarks       bool
		}{
			{edit: "mine", owner: "a", text: "nine", want: "mine", clash: true},
			{owner: "a", text: "mine too", want: "mine", clash: true},
			{owner: "a", text: "mine", want: "mine"},
			{owner: "a", text: "more", want: "mine", clash: true},
			{edit: "-", owner: "a", text: "one", want: "one"},
			{owner: "b", text: "two", want: "one", clash: true},
			{owner: "a", text: "one", want: "one"},
			{owner: "b", text: "one", want: "one", clash: true, needsMarks: true},
			{owner: "a", text: "newer", want: "newer"},
			{edit: "new", owner: "a", text: "newer", want: "newer"},
			{edit: "note", owner: "a", text: "newer", want: "note", clash: true},
		} {
			if step.edit == "-" {
				_ = os.Remove(d.Path("f"))
			} else if step.edit != "" {
				_ = os.WriteFile(d.Path("f"), []byte(step.edit), 0o600)
			}
			if step.needsMarks && !isMarked(d.Path("f")) {
				return
			}
			err := save(d, &Target{Name: "f", Chosen: true, Owner: results.KeyOf(step.owner)}, step.text, io.EOF)
			if _, refused := errors.AsType[*Refusal](err); refused != step.clash || !refused && err != nil {
				t.Errorf("step %d: %v", i, err)
			}
			holds(t, d, step.want)
		}
	})
}

func isMarked(path string) bool {
	f, _ := os.Open(path)
	defer f.Close()
	return getMark(f) != nil
}

func TestAKeptPartHasOneUserAtATime(t *testing.T) {
	item, source := results.KeyOf("item"), Source{Length: 8, Validator: `"v"`}
	sum, _ := ParseChecksum("e8dc4081b13434b45189a720b77b6818")
	target := &Target{Name: "f", Chosen: true, Sum: sum}
	inEachFolder(t, func(d *Folder) {
		first, _ := d.Begin(target, source)
		second, _ := d.Begin(target, source)
		first.Keep(item)
		second.Keep(item)
		_, _ = write(first, target, "abcd", io.EOF), write(second, target, "xy", io.EOF)
		if second.Close(); !first.Kept() || d.Reopen(item) != nil {
			t.Fatal("it has no user, or two")
		}
		first.Close()
		p := d.Reopen(item)
		if p == nil || p.Source != source || p.Size != 4 {
			t.Fatalf("got %+v", p)
		}
		_ = write(p, target, "efgh", io.EOF)
		p.Close() // as a kill would, just before the end
		if p = d.Reopen(item); p == nil || p.Size != 7 {
			t.Fatalf("got %+v", p)
		}
		if err := errors.Join(write(p, target, "h", io.EOF), p.Finish(target)); err != nil {
			t.Error(err)
		}
		holds(t, d, "abcdefgh")

		// A kill may also leave the file linked to its part, whose note is empty by then.
		_ = os.Link(d.Path("f"), d.Path(keptName(item)))
		_ = os.WriteFile(d.Path(keptName(item)+noteSuffix), nil, 0o600)
		if d.Reopen(item) != nil {
			t.Error("a part with an empty note was taken")
		}
		holds(t, d, "abcdefgh")
	})
}

func TestChecksumsAsTheyArePublished(t *testing.T) {
	const md5, sha1 = "900150983cd24fb0d6963f7d28e17f72", "a9993e364706816aba3e25717850c26c9cd0d89d"
	for text, want := range map[string]string{
		md5: "md5:" + md5, " MD5:" + strings.ToUpper(md5): "md5:" + md5, "kAFQmDzST7DWlj99KOF/cg==": "md5:" + md5,
		"sha-1=" + sha1: "sha1:" + sha1, "sha1-qZk+NkcGgWq6PiVxeFDCbJzQ2J0=": "sha1:" + sha1,
		"": "", md5[1:]: "", md5 + "-2": "", "sha256:" + md5: "", "crc32:352441c2": "",
	} {
		if got, err := ParseChecksum(text); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestEndlessBodiesLeaveRoomOnTheDisk(t *testing.T) {
	for _, bodies := range []int{1, 64} {
		d := disk{free: 1 << 30, total: 1 << 40}
		var open []*roomWriter
		for range bodies {
			open = append(open, &roomWriter{stated: -1, file: io.Discard, disk: func() (disk, bool) { return d, true }})
		}
		for piece := make([]byte, 32<<10); len(open) > 0; open = open[1:] {
			w := open[0]
			n, err := w.Write(piece)
			if d.free -= int64(n); d.free <= 0 {
				t.Fatalf("%d bodies filled the disk", bodies)
			}
			if _, alone := errors.AsType[*Refusal](err); alone {
				d.free += w.written
			} else {
				open = append(open, w)
			}
		}
	}
}
