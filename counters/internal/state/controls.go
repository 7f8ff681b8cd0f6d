package state

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

const (
	// Forever is the end of a block that has none.
	Forever = maxField
	// Resets and ended blocks are kept, so that no replica's older copy undoes them:
	// the latest maxHistory of them, for as long as the longest window.
	maxHistory = 2000
)

// Controls are the resets and blocks that operators have made.
type Controls map[ControlID]Control

// A ControlID names a subject's block, or else its reset.
type ControlID struct {
	Subject [16]byte
	Block   bool
}

// A Control is one reset, block or unblock.
type Control struct {
	At    int64 // when it was made; of two with one id, the later wins
	Until int64 // a block's end; 0 for a reset or an unblock
}

// Blocks counts the blocks in force at now.
func (cs Controls) Blocks(now int64) (n int) {
	for _, c := range cs {
		n += bit(c.Until > now)
	}
	return n
}

// Merge returns the later of each control in cs and other, less the oldest history.
// Every replica reaches the same result, in whatever order it learns of the controls.
func (cs Controls) Merge(other Controls, now int64) Controls {
	merged, history := Controls{}, 0
	maps.Copy(merged, cs)
	for id, c := range other {
		if ours := merged[id]; cmp.Or(cmp.Compare(c.At, ours.At), cmp.Compare(c.Until, ours.Until)) > 0 {
			merged[id] = c
		}
	}
	for _, id := range merged.latestFirst() {
		if c := merged[id]; c.Until <= now {
			if history++; history > maxHistory || c.At < now-MaxWindow {
				delete(merged, id)
			}
		}
	}
	return merged
}

func (cs Controls) latestFirst() []ControlID {
	return slices.SortedFunc(maps.Keys(cs), func(a, b ControlID) int {
		return cmp.Or(cmp.Compare(cs[b].At, cs[a].At), bytes.Compare(a.Subject[:], b.Subject[:]), bit(a.Block)-bit(b.Block))
	})
}

// Encode writes one frame, with for each control: subject, 1 if a block, at, until.
func (cs Controls) Encode() []byte {
	b := beginFrame(nil)
	for _, id := range cs.latestFirst() {
		b = appendNumber(append(b, id.Subject[:]...), bit(id.Block))
		b = appendNumber(appendNumber(b, cs[id].At), cs[id].Until)
	}
	return endFrame(b)
}

// DecodeControls is the inverse of [Controls.Encode].
func DecodeControls(value []byte) (Controls, error) {
	r, rest, err := cutFrame(value)
	cs := Controls{}
	for r.more() {
		id := ControlID{[16]byte(r.bytes(16)), r.number(0, 1) == 1}
		cs[id] = Control{At: r.number(1, maxField), Until: r.number(0, Forever)}
	}
	if err != nil || r.bad || len(rest) > 0 {
		return nil, cmp.Or(err, errCorrupt)
	}
	return cs, nil
}
