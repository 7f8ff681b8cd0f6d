package driver

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	frameHeader   = 9
	maxFrame      = 16384 // what every HTTP/2 server accepts
	firstWindow   = 65535
	receiveWindow = 1 << 30
	grpcPrefix    = 5 // a compression flag and a length
)

// A call is a request in flight.
type call struct {
	n     int
	start time.Time
	reply []byte
}

// A conn is one HTTP/2 connection. The goroutine that reads a reply also sends
// the next request, so a closed loop needs no goroutine for each stream.
type conn struct {
	plan    *schedule
	service Service
	socket  net.Conn
	in      *bufio.Reader
	out     *bufio.Writer
	framer  *http2.Framer // a write error sticks to out, so only Flush is checked

	mu       sync.Mutex // shared with the pacer of an open loop
	headers  []byte     // for the next request
	indexed  []byte     // the same, for a server that has seen them once
	trailers *hpack.Decoder
	reason   string // the grpc-message of the stream that is ending
	message  []byte
	calls    map[uint32]*call
	spare    []*call
	backlog  []int // requests that are due, and wait for a stream
	streams  int
	lastID   uint32
	window   int // bytes that the server will take
	received int // bytes not yet returned to the server's window
	ending   bool
	broken   error
	tally    Tally
}

func newConn(socket net.Conn, service Service, plan *schedule) (*conn, error) {
	c := &conn{
		plan: plan, service: service, socket: socket,
		in: bufio.NewReaderSize(socket, 64<<10), out: bufio.NewWriterSize(socket, 64<<10),
		calls: map[uint32]*call{}, streams: plan.Streams, window: firstWindow, tally: newTally(),
	}
	c.framer = http2.NewFramer(c.out, c.in)
	c.framer.SetReuseFrames()
	c.trailers = hpack.NewDecoder(4096, func(field hpack.HeaderField) {
		if field.Name == "grpc-message" {
			c.reason = field.Value
		}
	})

	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encode := func() []byte {
		block.Reset()
		for _, field := range service.headers(plan.Load) {
			_ = encoder.WriteField(field) // a bytes.Buffer does not fail
		}
		return bytes.Clone(block.Bytes())
	}
	c.headers, c.indexed = encode(), encode()

	_, _ = c.out.WriteString(http2.ClientPreface)
	_ = c.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: receiveWindow})
	_ = c.framer.WriteWindowUpdate(0, receiveWindow)
	if err := errors.Join(socket.SetDeadline(time.Now().Add(replyGrace)), c.out.Flush()); err != nil {
		return nil, err
	}
	settings, err := c.framer.ReadFrame()
	if err != nil {
		return nil, err
	}
	return c, c.handle(settings)
}

// run returns once every request of this connection is in its tally.
func (c *conn) run() {
	err := c.socket.SetDeadline(c.plan.deadline())
	c.mu.Lock()
	defer c.mu.Unlock()
	for err == nil && c.broken == nil {
		// Replies that arrived together are followed by one write.
		if c.in.Buffered() < frameHeader {
			c.send()
		}
		c.mu.Unlock()
		var frame http2.Frame
		frame, err = c.framer.ReadFrame()
		c.mu.Lock()
		if err == nil {
			err = c.handle(frame)
		}
	}
	c.stop(err)
}

// offer takes a request of an open loop.
func (c *conn) offer(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		c.tally.failed(1, c.broken.Error())
		return
	}
	c.backlog = append(c.backlog, n)
	c.send()
}

func (c *conn) endOffers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ending = true
	c.send()
}

// stop closes the connection, and fails the requests that it still holds.
func (c *conn) stop(why error) {
	if c.broken != nil {
		return
	}
	c.broken = why
	c.tally.failed(len(c.calls)+len(c.backlog), why.Error())
	c.calls, c.backlog = nil, nil
	_ = c.socket.Close()
}

// send writes as many requests as are ready and have room.
func (c *conn) send() {
	now := time.Now()
	for c.broken == nil && len(c.calls) < c.streams && c.window >= maxFrame {
		n, start, ok := c.next(now)
		if !ok {
			break
		}
		c.write(n, start)
	}
	if err := c.out.Flush(); err != nil {
		c.stop(err)
	}
	if c.ending && len(c.calls)+len(c.backlog) == 0 {
		c.stop(net.ErrClosed)
	}
}

func (c *conn) next(now time.Time) (n int, start time.Time, ok bool) {
	if c.plan.Rate == 0 {
		n, ok = c.plan.claim(now)
		c.ending = !ok
		return n, now, ok
	}
	if len(c.backlog) == 0 {
		return 0, now, false
	}
	n, c.backlog = c.backlog[0], c.backlog[1:]
	return n, c.plan.due(n), true
}

func (c *conn) write(n int, start time.Time) {
	var sent *call
	if last := len(c.spare) - 1; last >= 0 {
		sent, c.spare = c.spare[last], c.spare[:last]
	} else {
		sent = new(call)
	}
	*sent = call{n: n, start: start, reply: sent.reply[:0]}
	c.lastID = (c.lastID + 1) | 1 // a client's streams have odd numbers
	c.calls[c.lastID] = sent

	c.message = c.plan.Request(append(c.message[:0], make([]byte, grpcPrefix)...), n)
	if len(c.message) > maxFrame {
		c.stop(fmt.Errorf("a request of %d bytes does not fit one frame of %d", len(c.message), maxFrame))
		return
	}
	binary.BigEndian.PutUint32(c.message[1:], uint32(len(c.message)-grpcPrefix))
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: c.lastID, BlockFragment: c.headers, EndHeaders: true})
	_ = c.framer.WriteData(c.lastID, true, c.message)
	c.headers = c.indexed
	c.window -= len(c.message)
}

func (c *conn) handle(frame http2.Frame) error {
	switch frame := frame.(type) {
	case *http2.DataFrame:
		if sent := c.calls[frame.StreamID]; sent != nil {
			sent.reply = append(sent.reply, frame.Data()...)
		}
		if c.received += int(frame.Length); c.received > receiveWindow/2 {
			_ = c.framer.WriteWindowUpdate(0, uint32(c.received))
			c.received = 0
		}
	case *http2.HeadersFrame:
		c.reason = ""
		if _, err := c.trailers.Write(frame.HeaderBlockFragment()); err != nil {
			return err
		}
		if frame.StreamEnded() {
			c.finish(frame.StreamID)
		}
		return c.trailers.Close()
	case *http2.RSTStreamFrame:
		c.reason = frame.ErrCode.String()
		c.finish(frame.StreamID)
	case *http2.WindowUpdateFrame:
		if frame.StreamID == 0 {
			c.window += int(frame.Increment)
		}
	case *http2.SettingsFrame:
		if most, ok := frame.Value(http2.SettingMaxConcurrentStreams); ok {
			c.streams = min(c.plan.Streams, int(most))
		}
		if !frame.IsAck() {
			_ = c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !frame.IsAck() {
			_ = c.framer.WritePing(true, frame.Data)
		}
	}
	return nil
}

func (c *conn) finish(stream uint32) {
	sent := c.calls[stream]
	if sent == nil {
		return
	}
	delete(c.calls, stream)
	c.spare = append(c.spare, sent)
	if len(sent.reply) < grpcPrefix {
		c.tally.failed(1, "gRPC error: "+c.reason)
		return
	}
	reply := sent.reply[grpcPrefix:]
	c.tally.answered(c.service.Status(reply), time.Since(sent.start))
	if c.plan.Reply != nil {
		c.plan.Reply(sent.n, reply)
	}
}
