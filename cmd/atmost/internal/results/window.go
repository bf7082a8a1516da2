package results

import "io"

// A record within windowSize of the window is read together with its neighbours.
const windowSize = 32 << 10

// A window is the piece of a file that was read last. A resume asks for records in
// about the order that they have, so most need no read of their own.
type window struct {
	at   int64
	text []byte
}

// read returns the bytes from start to end of f, which has size bytes. They stay valid.
func (w *window) read(f io.ReaderAt, start, end, size int64) ([]byte, error) {
	if last := w.at + int64(len(w.text)); start < w.at || end > last {
		from, to := start, end
		if start >= w.at-windowSize && start <= last+windowSize { // or the list is in another order
			from, to = max(start-windowSize/2, 0), min(max(end, start+2*windowSize), size)
		}
		text := make([]byte, to-from)
		if _, err := f.ReadAt(text, from); err != nil {
			return nil, err
		}
		w.at, w.text = from, text
	}
	return w.text[start-w.at : end-w.at : end-w.at], nil
}
