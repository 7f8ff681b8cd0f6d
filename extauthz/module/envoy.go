// Package module runs cupo inside Envoy, as a dynamic module. Like grpcserver, it
// only carries requests to a replica and its replies back. It is plain Go:
// cmd/module binds it to Envoy's C interface.
//
// Envoy calls the module on its own threads, and those must never wait. So a
// request is copied and held, a goroutine decides it, and the worker thread is
// woken to apply the reply. Start at [Stream.RequestHeaders].
package module

import "github.com/cupo-ratelimit/cupo/extauthz/check"

// An Exchange is Envoy's side of one request and its response. Its methods may be
// called only on the worker thread that has the request.
type Exchange interface {
	// AppendRequestHeaders appends the request's headers, pseudo-headers included.
	// Their text is Envoy's memory, and valid only until the next call.
	AppendRequestHeaders([]check.Header) []check.Header
	// Policy is the policy that the route names, or "".
	Policy() string
	// RemoteAddress is what Envoy takes for the client's address, with a port.
	// SocketAddress is the other end of the socket, or "" if this Envoy can't tell.
	// Both are Envoy's memory too.
	RemoteAddress() string
	SocketAddress() string

	SetRequestHeader(name string, value []byte)
	RemoveRequestHeader(name string)
	SetResponseHeader(name string, value []byte)
	SetMetadata(namespace string, fields *check.Fields)

	// Continue lets a held request go on, and Respond answers it instead. Either
	// may call the [Stream]'s own methods before it returns, even Close.
	Continue()
	Respond(status int, headers *check.Fields, body []byte)

	NewScheduler() Scheduler
}

// A Scheduler is the one way to reach a worker thread from another thread.
type Scheduler interface {
	// Schedule has Envoy call [Stream.Scheduled] soon, unless the stream ends first.
	Schedule()
	Delete()
}
