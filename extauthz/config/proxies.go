package config

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

const (
	maxHops    = 16
	maxProxies = 1000
)

func (c *compiler) proxies(f *file) policy.Proxies {
	p := policy.Proxies{Hops: f.TrustedHops.Value}
	if p.Hops < 0 || p.Hops > maxHops {
		c.errs.Add(f.TrustedHops.Position, fmt.Sprintf("trusted_hops is not between 0 and %d", maxHops), "count the proxies in front of Envoy")
	}
	if p.Hops != 0 && f.TrustedProxies.Given() {
		c.errs.Add(f.TrustedProxies.Position, "trusted_proxies and trusted_hops are two ways to say one thing", "keep one of the two")
	}
	c.atMost(f.TrustedProxies.Position, len(f.TrustedProxies.Value), maxProxies, "trusted proxies")
	for _, item := range c.list("trusted_proxies", f.TrustedProxies) {
		switch network, ok := parseNetwork(item.Value); {
		case !ok:
			c.errs.Add(item.Position, fmt.Sprintf("%q is not an address or a network", item.Value), "write a list such as [192.0.2.7, 10.0.0.0/8, 2001:db8::/32]")
		case network.Bits() == 0:
			c.errs.Add(item.Position, fmt.Sprintf("trusting %s would let every client choose its address", network), "list only your proxies' networks, or count them with trusted_hops")
		default:
			p.Networks = append(p.Networks, network)
		}
	}
	return p
}

func parseNetwork(text string) (netip.Prefix, bool) {
	text = strings.TrimSpace(text)
	network, err := netip.ParsePrefix(text)
	if addr, notOne := netip.ParseAddr(text); notOne == nil {
		network, err = addr.Prefix(addr.BitLen())
	}
	if network.Addr().Is4In6() {
		const mapping = 96 // the bits before the IPv4 address
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mapping)
	}
	return network.Masked(), err == nil && network.IsValid()
}
