package state

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
)

// Whatever is stored is a series of frames:
//
//	'C' | version | length (4 bytes) | payload | CRC-32C of all that (4 bytes)
//
// Fixed-size numbers are little-endian. Later versions must keep this envelope,
// as it is how this one tells their items from damaged ones.
//
// Format 2 is format 1 with sections, and with more values for some fields. A frame takes
// the lowest version that can express it, so ordinary counting pays nothing for the rest.
const (
	frameMagic = 'C'
	format1    = 1
	format2    = 2
	frameHead  = 6
	frameTail  = 4
)

var (
	// ErrNewer is the error for a value in a later version of the format.
	ErrNewer   = errors.New("it was written by a newer cupo")
	errCorrupt = errors.New("it is damaged, or was not written by cupo")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// beginFrame starts a frame in buffer, dropping what was there.
func beginFrame(buffer []byte, version byte) []byte {
	return append(buffer[:0], frameMagic, version, 0, 0, 0, 0)
}

func endFrame(frame []byte) []byte {
	binary.LittleEndian.PutUint32(frame[2:], uint32(len(frame)-frameHead))
	return binary.LittleEndian.AppendUint32(frame, crc32.Checksum(frame, castagnoli))
}

// cutFrame splits the first frame's payload from the frames after it.
func cutFrame(value []byte) (payload reader, rest []byte, err error) {
	if len(value) < frameHead+frameTail || value[0] != frameMagic {
		return reader{}, nil, errCorrupt
	}
	end := frameHead + int64(binary.LittleEndian.Uint32(value[2:]))
	if end+frameTail > int64(len(value)) || crc32.Checksum(value[:end], castagnoli) != binary.LittleEndian.Uint32(value[end:]) {
		return reader{}, nil, errCorrupt
	}
	if value[1] > format2 {
		return reader{}, nil, ErrNewer
	}
	return reader{rest: value[frameHead:end], version: value[1]}, value[end+frameTail:], nil
}

// maxField bounds every stored time and amount, so that sums cannot overflow.
const maxField = 1 << 50

// A reader reads a payload's fields. Once one is missing or out of range, the reader is
// bad and gives the least allowed values, so that callers need check only at the end.
type reader struct {
	rest    []byte
	bad     bool
	version byte // of the frame
}

func (r *reader) fail() { r.rest, r.bad = nil, true }

func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) number(least, most int64) int64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n < uint64(least) || n > uint64(most) {
		r.fail()
		return least
	}
	r.rest = r.rest[size:]
	return int64(n)
}

// time reads what appendTime wrote.
func (r *reader) time(base int64) int64 {
	offset, size := binary.Varint(r.rest)
	if size <= 0 || offset < -maxField || offset > maxField {
		r.fail()
		return base
	}
	r.rest = r.rest[size:]
	return base + offset
}

func (r *reader) bytes(size int) []byte {
	if size > len(r.rest) {
		r.fail()
		return make([]byte, size)
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}

// count reads the length of a list or string, which cannot exceed what is left.
func (r *reader) count() int { return int(r.number(0, int64(len(r.rest)))) }

func (r *reader) id() uint64 { return binary.LittleEndian.Uint64(r.bytes(8)) }

func (r *reader) algorithm() Algorithm { return Algorithm(r.number(1, int64(Bucket))) }

// A section is an optional part of a frame: its kind, its length and its bytes. A list of
// them ends with the kind 0. A reader skips the kinds that it does not know, so a later
// release can add one without a new version, if no decision depends on it.
type section uint8

const (
	endOfSections section = iota
	ledgersSection
	spilledSection
	writerSection
	mergeSection
)

// appendSection leaves out a section that is empty.
func appendSection(b []byte, kind section, body []byte) []byte {
	if len(body) == 0 {
		return b
	}
	return appendBytes(appendNumber(b, kind), body)
}

// sections calls read with each section, of which a frame of format 1 has none.
func (r *reader) sections(read func(section, *reader)) {
	for r.version >= format2 {
		kind := section(r.number(0, math.MaxUint8))
		if kind == endOfSections {
			return
		}
		body := reader{rest: r.bytes(r.count())}
		if read(kind, &body); body.bad {
			r.fail()
		}
	}
}

func appendBytes[T string | []byte](b []byte, field T) []byte {
	return append(appendNumber(b, len(field)), field...)
}

func appendNumber[N ~int64 | ~int | ~uint8](b []byte, n N) []byte {
	return binary.AppendUvarint(b, uint64(n))
}

// appendTime writes a time as its distance from one nearby, which is shorter.
func appendTime(b []byte, t, base int64) []byte { return binary.AppendVarint(b, t-base) }

func appendID(b []byte, id uint64) []byte { return binary.LittleEndian.AppendUint64(b, id) }

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
