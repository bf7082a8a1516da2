package folder

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"strings"
	"sync"
)

// Mismatch is the cause of a [Refusal] for a wrong checksum.
const Mismatch = "checksum mismatch"

// A Checksum is what a file's digest must be. A nil one takes any file.
type Checksum struct{ digest []byte }

// algorithms are told apart by the size of their digests.
var algorithms = map[int]struct {
	name string
	new  func() hash.Hash
}{
	md5.Size: {"md5", md5.New}, sha1.Size: {"sha1", sha1.New},
	sha256.Size: {"sha256", sha256.New}, sha512.Size: {"sha512", sha512.New},
}

var checksumLabel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i)(md5|sha-?\d+)[:=-]`) })

// ParseChecksum reads a digest in hex or base64, which may follow the name of its
// algorithm, as in sha256:, sha-256= or sha512-.
func ParseChecksum(text string) (*Checksum, error) {
	text = strings.TrimSpace(text)
	label := checksumLabel().FindString(text)
	text = text[len(label):]
	digest, err := hex.DecodeString(text)
	if err != nil && strings.HasSuffix(text, "=") { // as each of these does in base64
		digest, err = base64.StdEncoding.DecodeString(text)
	}
	a, known := algorithms[len(digest)]
	if err != nil || !known {
		return nil, errors.New("the checksum is not an MD5, SHA-1, SHA-256 or SHA-512, in hex or base64")
	}
	if label != "" && !strings.EqualFold(strings.ReplaceAll(label[:len(label)-1], "-", ""), a.name) {
		return nil, fmt.Errorf("the checksum is called %s, but is as long as %s", label[:len(label)-1], a.name)
	}
	return &Checksum{digest}, nil
}

// String returns the algorithm and the digest, as in "md5:d41d...", or "" for nil.
func (c *Checksum) String() string {
	if c == nil {
		return ""
	}
	return algorithms[len(c.digest)].name + ":" + hex.EncodeToString(c.digest)
}

func (c *Checksum) newHash() hash.Hash {
	if c == nil {
		return nil
	}
	return algorithms[len(c.digest)].new()
}

func (c *Checksum) verify(h hash.Hash) error {
	if c == nil {
		return nil
	}
	if got := h.Sum(nil); !bytes.Equal(got, c.digest) {
		return &Refusal{Mismatch, fmt.Sprintf("got %v, want %v", &Checksum{got}, c)}
	}
	return nil
}
