package check

import (
	"bytes"
	"strconv"
	"unicode/utf8"
)

// A Reply is what Envoy is to do with a request. It is meant to be reused, and
// then filling it allocates nothing.
type Reply struct {
	// Status is 200 to send the request on to the upstream. With any other,
	// Envoy answers the client itself, with that status and Body.
	Status int
	Body   []byte
	// Client holds headers for the response. They replace the upstream's own.
	Client Fields
	// Upstream holds headers to set on an allowed request, and Remove those to take off it.
	Upstream Fields
	Remove   []string
	// Metadata is for Envoy's access log.
	Metadata Fields
}

// Reset empties r, keeping its buffers.
func (r *Reply) Reset() {
	r.Status, r.Body, r.Remove = 0, r.Body[:0], r.Remove[:0]
	for _, f := range [...]*Fields{&r.Client, &r.Upstream, &r.Metadata} {
		f.list, f.values = f.list[:0], f.values[:0]
	}
}

// Fields are names with values that are safe to send as headers, whatever bytes
// were added. The names must be valid header names.
type Fields struct {
	list   []field
	values []byte // one after another
}

type field struct {
	name string
	end  int // of its value, in values
}

// maxValue is the longest header value that Envoy's API allows.
const maxValue = 16384

// Add adds a field.
func (f *Fields) Add(name, value string) { f.finish(name, append(f.values, value...)) }

// AddBytes is like Add, and copies value.
func (f *Fields) AddBytes(name string, value []byte) { f.finish(name, append(f.values, value...)) }

// AddInt adds a field whose value is a number.
func (f *Fields) AddInt(name string, value int64) {
	f.finish(name, strconv.AppendInt(f.values, value, 10))
}

// finish takes f.values with a new value appended, and makes that value safe.
// A control character becomes a space, since CR or LF would start a new header.
// Invalid UTF-8 is replaced, since Envoy would drop the whole reply for it.
func (f *Fields) finish(name string, values []byte) {
	start := len(f.values)
	values = values[:min(len(values), start+maxValue)]
	value, ascii := values[start:], true
	for i, char := range value {
		if char < ' ' || char == 0x7f {
			value[i] = ' '
		} else if char >= utf8.RuneSelf {
			ascii = false
		}
	}
	if !ascii && !utf8.Valid(value) {
		values = append(values[:start], bytes.ToValidUTF8(value, []byte("?"))...)
	}
	f.list, f.values = append(f.list, field{name, len(values)}), values
}

// All yields each name and value, in order. The values are valid until the next Reset.
func (f *Fields) All(yield func(name string, value []byte) bool) {
	start := 0
	for _, field := range f.list {
		if !yield(field.name, f.values[start:field.end]) {
			return
		}
		start = field.end
	}
}

// Len is the number of fields.
func (f *Fields) Len() int { return len(f.list) }
