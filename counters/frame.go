package counters

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Whatever is stored is a series of frames:
//
//	'C' | version | length (4 bytes) | payload | CRC-32C of all that (4 bytes)
//
// Fixed-size numbers are little-endian. Later versions must keep this envelope,
// as it is how this one tells their items from damaged ones.
const (
	frameMagic    = 'C'
	formatVersion = 1
	frameHead     = 6
	frameTail     = 4
)

var (
	errCorrupt = errors.New("it is damaged, or was not written by cupo")
	errNewer   = errors.New("it was written by a newer cupo")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// beginFrame starts a frame in buffer, dropping what was there.
func beginFrame(buffer []byte) []byte {
	return append(buffer[:0], frameMagic, formatVersion, 0, 0, 0, 0)
}

func endFrame(frame []byte) []byte {
	binary.LittleEndian.PutUint32(frame[2:], uint32(len(frame)-frameHead))
	return binary.LittleEndian.AppendUint32(frame, crc32.Checksum(frame, castagnoli))
}

// cutFrame splits the first frame's payload from the frames after it.
func cutFrame(value []byte) (payload fields, rest []byte, err error) {
	if len(value) < frameHead+frameTail || value[0] != frameMagic {
		return fields{}, nil, errCorrupt
	}
	end := frameHead + int64(binary.LittleEndian.Uint32(value[2:]))
	if end+frameTail > int64(len(value)) || crc32.Checksum(value[:end], castagnoli) != binary.LittleEndian.Uint32(value[end:]) {
		return fields{}, nil, errCorrupt
	}
	if value[1] > formatVersion {
		return fields{}, nil, errNewer
	}
	return fields{rest: value[frameHead:end]}, value[end+frameTail:], nil
}

// maxField bounds every stored time and amount, so that sums cannot overflow.
const maxField = 1 << 50

// fields reads a payload. Once a field is missing or out of range it is bad,
// and gives the least allowed values, so that callers need check only at the end.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) fail() { f.rest, f.bad = nil, true }

func (f *fields) more() bool { return len(f.rest) > 0 }

func (f *fields) number(least, most int64) int64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 || n < uint64(least) || n > uint64(most) {
		f.fail()
		return least
	}
	f.rest = f.rest[size:]
	return int64(n)
}

// time reads what appendTime wrote.
func (f *fields) time(base int64) int64 {
	offset, size := binary.Varint(f.rest)
	if size <= 0 || offset < -maxField || offset > maxField {
		f.fail()
		return base
	}
	f.rest = f.rest[size:]
	return base + offset
}

func (f *fields) bytes(size int) []byte {
	if size > len(f.rest) {
		f.fail()
		return make([]byte, size)
	}
	field := f.rest[:size:size]
	f.rest = f.rest[size:]
	return field
}

// count reads the length of a list or string, which cannot exceed what is left.
func (f *fields) count() int { return int(f.number(0, int64(len(f.rest)))) }

func (f *fields) id() uint64 { return binary.LittleEndian.Uint64(f.bytes(8)) }

func (f *fields) algorithm() Algorithm {
	return Algorithm(f.number(int64(FirstRequest), int64(Bucket)))
}

func appendNumber[N ~int64 | ~int | ~uint8](b []byte, n N) []byte {
	return binary.AppendUvarint(b, uint64(n))
}

// appendTime writes a time as its distance from one nearby, which is shorter.
func appendTime(b []byte, t, base int64) []byte { return binary.AppendVarint(b, t-base) }

func appendID(b []byte, id uint64) []byte { return binary.LittleEndian.AppendUint64(b, id) }
