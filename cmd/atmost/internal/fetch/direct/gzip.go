package direct

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"
)

// asksGzip reports whether net/http would ask for a compressed answer to req, and unpack it.
func asksGzip(req *http.Request, model *http.Transport) bool {
	return !model.DisableCompression && req.Method != http.MethodHead && req.Header["Accept-Encoding"] == nil && req.Header["Range"] == nil
}

// unpack makes resp as if it had not been compressed.
func unpack(resp *http.Response) {
	if coding := resp.Header["Content-Encoding"]; coding != nil && strings.EqualFold(coding[0], "gzip") {
		delete(resp.Header, "Content-Encoding")
		delete(resp.Header, "Content-Length")
		resp.Body, resp.ContentLength, resp.Uncompressed = &gzipBody{ReadCloser: resp.Body}, -1, true
	}
}

// An unpacker is 50 KB, which is more than most bodies.
type unpacker struct {
	packed bufio.Reader
	plain  gzip.Reader
}

var unpackers = sync.Pool{New: func() any { return new(unpacker) }}

// A gzipBody reads nothing before it is read itself.
type gzipBody struct {
	io.ReadCloser
	u   *unpacker
	err error
}

func (b *gzipBody) Read(p []byte) (n int, _ error) {
	if b.u == nil && b.err == nil {
		b.u = unpackers.Get().(*unpacker)
		b.u.packed.Reset(b.ReadCloser)
		b.err = b.u.plain.Reset(&b.u.packed)
	}
	if b.err == nil {
		n, b.err = b.u.plain.Read(p)
	}
	if b.err != nil && b.u != nil {
		b.u.packed.Reset(nil)
		unpackers.Put(b.u)
		b.u = nil
	}
	return n, b.err
}
