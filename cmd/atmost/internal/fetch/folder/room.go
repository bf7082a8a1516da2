package folder

import "io"

const (
	// A body below leastBlamed is never blamed for a lack of room.
	leastBlamed = 1 << 20

	// firstLook spares small bodies a look at the disk.
	firstLook = 60 << 10

	// The disk is looked at again once a body has taken one of so many shares of the free
	// space. That is well above the bodies at once, so that together they cannot overrun it.
	shares = 4096
)

// A disk is the room on a file system, in bytes.
type disk struct{ free, total int64 }

func (d *Folder) disk() (disk, bool) { return diskOf(d.dir) }

// full reports whether the lack of room is no fault of a body that has taken this much.
func (d disk) full(taken int64) bool { return d.free+taken < min(64<<20, d.total/100) }

// A roomWriter keeps one body from filling the disk, which would stop the run. A body
// that may be endless never takes more than it leaves, so any number of them leave some.
type roomWriter struct {
	stated  int64 // how much is to come, or -1
	bounded bool  // the user has said how large it may be
	file    io.Writer
	disk    func() (disk, bool)
	written int64
	looked  int64 // the size up to which the last look at the disk holds
}

func (w *roomWriter) Write(p []byte) (int, error) {
	open := w.stated < 0 && !w.bounded
	if w.written == 0 && w.stated > leastBlamed {
		if d, ok := w.disk(); ok && w.stated > d.free && !d.full(0) {
			return 0, &Refusal{Cause: "the body is larger than the free space on the disk"}
		}
	}
	if open && w.written >= max(w.looked, firstLook) {
		d, ok := w.disk()
		if w.looked = w.written + d.free/shares; ok && w.written > max(d.free, leastBlamed) {
			return 0, &Refusal{Cause: "the body has no stated length and would fill the disk; if it does end, give --max-size"}
		}
	}
	n, err := w.file.Write(p)
	// A quota, or a limit on the size of a file, does not show in the free space.
	if w.written += int64(n); err != nil && w.stated < 0 && w.written >= leastBlamed {
		if d, ok := w.disk(); ok && !d.full(w.written) {
			err = &Refusal{"the body has no stated length and outgrew its room", reason(err).Error()}
		}
	}
	return n, err
}
