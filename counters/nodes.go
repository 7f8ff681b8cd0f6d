package counters

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// settleTime is how long after a node fails or returns the replicas may still be refilling
// it, or disagree on whether it is up.
const settleTime = 30 * second

// A node is a Store, and what a replica keeps for it.
type node struct {
	Store
	index     uint16
	hash      uint64 // of its name
	agreement atomic.Pointer[agreement]
}

// nodes places items. Each item ranks the nodes by rendezvous hashing, and is on the first
// that is up. So when one fails, is added or is removed, only its own share of them moves.
type nodes struct {
	all      []*node
	hash     uint64        // of all the names, in any order
	sessions atomic.Uint64 // a digest of the nodes' sessions, as last seen
	// Until unsettledUntil, other replicas may be counting an item on another node.
	unsettledUntil atomic.Int64
}

func (ns *nodes) init(stores []Store) {
	for i, s := range stores {
		n := &node{Store: s, index: uint16(i), hash: xxhash.Sum64String(s.Name())}
		ns.all, ns.hash = append(ns.all, n), ns.hash+n.hash
	}
	ns.sessions.Store(ns.sessionsNow())
}

// score ranks a node for the item whose name has this hash. Every release must agree on it.
func (n *node) score(item uint64) uint64 {
	// SplitMix64's finalizer: without one, the scores of two nodes are related.
	score := item ^ n.hash
	score = (score ^ score>>30) * 0xbf58476d1ce4e5b9
	score = (score ^ score>>27) * 0x94d049bb133111eb
	return score ^ score>>31
}

// A location is the node that an item is on.
type location struct {
	node    *node // nil if none is up
	session uint64
	standIn bool // it is not the item's first choice
}

// gave says whether a cached copy was last read from this location.
func (at location) gave(s *syncState) bool {
	return s.node == at.node.index && s.version.Session == at.session
}

// place finds the first node that is up, other than those to avoid.
func (ns *nodes) place(name string, avoid []*node) (at location) {
	var item, highest, highestUp uint64
	if len(ns.all) > 1 {
		item = xxhash.Sum64String(name)
	}
	for _, n := range ns.all {
		score := n.score(item)
		highest = max(highest, score)
		if session := n.Session(); session != 0 && score >= highestUp && !slices.Contains(avoid, n) {
			at.node, at.session, highestUp = n, session, score
		}
	}
	at.standIn = highestUp != highest
	return at
}

// firstTwo are the node that a name is on, and the one that it would go to next.
func (ns *nodes) firstTwo(name string) (two []*node) {
	for range 2 {
		if at := ns.place(name, two); at.node != nil {
			two = append(two, at.node)
		}
	}
	return two
}

func (ns *nodes) allDown() bool { return len(ns.all) > 0 && ns.place("", nil).node == nil }

func (ns *nodes) sessionsNow() (digest uint64) {
	for _, n := range ns.all {
		digest += n.Session() * (n.hash | 1)
	}
	return digest
}

// noteSessions looks for a node that has failed or returned, and says whether the
// nodes are unsettled.
func (ns *nodes) noteSessions(clock int64) (unsettled bool) {
	if sessions := ns.sessionsNow(); sessions != ns.sessions.Load() {
		ns.unsettleUntil(clock + settleTime)
		ns.sessions.Store(sessions)
	}
	return clock < ns.unsettledUntil.Load()
}

func (ns *nodes) unsettleUntil(end int64) {
	for was := int64(0); was < end && !ns.unsettledUntil.CompareAndSwap(was, end); {
		was = ns.unsettledUntil.Load()
	}
}

// eachNode calls work for all of the nodes at once, so that a silent one holds up no other.
func eachNode(all []*node, work func(*node)) {
	var group sync.WaitGroup
	for _, n := range all {
		group.Go(func() { work(n) })
	}
	group.Wait()
}
