package memcached

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// maxValue is far above any item of cupo's, and bounds what a reply can make us allocate.
const maxValue = 2 << 20

// appendReply moves one whole reply from r to b. It finds only where the reply
// ends, and leaves its meaning to gomemcache. Commands name one key, so a reply
// has one value at most.
func appendReply(b []byte, r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return b, err
	}
	switch string(line) {
	case "STORED\r\n", "EXISTS\r\n", "NOT_STORED\r\n", "NOT_FOUND\r\n", "END\r\n":
		return append(b, line...), nil
	}
	size, ok := valueSize(line)
	if !ok {
		return b, fmt.Errorf("it answered %.100q", bytes.TrimSpace(line))
	}
	const end = "\r\nEND\r\n"
	b = append(b, line...)
	start := len(b)
	b = slices.Grow(b, size+len(end))[:start+size+len(end)]
	if _, err := io.ReadFull(r, b[start:]); err != nil {
		return b, err
	}
	if !bytes.HasSuffix(b, []byte(end)) {
		return b, errOutOfStep
	}
	return b, nil
}

// valueSize reads "VALUE key flags size token".
func valueSize(line []byte) (size int, ok bool) {
	rest, ok := bytes.CutPrefix(line, []byte("VALUE "))
	var field []byte
	for range 3 {
		field, rest, _ = bytes.Cut(rest, []byte(" "))
	}
	size, err := strconv.Atoi(string(bytes.TrimSpace(field)))
	return size, ok && err == nil && size >= 0 && size <= maxValue
}
