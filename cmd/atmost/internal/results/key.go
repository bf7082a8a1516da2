package results

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Key identifies an item. At 96 bits, two of a billion items share one with a
// chance below one in 10^11.
type Key [12]byte

// KeyOf returns the key of the first item with this content.
func KeyOf(content string) Key {
	sum := sha256.Sum256([]byte(content))
	return Key(sum[:len(Key{})])
}

// repeatAt is where the keys of equal items start to differ.
const repeatAt = 8

// Repeat returns the key of the item that follows n others like k's.
func (k Key) Repeat(n uint32) Key {
	binary.BigEndian.PutUint32(k[repeatAt:], binary.BigEndian.Uint32(k[repeatAt:])+n)
	return k
}

// Since returns the n for which k is other.Repeat(n).
func (k Key) Since(other Key) uint32 {
	return binary.BigEndian.Uint32(k[repeatAt:]) - binary.BigEndian.Uint32(other[repeatAt:])
}
