package memcached

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func sampleBatch() *batch {
	return &batch{conns: []*virtualConn{
		{command: []byte("add a 0 0 1\r\nx\r\n"), key: "a"}, {key: "b"}, {command: []byte("add c 0 0 0\r\n\r\n")}, {key: "d"},
	}}
}

func TestABatchSendsItsWritesThenOneGets(t *testing.T) {
	if got := string(sampleBatch().appendCommands(nil)); got != "add a 0 0 1\r\nx\r\nadd c 0 0 0\r\n\r\ngets a b d\r\n" {
		t.Errorf("sent %q", got)
	}
}

const (
	valueA = "VALUE a 0 5 7\r\nEND\r\n\r\n"
	valueD = "VALUE d 0 0 8\r\n\r\n"
)

func TestValuesReachTheirConnsInAnyOrder(t *testing.T) {
	for _, values := range []string{valueA + valueD, valueD + valueA} {
		b := sampleBatch()
		if err := b.readReplies(bufio.NewReader(strings.NewReader("STORED\r\nEXISTS\r\n" + values + endOfValues))); err != nil {
			t.Fatal(err)
		}
		for i, want := range []string{"STORED\r\n" + valueA, "", "EXISTS\r\n", valueD} {
			if got := b.conns[i].stored + string(b.conns[i].value); got != want {
				t.Errorf("virtualConn %d got %q, want %q", i, got, want)
			}
		}
	}
}

// However the bytes arrive, each goes to one virtualConn or is left unread, and no virtualConn
// gets another's value.
func FuzzReplyFraming(f *testing.F) {
	for _, seed := range []string{
		valueA + valueD + "END\r\nSTORED\r\n", valueA + valueA, "VALUE a 0 -1 7\r\n", "VALUE a 0 99999999999 7\r\n",
		"VALUE  0 0\r\n\r\nEND\r\n", "SERVER_ERROR out of memory\r\n", "VALUE c 0 1 7\r\nab\r\nEND\r\n",
	} {
		f.Add([]byte("STORED\r\nNOT_FOUND\r\n" + seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, slowly, r := sampleBatch(), sampleBatch(), bufio.NewReader(bytes.NewReader(stream))
		err, slowErr := whole.readReplies(r), slowly.readReplies(bufio.NewReader(iotest.OneByteReader(bytes.NewReader(stream))))
		if (err == nil) != (slowErr == nil) {
			t.Fatalf("whole: %v; a byte at a time: %v", err, slowErr)
		}
		if err != nil {
			return
		}
		rest, _ := io.ReadAll(r)
		accounted := len(rest) + len(endOfValues)
		for i, vc := range whole.conns {
			accounted += len(vc.stored) + len(vc.value)
			if len(vc.value) > 0 && (vc.key == "" || !bytes.HasPrefix(vc.value, []byte("VALUE "+vc.key+" "))) || !bytes.Equal(vc.value, slowly.conns[i].value) {
				t.Fatalf("virtualConn %d got %q, or %q a byte at a time", i, vc.value, slowly.conns[i].value)
			}
		}
		if accounted != len(stream) {
			t.Fatalf("%d of %d bytes are accounted for", accounted, len(stream))
		}
	})
}
