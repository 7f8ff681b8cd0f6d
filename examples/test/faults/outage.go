package faults

import (
	"errors"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// An Outage is one way for replicas to lose their node, and to get it back.
type Outage struct {
	Name       string
	Begin, End func() error
}

// Outages lists the ways, for the replicas behind these links. A slow node takes latency to answer.
func Outages(node *tool.Memcached, links Links, latency time.Duration) []Outage {
	onEach := func(change func(Link) error) func() error {
		return func() (err error) {
			for _, l := range links {
				err = errors.Join(err, change(l))
			}
			return err
		}
	}
	restore := onEach(func(l Link) error { l.Restore(); return nil })
	return []Outage{
		{"killed", func() error { node.Kill(); return nil }, node.Start},
		{"frozen", node.Freeze, node.Thaw},
		{"slow", onEach(func(l Link) error { return l.Slow(latency, 0) }), restore},
		{"cut off", onEach(Link.Cut), restore},
		{"losing replies", onEach(Link.LoseReplies), restore},
	}
}
