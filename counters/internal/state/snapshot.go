package state

import "cmp"

// A Snapshot is all that one replica knows, as it is kept in a file. It is one frame: the
// encoded controls, and for each item: policy, owner, class, long-lived, the encoded item.
type Snapshot struct{ bytes []byte }

// A SavedItem is one item of a Snapshot.
type SavedItem struct {
	Name
	LongLived bool
	Value     []byte
}

// NewSnapshot starts a Snapshot with no items.
func NewSnapshot(controls Controls) *Snapshot {
	return &Snapshot{appendBytes(beginFrame(nil, format2), controls.Encode())}
}

// Add copies an item into the Snapshot.
func (s *Snapshot) Add(item SavedItem) {
	s.bytes = appendBytes(appendNumber(item.append(s.bytes), bit(item.LongLived)), item.Value)
}

// Encode ends the Snapshot, and returns its bytes.
func (s *Snapshot) Encode() []byte { return endFrame(s.bytes) }

// DecodeSnapshot is the inverse of [Snapshot.Encode]. The items' values are parts of value.
func DecodeSnapshot(value []byte) (controls Controls, items []SavedItem, err error) {
	r, rest, err := cutFrame(value)
	controls, controlsErr := DecodeControls(r.bytes(r.count()))
	for r.more() {
		items = append(items, SavedItem{r.name(), r.number(0, 1) == 1, r.bytes(r.count())})
	}
	if err != nil || controlsErr != nil || r.bad || len(rest) > 0 {
		return nil, nil, cmp.Or(err, controlsErr, errCorrupt)
	}
	return controls, items, nil
}
