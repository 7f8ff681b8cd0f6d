//go:build linux

// The hooks that Envoy insists on, and that cupo has no use for. They are in C
// so that a chunk of a body costs no call into Go. hooks.go has the others.

#include "abi.h"

// None of them reads its arguments, so none declares them.
#define PASS(name) int envoy_dynamic_module_on_http_filter_##name() { return CONTINUE; }
#define IGNORE(name) void envoy_dynamic_module_on_http_filter_##name() {}

PASS(request_body)
PASS(request_trailers)
PASS(response_body)
PASS(response_trailers)
PASS(local_reply)
IGNORE(stream_complete)
IGNORE(downstream_above_write_buffer_high_watermark)
IGNORE(downstream_below_write_buffer_low_watermark)
IGNORE(http_callout_done)
IGNORE(http_stream_headers)
IGNORE(http_stream_data)
IGNORE(http_stream_trailers)
IGNORE(http_stream_complete)
IGNORE(http_stream_reset)
