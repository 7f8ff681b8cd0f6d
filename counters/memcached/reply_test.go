package memcached

import (
	"bufio"
	"bytes"
	"io"
	"testing"
	"testing/iotest"
)

// However the bytes arrive, a reply is a prefix of them, and the rest is left.
func FuzzReplyFraming(f *testing.F) {
	for _, seed := range []string{
		"STORED\r\nEND\r\n", "VALUE k 0 5 7\r\nEND\r\n\r\nEND\r\nEXISTS\r\n", "VALUE k 0 -1 7\r\n", "VALUE k 0 99999999999 7\r\n",
		"VALUE k 0 0\r\n\r\nEND\r\n", "SERVER_ERROR out of memory\r\n", "VALUE k 0 1 7\r\nab\r\nEND\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := bufio.NewReader(bytes.NewReader(stream))
		reply, err := appendReply(nil, r)
		slowly, slowErr := appendReply(nil, bufio.NewReader(iotest.OneByteReader(bytes.NewReader(stream))))
		if (err == nil) != (slowErr == nil) {
			t.Fatalf("whole: %v; a byte at a time: %v", err, slowErr)
		}
		if err != nil {
			return
		}
		rest, _ := io.ReadAll(r)
		if !bytes.Equal(reply, slowly) || !bytes.HasSuffix(reply, []byte("\r\n")) || !bytes.Equal(append(reply, rest...), stream) {
			t.Fatalf("framed %q, or %q a byte at a time, leaving %q", reply, slowly, rest)
		}
	})
}
