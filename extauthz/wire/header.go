package wire

import (
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Header is a name and value encoded ahead of time, for the client or the
// upstream. The zero Header adds nothing.
type Header struct{ option string }

// NewHeader encodes a header that is the same on many responses.
func NewHeader(name, value string) Header {
	option, _ := protowire.ConsumeBytes(appendHeader(nil, 1, name, value)[1:])
	return Header{string(option)}
}

func (h Header) appendTo(b []byte, number protowire.Number) []byte {
	if h.option == "" {
		return b
	}
	return appendField(b, number, h.option)
}

// overwrite is append_action: OVERWRITE_IF_EXISTS_OR_ADD. Without it Envoy
// would send the upstream's header of the same name too.
const overwrite = "\x18\x02"

// appendHeader appends a HeaderValueOption.
func appendHeader(b []byte, number protowire.Number, name, value string) []byte {
	value = safeValue(value)
	pair := sizeOfField(len(name)) + sizeOfField(len(value))
	b = openField(b, number, sizeOfField(pair)+len(overwrite))
	b = openField(b, 1, pair)
	return append(appendField(appendField(b, 1, name), 2, value), overwrite...)
}

// maxValue is the longest header value that Envoy's API allows.
const maxValue = 16384

// safeValue replaces control characters with spaces, as CR or LF would start a
// new header, and cuts a value that is too long.
func safeValue(value string) string {
	value = value[:min(len(value), maxValue)]
	for i := range len(value) {
		if c := value[i]; c < ' ' || c >= 0x7f {
			return strings.Map(func(r rune) rune {
				if r < ' ' || r == 0x7f {
					return ' '
				}
				return r
			}, validText(value))
		}
	}
	return value
}

// validText replaces invalid UTF-8, for which Envoy would drop the whole response.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "?")
}
