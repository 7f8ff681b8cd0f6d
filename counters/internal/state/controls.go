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
	// Controls that have ended are kept, so that no older copy brings back what they
	// replaced: the latest maxHistory of them, for as long as the longest window.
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
	At int64 // when it was made; of two with one id, the later wins
	// Until is a block's end, or when the counters that a reset covers have all ended.
	// It is 0 for an unblock. No control is dropped before then.
	Until int64
}

// InForce counts the blocks, or else the resets, that have not ended at now.
func (cs Controls) InForce(blocks bool, now int64) (n int) {
	for id, c := range cs {
		n += bit(id.Block == blocks && c.Until > now)
	}
	return n
}

// Merge returns the later of each control in cs and other, less the oldest history.
// Every replica reaches the same result, in whatever order it learns of the controls.
func (cs Controls) Merge(other Controls, now int64) Controls {
	merged := make(Controls, len(cs))
	maps.Copy(merged, cs)
	for id, c := range other {
		if ours := merged[id]; cmp.Or(cmp.Compare(c.At, ours.At), cmp.Compare(c.Until, ours.Until)) > 0 {
			merged[id] = c
		}
	}
	var history []ControlID
	for id, c := range merged {
		if c.Until <= now {
			history = append(history, id)
		}
	}
	slices.SortFunc(history, func(a, b ControlID) int {
		return cmp.Or(cmp.Compare(merged[b].At, merged[a].At), bytes.Compare(a.Subject[:], b.Subject[:]), bit(a.Block)-bit(b.Block))
	})
	for i, id := range history {
		if i >= maxHistory || merged[id].At < now-MaxWindow {
			delete(merged, id)
		}
	}
	return merged
}

// Encode writes one frame, with for each control: subject, 1 if a block, at, until.
func (cs Controls) Encode() []byte {
	b := beginFrame(nil, format1)
	for id, c := range cs {
		b = appendNumber(append(b, id.Subject[:]...), bit(id.Block))
		b = appendNumber(appendNumber(b, c.At), c.Until)
	}
	return endFrame(b)
}

// DecodeControls is the inverse of [Controls.Encode].
func DecodeControls(value []byte) (Controls, error) {
	r, rest, err := cutFrame(value)
	cs := Controls{}
	for r.more() {
		id := ControlID{[16]byte(r.bytes(16)), r.number(0, 1) == 1}
		c := Control{At: r.number(1, maxField), Until: r.number(0, Forever)}
		if !id.Block && c.Until == 0 { // the first release gave a reset no end
			c.Until = min(c.At+MaxWindow, Forever)
		}
		cs[id] = c
	}
	if err != nil || r.bad || len(rest) > 0 {
		return nil, cmp.Or(err, errCorrupt)
	}
	return cs, nil
}
