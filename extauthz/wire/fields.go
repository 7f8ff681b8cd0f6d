package wire

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// fields yields the length-delimited fields of a message, which are all that
// cupo reads, and skips the rest. On a fault it sets r.Err and stops.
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

// sizeOfField is the encoded size of a length-delimited field numbered below 16.
func sizeOfField(length int) int { return 1 + protowire.SizeBytes(length) }

// openField appends the tag and length of a field numbered below 16.
func openField(b []byte, number protowire.Number, length int) []byte {
	return protowire.AppendVarint(append(b, byte(number)<<3|byte(protowire.BytesType)), uint64(length))
}

func appendField[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	return append(openField(b, number, len(value)), value...)
}

// appendCode appends a message whose field 1 is a code, as both
// google.rpc.Status and Envoy's HttpStatus are.
func appendCode(b []byte, number protowire.Number, code int) []byte {
	b = openField(b, number, 1+protowire.SizeVarint(uint64(code)))
	return protowire.AppendVarint(protowire.AppendTag(b, 1, protowire.VarintType), uint64(code))
}
