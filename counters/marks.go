package counters

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// MaxBlocks is how many blocks can be in force at once.
	MaxBlocks = 2000
	// Resets and ended blocks are kept so that no replica's older copy undoes
	// them: the latest maxHistory, for as long as the longest window.
	maxHistory = 2000

	indefinitely = maxField
)

// Marks are the resets and blocks in force at one moment. They never change.
type Marks struct {
	all map[markID]mark
}

type markID struct {
	subject digest
	kind    markKind
}

type markKind uint8

const (
	resetMark markKind = iota
	blockMark
)

type mark struct {
	at    int64 // of two marks with one id, the later wins
	until int64 // a block's end; 0 for a reset or an unblock
}

// LastReset is the Epoch of the subject's latest reset, for [Charge.Reset].
// A counter from an earlier Epoch starts again, whichever item holds it.
func (m *Marks) LastReset(s Subject) Epoch { return Epoch(m.all[markID{s.digest, resetMark}].at) }

// Blocked says whether the subject is blocked at now.
func (m *Marks) Blocked(s Subject, now time.Time) bool {
	return m.all[markID{s.digest, blockMark}].until > now.UnixMilli()
}

// BlockedUntil is like Blocked, with the block's end: zero if it has none.
func (m *Marks) BlockedUntil(s Subject, now time.Time) (until time.Time, blocked bool) {
	blocked = m.Blocked(s, now)
	if end := m.all[markID{s.digest, blockMark}].until; blocked && end != indefinitely {
		until = time.UnixMilli(end)
	}
	return until, blocked
}

func (m *Marks) blocks(now int64) (n int) {
	for _, mk := range m.all {
		n += bit(mk.until > now)
	}
	return n
}

// union is the later of each mark in m and other, less the oldest history.
// Every replica reaches the same union, in whatever order it learns the marks.
func (m *Marks) union(other *Marks, now int64) *Marks {
	all := map[markID]mark{}
	maps.Copy(all, m.all)
	for id, mk := range other.all {
		if ours := all[id]; cmp.Or(cmp.Compare(mk.at, ours.at), cmp.Compare(mk.until, ours.until)) > 0 {
			all[id] = mk
		}
	}
	merged := &Marks{all}
	history := 0
	for _, id := range merged.latestFirst() {
		if mk := all[id]; mk.until <= now {
			if history++; history > maxHistory || mk.at < now-maxWindow {
				delete(all, id)
			}
		}
	}
	return merged
}

func (m *Marks) latestFirst() []markID {
	return slices.SortedFunc(maps.Keys(m.all), func(a, b markID) int {
		return cmp.Or(cmp.Compare(m.all[b].at, m.all[a].at), bytes.Compare(a.subject[:], b.subject[:]), cmp.Compare(a.kind, b.kind))
	})
}

// encode writes one frame, with for each mark: subject, kind, at, until.
func (m *Marks) encode() []byte {
	b := beginFrame(nil)
	for _, id := range m.latestFirst() {
		b = appendNumber(append(b, id.subject[:]...), id.kind)
		b = appendNumber(appendNumber(b, m.all[id].at), m.all[id].until)
	}
	return endFrame(b)
}

func decodeMarks(value []byte) (*Marks, error) {
	f, rest, err := cutFrame(value)
	if err != nil {
		return nil, err
	}
	m := &Marks{map[markID]mark{}}
	for f.more() {
		id := markID{digest(f.bytes(len(digest{}))), markKind(f.number(0, int64(blockMark)))}
		m.all[id] = mark{at: f.number(1, maxField), until: f.number(0, indefinitely)}
	}
	if f.bad || len(rest) > 0 {
		return nil, errCorrupt
	}
	return m, nil
}
