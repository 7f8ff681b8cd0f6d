//go:build linux

package main

// These calls keep no pointer and call no hook, which makes them cheaper.

// #cgo noescape get_attribute
// #cgo nocallback get_attribute
// #cgo noescape get_headers
// #cgo nocallback get_headers
// #include "abi.h"
import "C"

import (
	"runtime"
	"slices"
	"unsafe"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/module"
)

// borrow returns Envoy's text without copying it.
func borrow(t C.text) string { return unsafe.String((*byte)(unsafe.Pointer(t.data)), t.size) }

// lend gives Envoy text that it copies before the call returns.
func lend(s string) C.text {
	return C.text{(*C.char)(unsafe.Pointer(unsafe.StringData(s))), C.size_t(len(s))}
}

var nothing = C.CString("")

// lendBytes never gives a null pointer, which as a header's value means "remove it".
func lendBytes(b []byte) C.text {
	if len(b) == 0 {
		return C.text{nothing, 0}
	}
	return C.text{(*C.char)(unsafe.Pointer(&b[0])), C.size_t(len(b))}
}

// An exchange is a [module.Exchange], by way of Envoy's filter for one stream.
type exchange struct{ filter C.object }

// Envoy writes headers straight into a []check.Header, as a string too is a pointer and a length.
var _ [unsafe.Sizeof(C.header{})]byte = [unsafe.Sizeof(check.Header{})]byte{}

func (e exchange) AppendRequestHeaders(list []check.Header) []check.Header {
	count := int(C.count_headers(e.filter, C.REQUEST_HEADERS))
	grown := slices.Grow(list, count)[:len(list)+count]
	added := grown[len(list):]
	clear(added)
	if count == 0 || !C.get_headers(e.filter, C.REQUEST_HEADERS, (*C.header)(unsafe.Pointer(&added[0]))) {
		panic("Envoy gave no request headers")
	}
	return grown
}

func (e exchange) Policy() string {
	if policy := C.get_route_config(e.filter); policy != 0 {
		return valueOf[string](policy)
	}
	return ""
}

func (e exchange) RemoteAddress() string {
	var address C.text
	C.get_attribute(e.filter, C.ATTRIBUTE_SOURCE_ADDRESS, &address) //nolint:gocritic // it reads the code that cgo generates
	return borrow(address)
}

func (e exchange) SocketAddress() string {
	var address C.text
	C.try_socket_address(e.filter, &address) //nolint:gocritic // likewise
	return borrow(address)
}

func (e exchange) SetRequestHeader(name string, value []byte) {
	C.set_header(e.filter, C.REQUEST_HEADERS, lend(name), lendBytes(value))
}

func (e exchange) RemoveRequestHeader(name string) {
	C.set_header(e.filter, C.REQUEST_HEADERS, lend(name), C.text{})
}

func (e exchange) SetResponseHeader(name string, value []byte) {
	C.set_header(e.filter, C.RESPONSE_HEADERS, lend(name), lendBytes(value))
}

func (e exchange) SetMetadata(namespace string, fields *check.Fields) {
	for name, value := range fields.All {
		C.set_metadata(e.filter, lend(namespace), lend(name), lendBytes(value))
	}
}

func (e exchange) Continue() { C.continue_request(e.filter) }

func (e exchange) Respond(status int, headers *check.Fields, body []byte) {
	// cgo lets a list hold pointers to Go's memory only if that is pinned.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	list := make([]C.header, 0, headers.Len())
	for name, value := range headers.All {
		h := C.header{lend(name), lendBytes(value)}
		pinner.Pin(h.name.data)
		pinner.Pin(h.value.data)
		list = append(list, h)
	}
	C.send_response(e.filter, C.uint32_t(status), unsafe.SliceData(list), C.size_t(len(list)), lendBytes(body), lend("cupo_denied"))
}

func (e exchange) NewScheduler() module.Scheduler { return scheduler{C.new_scheduler(e.filter)} }

type scheduler struct{ envoys C.object }

func (s scheduler) Schedule() { C.schedule(s.envoys, 0) }
func (s scheduler) Delete()   { C.delete_scheduler(s.envoys) }
