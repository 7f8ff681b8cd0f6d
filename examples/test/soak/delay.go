package main

import (
	"bytes"
	"io"
	"net"
	"time"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// delayTo returns a proxy that holds each command for delay before the node
// gets it. toxiproxy waits on Go's timers, which can't keep to one millisecond.
func delayTo(node string, delay time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			replica, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(replica, node, delay)
		}
	}()
	return listener, nil
}

// relay passes any failure on by closing both connections.
func relay(replica net.Conn, node string, delay time.Duration) {
	defer replica.Close()
	store, err := net.Dial("tcp", node)
	if err != nil {
		return
	}
	type chunk struct {
		due  time.Time
		data []byte
	}
	held := make(chan chunk, 1024)
	defer close(held)
	go func() {
		defer replica.Close()
		_, _ = io.Copy(replica, store)
	}()
	go func() {
		defer store.Close()
		for c := range held {
			driver.SleepUntil(c.due)
			_, _ = store.Write(c.data)
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := replica.Read(buffer)
		if err != nil {
			return
		}
		held <- chunk{time.Now().Add(delay), bytes.Clone(buffer[:n])}
	}
}

// roundTrip is the mean time of a command to an idle node.
func roundTrip(addr string) (time.Duration, error) {
	const trips = 100
	client := memcache.New(addr)
	defer client.Close()
	began := time.Now()
	for range trips {
		if err := client.Ping(); err != nil {
			return 0, err
		}
	}
	return time.Since(began) / trips, nil
}
