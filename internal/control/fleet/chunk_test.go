package fleet

import (
	"bytes"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

func TestUnpackerRefusesDamageAndGoesOn(t *testing.T) {
	var u unpacker
	chunk := bytes.Repeat([]byte("192.0.2.1\n"), 100)
	digest, packed := bundle.DigestOf(chunk), []byte(pack(chunk))
	for at := range packed {
		if _, whole := u.unpack(digest, packed[:at]); whole {
			t.Errorf("it takes the first %d of %d bytes as whole", at, len(packed))
		}
		flipped := bytes.Clone(packed)
		flipped[at] ^= 0xff
		if got, whole := u.unpack(digest, flipped); whole && !bytes.Equal(got, chunk) {
			t.Errorf("with byte %d flipped, it gives %q", at, got)
		}
		if got, whole := u.unpack(digest, packed); !whole || !bytes.Equal(got, chunk) {
			t.Fatalf("after damage at %d, a whole chunk gives %q", at, got)
		}
	}
	for length, want := range map[int]bool{maxChunk: true, maxChunk + 1: false} {
		long := make([]byte, length)
		if _, whole := u.unpack(bundle.DigestOf(long), []byte(pack(long))); whole != want {
			t.Errorf("a chunk of %d bytes is whole: %v", length, whole)
		}
	}
}
