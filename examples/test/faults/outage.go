package faults

import (
	"errors"
	"fmt"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// An Outage is one way for replicas to lose their node, and to get it back.
type Outage struct {
	Name       string
	Begin, End func() error
}

// Outages lists the ways, for a node that is reached by these links.
func Outages(node *tool.Memcached, links Links) []Outage {
	return []Outage{
		{"killed", func() error { node.Kill(); return nil }, node.Start},
		{"frozen", node.Freeze, node.Thaw},
		links.Fault("cut off", Link.Cut),
		links.Fault("losing replies", Link.LoseReplies),
	}
}

// Fault begins by making a change to each link, and ends by restoring them.
func (all Links) Fault(name string, change func(Link) error) Outage {
	onEach := func(change func(Link) error) func() error {
		return func() (err error) {
			for _, l := range all {
				err = errors.Join(err, change(l))
			}
			return err
		}
	}
	return Outage{name, onEach(change), onEach(func(l Link) error { l.Restore(); return nil })}
}

// Late is a fault in which each reply takes this long to come.
func (all Links) Late(latency time.Duration) Outage {
	return all.Fault(fmt.Sprint(latency, " late"), func(l Link) error { return l.Slow(latency, 0) })
}
