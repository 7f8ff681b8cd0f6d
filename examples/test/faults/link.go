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

// A Link is the network between one replica and one memcached node.
type Link struct{ proxy *toxiproxy.Proxy }

// Links are those of a stack with one node, by replica.
type Links []Link

// Via is a stack.Options.Via that gives each replica a Link of its own.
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
