package counters

import (
	"fmt"
	"math"
	"testing"
)

// A namedStore is a node that is only ever placed on.
type namedStore struct {
	Store
	name    string
	session uint64
}

func (s namedStore) Name() string    { return s.name }
func (s namedStore) Session() uint64 { return s.session }

// placing returns a function that names an item's node.
func placing(down string, names ...string) func(item string) string {
	var stores []Store
	for _, name := range names {
		stores = append(stores, namedStore{name: name, session: map[bool]uint64{false: 1}[name == down]})
	}
	ns := new(nodes)
	ns.init(stores)
	return func(item string) string { return ns.place(item, nil).node.Name() }
}

func TestPlacementIgnoresOrderAndAFifthNodeTakesAFifth(t *testing.T) {
	four, reversed := placing("", "a:1", "b:1", "c:1", "d:1"), placing("", "d:1", "c:1", "b:1", "a:1")
	five, fifthDown := placing("", "a:1", "b:1", "e:1", "c:1", "d:1"), placing("e:1", "a:1", "b:1", "e:1", "c:1", "d:1")
	const items = 20_000
	shares := map[string]float64{}
	for i := range items {
		name := fmt.Sprint("api:", i)
		before, after := four(name), five(name)
		if reversed(name) != before || fifthDown(name) != before || after != before && after != "e:1" {
			t.Fatalf("%s is on %s, %s if the list is reversed, %s with a fifth node, and %s if that is down", name, before, reversed(name), after, fifthDown(name))
		}
		shares[after] += 1.0 / items
	}
	for _, share := range shares {
		if math.Abs(share-0.2) > 0.015 {
			t.Errorf("shares are %v", shares)
		}
	}
	// Replicas of different releases must agree.
	var placed string
	for i := range 12 {
		placed += five(fmt.Sprint("api:", i))[:1]
	}
	if placed != "acacaeebacaa" {
		t.Errorf("placement has changed, to %s", placed)
	}
}
