package wire

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// fields yields the length-delimited fields of a message, which are all that
// cupo reads, and skips the rest. On an error it sets r.Err and stops.
func (r *Request) fields(message []byte) func(yield func(protowire.Number, []byte) bool) {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 {
			// Nearly every field has a tag and a length of one byte each.
			if len(message) > 1 && message[0]&0x87 == byte(protowire.BytesType) && message[0] >= 1<<3 && message[1] < 0x80 {
				if end := 2 + int(message[1]); end <= len(message) {
					if !yield(protowire.Number(message[0]>>3), message[2:end]) {
						return
					}
					message = message[end:]
					continue
				}
			}
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				r.Err = ErrMalformed
				return
			}
			if kind == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(message)
				value, _ := protowire.ConsumeBytes(message[tagSize:])
				if !yield(number, value) {
					return
				}
			}
			message = message[size:]
		}
	}
}

// text views bytes as a string, which holds for as long as they do not change.
func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
