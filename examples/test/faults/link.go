package faults

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// A Link is the network between one memcached node and the replicas that reach it that way.
type Link struct{ proxy *toxiproxy.Proxy }

// Links are those of a stack, in the order that they were asked for.
type Links []Link

// Via is a stack.Options.Via that gives each replica a Link of its own, to the one node.
func (all *Links) Via(_ int, node string) (string, error) {
	addr, err := tool.FreeAddress()
	if err != nil {
		return "", err
	}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, addr, addr, node)
	*all = append(*all, Link{proxy})
	return addr, proxy.Start()
}

// ViaShared is a stack.Options.Via that gives each node one Link, for all the replicas.
// With several nodes it must be so, as items are placed by the addresses.
func (all *Links) ViaShared(replica int, node string) (string, error) {
	for _, l := range *all {
		if l.proxy.Upstream == node {
			return l.proxy.Listen, nil
		}
	}
	return all.Via(replica, node)
}

// Close ends every Link, with its connections.
func (all *Links) Close() {
	for _, l := range *all {
		l.proxy.Stop()
	}
}

// Slow delays each reply by latency, give or take jitter, in whole milliseconds.
func (l Link) Slow(latency, jitter time.Duration) error {
	return l.add("latency", "downstream", fmt.Sprintf(`"latency": %d, "jitter": %d`, latency.Milliseconds(), jitter.Milliseconds()))
}

// Cut drops every command, and leaves the connections open.
func (l Link) Cut() error { return l.add("timeout", "upstream", "") }

// LoseReplies lets commands take effect, and drops what the node says of them.
func (l Link) LoseReplies() error { return l.add("timeout", "downstream", "") }

// Restore undoes all of the above.
func (l Link) Restore() { l.proxy.Toxics.ResetToxics(context.Background()) }

func (l Link) add(toxic, stream, attributes string) error {
	_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": {%s}}`, toxic, stream, attributes)))
	return err
}
