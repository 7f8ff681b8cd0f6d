package driver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"
)

// HTTP sends the load as HTTP/1.1 requests in a closed loop, with a connection
// for each stream. Responses must carry a Content-Length.
func HTTP(ctx context.Context, load Load) (Result, error) {
	load, err := load.withDefaults()
	if err != nil {
		return Result{}, err
	}
	if load.Rate != 0 {
		return Result{}, errors.New("an HTTP load is a closed loop: leave Rate at 0")
	}
	sockets := make([]net.Conn, load.Conns*load.Streams*len(load.Addrs))
	for i := range sockets {
		socket, release, err := dial(ctx, load.Addrs[i%len(load.Addrs)], load.TLS, "http/1.1")
		if err != nil {
			return Result{}, err
		}
		defer release()
		sockets[i] = socket
	}

	plan := &schedule{Load: load, start: time.Now()}
	tallies := make([]Tally, len(sockets))
	var running sync.WaitGroup
	for i, socket := range sockets {
		running.Go(func() { tallies[i] = converse(socket, plan) })
	}
	running.Wait()
	return plan.result(tallies), ctx.Err()
}

func converse(socket net.Conn, plan *schedule) Tally {
	tally := newTally()
	in := bufio.NewReader(socket)
	_ = socket.SetDeadline(plan.deadline()) // on a closed socket, the write fails too
	var request []byte
	for {
		start := time.Now()
		n, ok := plan.claim(start)
		if !ok {
			return tally
		}
		request = plan.Request(request[:0], n)
		var status int
		_, err := socket.Write(request)
		if err == nil {
			status, err = readResponse(in)
		}
		if err != nil {
			tally.failed(1, err.Error())
			return tally
		}
		tally.answered(status, time.Since(start))
	}
}

// readResponse does the job of http.ReadResponse without building a header map,
// which would charge the driver for each header that a limiter adds.
func readResponse(in *bufio.Reader) (status int, err error) {
	const lengthHeader = "content-length:"
	line, err := in.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	_, code, _ := bytes.Cut(line, []byte(" "))
	if status, err = strconv.Atoi(string(code[:min(3, len(code))])); err != nil {
		return 0, fmt.Errorf("%q is no status line", line)
	}
	length := -1
	for len(line) > len("\r\n") {
		if line, err = in.ReadSlice('\n'); err != nil {
			return 0, err
		}
		if len(line) > len(lengthHeader) && bytes.EqualFold(line[:len(lengthHeader)], []byte(lengthHeader)) {
			if length, err = strconv.Atoi(string(bytes.TrimSpace(line[len(lengthHeader):]))); err != nil {
				return 0, err
			}
		}
	}
	if length < 0 {
		return 0, errors.New("a response has no Content-Length")
	}
	_, err = in.Discard(length)
	return status, err
}
