package tool

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These ports lie below those that the kernel gives to outgoing connections, so
// none is taken while its server restarts.
const firstPort, portCount = 20000, 12000

// reservations keeps the reserving sockets from the garbage collector, which would close them.
var reservations struct {
	sync.Mutex
	held []net.PacketConn
}

// FreeAddress returns a loopback HOST:PORT that is free for TCP, and that no
// other caller gets, in any process, while this process lives. It is reserved by
// binding the UDP port of the same number.
func FreeAddress() (string, error) {
	var err error
	for range 200 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		if err = reserve(addr); err == nil {
			return addr, nil
		}
	}
	return "", fmt.Errorf("no free port on loopback: %w", err)
}

// AddressFor is FreeAddress for a test, which it ends on an error.
func AddressFor(t T) string {
	t.Helper()
	addr, err := FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	return addr
}

func reserve(addr string) error {
	held, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	if err := CheckFree(addr); err != nil {
		return errors.Join(err, held.Close())
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.held = append(reservations.held, held)
	return nil
}

// CheckFree returns an error unless a server could listen on addr.
func CheckFree(addr string) error {
	// A child forked now would hold the trial listener open until its exec.
	forking.Lock()
	defer forking.Unlock()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

// Accepts reports whether something accepts TCP connections at addr.
func Accepts(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, probeTimeout)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
