package memcached

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
)

const (
	// maxBatch keeps a gets under the 16 KB that some hosted services allow.
	maxBatch = 100
	// maxValue is far above any item of cupo's, and bounds what a reply can make us allocate.
	maxValue = 2 << 20

	endOfValues = "END\r\n"
)

// A batch is the commands that go out together: every write, then one
// gets for all of the reads. memcached makes a system call to answer each gets,
// so that more than halves its work.
type batch struct {
	conns  []*virtualConn
	sentAt time.Time
}

func (b *batch) appendCommands(out []byte) []byte {
	for _, vc := range b.conns {
		out = append(out, vc.command...)
	}
	verb := "gets "
	for _, vc := range b.conns {
		if vc.key != "" {
			out, verb = append(append(out, verb...), vc.key...), " "
		}
	}
	if verb == " " {
		out = append(out, "\r\n"...)
	}
	return out
}

// readReplies gives each virtualConn the replies that it would have had alone. It finds
// only where they end and whose they are, and leaves their meaning to gomemcache.
func (b *batch) readReplies(r *bufio.Reader) error {
	reads := false
	for _, vc := range b.conns {
		vc.stored, vc.value, reads = "", vc.value[:0], reads || vc.key != ""
		if len(vc.command) == 0 {
			continue
		}
		line, err := r.ReadSlice('\n')
		if err != nil {
			return err
		}
		known := slices.Index(writeReplies, string(line))
		if known < 0 {
			return unexpected(line)
		}
		vc.stored = writeReplies[known]
	}
	if !reads {
		return nil
	}
	return b.readValues(r)
}

func (b *batch) finish(err error) {
	for _, vc := range b.conns {
		vc.done <- err
	}
}

var writeReplies = []string{"STORED\r\n", "EXISTS\r\n", "NOT_STORED\r\n", "NOT_FOUND\r\n"}

func (b *batch) readValues(r *bufio.Reader) error {
	for next := 0; ; next++ {
		line, err := r.ReadSlice('\n')
		if err != nil || string(line) == endOfValues {
			return err
		}
		key, size, ok := parseValueLine(line)
		if !ok {
			return unexpected(line)
		}
		if next, ok = b.waitingFor(key, next); !ok {
			return errUnmatchedReply
		}
		vc := b.conns[next]
		vc.value = slices.Grow(append(vc.value, line...), size+2)[:len(line)+size+2]
		if _, err := io.ReadFull(r, vc.value[len(line):]); err != nil {
			return err
		}
	}
}

// waitingFor finds a virtualConn that still wants key. memcached answers in order, so it
// is at from or soon after; a proxy need not, so the search wraps around.
func (b *batch) waitingFor(key []byte, from int) (int, bool) {
	for i := range b.conns {
		at := (from + i) % len(b.conns)
		if vc := b.conns[at]; vc.key == string(key) && len(vc.value) == 0 {
			return at, len(key) > 0
		}
	}
	return 0, false
}

// parseValueLine reads "VALUE key flags size token".
func parseValueLine(line []byte) (key []byte, size int, ok bool) {
	space := []byte(" ")
	rest, ok := bytes.CutPrefix(line, []byte("VALUE "))
	key, rest, _ = bytes.Cut(rest, space)
	_, rest, _ = bytes.Cut(rest, space)
	field, _, _ := bytes.Cut(rest, space)
	size, err := strconv.Atoi(string(bytes.TrimSpace(field)))
	return key, size, ok && err == nil && size >= 0 && size <= maxValue
}

func unexpected(line []byte) error { return fmt.Errorf("it answered %.100q", bytes.TrimSpace(line)) }
