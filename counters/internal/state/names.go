package state

import (
	"cmp"
	"maps"
	"slices"
)

// A Name identifies an item.
type Name struct {
	Policy string
	Owner  [16]byte
	Class  uint8 // of its owner, which tells a replica what budget its copy belongs to
}

// MaxClass is the greatest [Name.Class].
const MaxClass = 2

func (n Name) append(b []byte) []byte {
	return appendNumber(append(appendBytes(b, n.Policy), n.Owner[:]...), n.Class)
}

func (r *reader) name() Name {
	return Name{string(r.bytes(r.count())), [16]byte(r.bytes(16)), uint8(r.number(0, MaxClass))}
}

// A Handover lists long-lived items. Replicas add to it as they stop, so that others can
// keep copies in their place.
type Handover struct {
	// Nodes identifies the list of nodes of the last replica to stop, which it did at At.
	Nodes uint64
	At    int64
	Items map[Name]Listing
}

// A Listing is what the stopping replica knew of an item.
type Listing struct{ Written, Expires int64 }

// maxHandoverSize keeps a handover inside memcached's 1 MiB.
const maxHandoverSize = 900 << 10

// Add takes in the items of an earlier handover that have not expired.
func (h *Handover) Add(earlier *Handover) {
	for name, theirs := range earlier.Items {
		if ours := h.Items[name]; theirs.Expires > h.At {
			h.Items[name] = Listing{max(ours.Written, theirs.Written), max(ours.Expires, theirs.Expires)}
		}
	}
}

// Encode writes one frame: nodes, at, and for each item: policy, owner, class, written,
// expires. It also returns how many items were left out for lack of room, which are those
// of the highest class.
func (h *Handover) Encode() (value []byte, leftOut int) {
	b := appendNumber(appendID(beginFrame(nil, format2), h.Nodes), h.At)
	names := slices.SortedFunc(maps.Keys(h.Items), func(a, b Name) int { return cmp.Compare(a.Class, b.Class) })
	for ; len(names) > 0 && len(b) < maxHandoverSize; names = names[1:] {
		listing := h.Items[names[0]]
		b = appendTime(appendTime(names[0].append(b), listing.Written, h.At), listing.Expires, h.At)
	}
	return endFrame(b), len(names)
}

// DecodeHandover is the inverse of [Handover.Encode].
func DecodeHandover(value []byte) (*Handover, error) {
	r, rest, err := cutFrame(value)
	h := &Handover{Nodes: r.id(), At: r.number(0, maxField), Items: map[Name]Listing{}}
	for r.more() {
		name := r.name()
		h.Items[name] = Listing{r.time(h.At), r.time(h.At)}
	}
	if err != nil || r.bad || len(rest) > 0 {
		return nil, cmp.Or(err, errCorrupt)
	}
	return h, nil
}
