//go:build !short

package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// from connects from this loopback address, and first sends preamble. For a peer of
// 127.0.0.1, Envoy would append its host's address to x-forwarded-for, in place of the peer's.
func from(peer, preamble string) *http.Client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(peer)}}
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, addr)
		if err == nil {
			_, err = io.WriteString(conn, preamble)
		}
		return conn, err
	}
	return &http.Client{Timeout: testkit.Timeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

const oneLoginAnHour = `
policies:
  login: {auth: none, match: {paths: [/login]}, limits: [{name: ip, per: ip, limit: 1, window: 1h, algorithm: sliding}]}`

func TestAClientCannotChooseItsAddressThoughEnvoyBelievesXForwardedFor(t *testing.T) {
	t.Parallel()
	for setting, value := range map[string]string{"use_remote_address": "false", "xff_num_trusted_hops": "1"} {
		s := ownStack(t, stack.Options{InProcess: true, Config: oneLoginAnHour, Envoy: envoytest.Options{
			Edits: []envoytest.Edit{envoytest.Set(envoytest.Manager+"/"+setting, value)},
		}})
		c := anonymous(t, s)
		c.client = from("127.0.0.2", "")
		c.with("X-Forwarded-For", "198.51.100.1").get("/login").want(200)
		for _, claimed := range []string{"198.51.100.2", "198.51.100.3:4711", "2001:db8::1", "[2001:db8::2]:4711"} {
			c.with("X-Forwarded-For", claimed).get("/login").want(429)
		}
		c.client = from("127.0.0.3", "")
		c.with("X-Forwarded-For", "198.51.100.1").get("/login").want(200)
	}
}

func TestTheAddressOfThePROXYProtocolIsTheClients(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{InProcess: true, Config: oneLoginAnHour, Envoy: envoytest.Options{Edits: []envoytest.Edit{
		envoytest.Set(envoytest.Listener+"/listener_filters", `[{name: proxy, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.listener.proxy_protocol.v3.ProxyProtocol}}]`),
	}}})
	for _, client := range []string{"TCP4 198.51.100.1 192.0.2.1", "TCP4 198.51.100.2 192.0.2.1", "TCP6 2001:db8::1 2001:db8::2"} {
		c := anonymous(t, s)
		c.client = from("127.0.0.2", "PROXY "+client+" 4711 443\r\n")
		c.allows(1, "/login")
	}
}

func TestEachClientBehindAProxyHasItsOwnCounterWhetherOrNotEnvoyAppends(t *testing.T) {
	t.Parallel()
	for _, trust := range []string{"trusted_hops: 1", "trusted_proxies: [127.0.0.2]"} {
		for _, skipAppend := range []string{"false", "true"} {
			s := ownStack(t, stack.Options{InProcess: true, Envoy: envoytest.Options{Edits: []envoytest.Edit{envoytest.Set(envoytest.Manager+"/skip_xff_append", skipAppend)}}, Config: trust + oneLoginAnHour})
			proxy := anonymous(t, s)
			proxy.client = from("127.0.0.2", "")
			proxy.with("X-Forwarded-For", "198.51.100.1").allows(1, "/login")
			proxy.with("X-Forwarded-For", "203.0.113.9, 198.51.100.1:4711").get("/login").want(429)
			proxy.with("X-Forwarded-For", "198.51.100.2").allows(1, "/login")
			if trust != "trusted_hops: 1" {
				direct := anonymous(t, s)
				direct.client = from("127.0.0.3", "")
				direct.with("X-Forwarded-For", "198.51.100.3").get("/login").want(200)
				direct.with("X-Forwarded-For", "198.51.100.4").get("/login").want(429)
			}
		}
	}
}

func TestAnEnvoyInFrontDoesNotRetryA429(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{InProcess: true, Config: hourlyWith("1"), Keys: stack.KeysYAML(keyOnItsOwn)})
	front, err := envoytest.Start(t.TempDir(), envoytest.Options{Upstream: s.Envoy.Addr, Workers: 1, Edits: []envoytest.Edit{
		envoytest.Remove(envoytest.Filters + "/cupo"), envoytest.Remove(envoytest.Clusters + "/cupo"),
		envoytest.Set(envoytest.Routes+"/rest/route/retry_policy", "{retry_on: retriable-status-codes, retriable_status_codes: [429], num_retries: 2}"),
	}})
	testkit.Must(t, err)
	defer front.Kill()
	c := as(t, s, keyOnItsOwn)
	c.urls = []string{front.URL()}
	c.allows(1, "/orders")
	if refusals := stacktest.Metric(t, s, decisions, `outcome="limited"`); refusals != 1 {
		t.Errorf("cupo refused %v times", refusals)
	}
}

func TestTheSameKeyOnTwoLinesPassesAndTwoKeysDoNot(t *testing.T) {
	t.Parallel()
	s, keys := shipped(t), freshAccount()
	for name, prefix := range map[string]string{"X-Api-Key": "", "Authorization": "Bearer "} {
		c := anonymous(t, s)
		c.header[name] = []string{prefix + keys[0].Secret, prefix + keys[0].Secret}
		c.get("/tiered").want(200)
		c.header[name][1] = prefix + keys[1].Secret
		c.get("/tiered").want(401)
	}
}
