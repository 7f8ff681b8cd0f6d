package module

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// A fakeEnvoy is one worker thread, played by the test's goroutine. It does what a
// real Envoy can't be made to do on cue; examples/test/e2e runs the real one.
type fakeEnvoy struct {
	t         *testing.T
	worker    Worker
	filter    *Filter
	scheduled chan *fakeExchange

	decide  func(context.Context, *check.Request, *check.Reply)
	refused [extauthz.NumOutcomes]atomic.Int64
}

func newFakeEnvoy(t *testing.T, timeout time.Duration, decide func(context.Context, *check.Request, *check.Reply)) *fakeEnvoy {
	e := &fakeEnvoy{t: t, decide: decide, scheduled: make(chan *fakeExchange, 2*maxInProgress)}
	e.filter = newFilter(e, slog.New(slog.DiscardHandler), timeout)
	return e
}

func (e *fakeEnvoy) Check(ctx context.Context, req *check.Request, out *check.Reply) extauthz.Summary {
	out.Reset()
	out.Status = http.StatusOK
	e.decide(ctx, req, out)
	return extauthz.Summary{}
}

func (e *fakeEnvoy) Refused(outcome extauthz.Outcome) { e.refused[outcome].Add(1) }

// runUntil runs the event loop. Like Envoy's, it drops the events of closed streams.
func (e *fakeEnvoy) runUntil(what string, done func() bool) {
	e.t.Helper()
	testkit.Eventually(e.t, what, func() bool {
		for len(e.scheduled) > 0 {
			if x := <-e.scheduled; !x.closed {
				x.stream.Scheduled()
			}
		}
		return done()
	})
}

// await returns the status of a request, which is 200 if it went on.
func (e *fakeEnvoy) await(x *fakeExchange) int {
	e.t.Helper()
	e.runUntil("an answer to "+x.path, func() bool { return x.status != 0 })
	return x.status
}

type fakeExchange struct {
	envoy          *fakeEnvoy
	stream         *Stream
	path           string
	remote, socket string
	// onAnswer is run from within Continue or Respond.
	onAnswer func()

	status           int
	upstream, client map[string]string
	closed           bool
	deleted          atomic.Bool // its scheduler
}

func (e *fakeEnvoy) newExchange(path string) *fakeExchange {
	x := &fakeExchange{envoy: e, path: path, remote: "192.0.2.1:4711", upstream: map[string]string{}, client: map[string]string{}}
	x.stream = e.worker.NewStream(e.filter, x)
	return x
}

// send starts a request, and then spoils the memory that its path was in.
func (e *fakeEnvoy) send(path string) *fakeExchange {
	memory := []byte(path)
	x := e.newExchange(unsafe.String(&memory[0], len(memory)))
	x.stream.RequestHeaders()
	clear(memory)
	x.path = path
	return x
}

func (x *fakeExchange) close() {
	if !x.closed {
		x.closed = true
		x.stream.Close()
	}
}

func (x *fakeExchange) AppendRequestHeaders(list []check.Header) []check.Header {
	if x.path == "/panic" {
		panic("a bug")
	}
	return append(list, check.Header{Name: ":method", Value: "GET"}, check.Header{Name: ":path", Value: x.path})
}

func (*fakeExchange) Policy() string          { return "" }
func (x *fakeExchange) RemoteAddress() string { return x.remote }
func (x *fakeExchange) SocketAddress() string { return x.socket }

func (x *fakeExchange) SetRequestHeader(name string, value []byte)  { x.upstream[name] = string(value) }
func (x *fakeExchange) RemoveRequestHeader(name string)             { delete(x.upstream, name) }
func (x *fakeExchange) SetResponseHeader(name string, value []byte) { x.client[name] = string(value) }
func (*fakeExchange) SetMetadata(string, *check.Fields)             {}

func (x *fakeExchange) Continue() { x.answer(http.StatusOK) }

func (x *fakeExchange) Respond(status int, headers *check.Fields, _ []byte) {
	for name, value := range maps.Collect(headers.All) {
		x.client[name] = string(value)
	}
	x.answer(status)
}

func (x *fakeExchange) answer(status int) {
	if x.closed || x.status != 0 {
		x.envoy.t.Errorf("%s got %d, when it had %d and closed was %v", x.path, status, x.status, x.closed)
	}
	if x.status = status; x.onAnswer != nil {
		x.onAnswer()
	}
}

func (x *fakeExchange) NewScheduler() Scheduler { return x }
func (x *fakeExchange) Delete()                 { x.deleted.Store(true) }

func (x *fakeExchange) Schedule() {
	if x.deleted.Load() {
		panic(fmt.Sprintf("the scheduler of %p was used after it was deleted", x))
	}
	x.envoy.scheduled <- x
}
