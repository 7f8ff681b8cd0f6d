package grpcserver

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func connPair(t *testing.T) (client net.Conn, server *backlogConn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer listener.Close()
	if client, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	raw, err := listener.Accept()
	testkit.Must(t, err)
	t.Cleanup(func() { client.Close(); raw.Close() })
	conn, _, err := handshaker{}.ServerHandshake(raw)
	testkit.Must(t, err)
	return client, conn.(*backlogConn)
}

func TestABacklogKeepsEveryByteInOrderWithinItsBound(t *testing.T) {
	client, server := connPair(t)
	sent := make([]byte, 3*maxBacklog)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = client.Write(sent) // a failure shows as missing bytes
		client.Close()
	}()
	var got []byte
	sizes, room, most := rand.New(rand.NewPCG(1, 1)), make([]byte, 32<<10), 0
	for {
		n, err := server.Read(room[:1+sizes.IntN(len(room))])
		got, most = append(got, room[:n]...), max(most, server.backlog.Len())
		if err != nil {
			break
		}
	}
	if !bytes.Equal(got, sent) || len(server.batches) != 0 || most == 0 || most > 2*maxBacklog {
		t.Errorf("got %d of %d bytes, with up to %d held and %d batches left", len(got), len(sent), most, len(server.batches))
	}
}

func TestOnlyTimeSpentInTheBacklogCountsAsWaiting(t *testing.T) {
	client, server := connPair(t)
	send := func(size int) {
		if _, err := client.Write(make([]byte, size)); err != nil {
			t.Fatal(err)
		}
	}
	room := make([]byte, 1000)
	send(2000)
	_, _ = io.ReadFull(server, room)
	server.batches[0].taken = server.batches[0].taken.Add(-time.Hour)
	if _, err := io.ReadFull(server, room); err != nil || server.waited < time.Hour {
		t.Errorf("bytes from the backlog waited %v (%v)", server.waited, err)
	}
	send(10)
	if _, err := server.Read(room); err != nil || server.waited != 0 {
		t.Errorf("fresh bytes waited %v (%v)", server.waited, err)
	}
}
