package main

import (
	"bufio"
	"fmt"
	"net"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
)

// withoutCupo takes out of envoy.yaml all that is there for cupo's sake, so that
// cupo alone pays for it.
var withoutCupo = []envoytest.Edit{
	envoytest.Remove(envoytest.Filters + "/cupo"),
	envoytest.Remove(envoytest.Manager + "/early_header_mutation_extensions"),
	envoytest.Remove(envoytest.Routes + "/health/typed_per_filter_config"),
	envoytest.Remove(envoytest.Routes + "/reports/typed_per_filter_config"),
}

// peerFilter adds no headers. It departs from the defaults only so that a slow
// answer is neither cut short at 20 ms nor let through unnoticed.
const peerFilter = `
name: envoy.filters.http.ratelimit
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
  domain: api
  timeout: %.3fs
  failure_mode_deny: true
  status_on_error: {code: ServiceUnavailable}
  rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: cupo}}, transport_api_version: V3}
`

// peerActions make the three descriptors of peerConfig.
const peerActions = `
- actions: [{request_headers: {header_name: x-api-key, descriptor_key: key}}]
- actions: [{request_headers: {header_name: x-account, descriptor_key: account}}]
- actions:
    - header_value_match:
        descriptor_key: writes
        descriptor_value: "yes"
        headers: [{name: ":method", string_match: {safe_regex: {regex: POST|PATCH}}}]
    - request_headers: {header_name: x-api-key, descriptor_key: key}
`

// localFilter admits a runaway key's limit, and refills too slowly to admit more.
const localFilter = `
name: local_ratelimit
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
  stat_prefix: local
  token_bucket: {max_tokens: %d, tokens_per_fill: 1, fill_interval: 3600s}
  filter_enabled: {default_value: {numerator: 100}}
  filter_enforced: {default_value: {numerator: 100}}
`

const envoyWorkers = 2

// envoyOptions starts an upstream, and describes an Envoy in front of it with no access log.
func (e *environment) envoyOptions(w workload, workers int) (envoytest.Options, error) {
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return envoytest.Options{}, err
	}
	e.cleanups = append(e.cleanups, func() { _ = upstream.Close() })
	go serveUpstream(upstream)
	options := envoytest.Options{Cupo: e.addrs, Upstream: upstream.Addr().String(), Timeout: e.timeout, NoAccessLog: true, Workers: workers}
	if w.request.Policy != "" {
		options.Routes = []envoytest.Route{{Prefix: "/", Policy: w.request.Policy}}
	}
	return options, nil
}

// startEnvoy puts Envoy between the candidate and an upstream. The module starts its own.
func (t *turn) startEnvoy(workers int) (*envoytest.Envoy, error) {
	e := t.env
	options, err := e.envoyOptions(t.traffic.workload, workers)
	if err != nil {
		return nil, err
	}
	switch t.role {
	case roleNoFilter:
		options.Edits = append([]envoytest.Edit{envoytest.Remove(envoytest.Clusters + "/cupo")}, withoutCupo...)
	case roleLocal:
		options.Edits = append([]envoytest.Edit{
			envoytest.Remove(envoytest.Clusters + "/cupo"),
			envoytest.InsertBefore(envoytest.Filters+"/router", fmt.Sprintf(localFilter, t.traffic.limits.key)),
		}, withoutCupo...)
	case rolePeer:
		options.Edits = append([]envoytest.Edit{
			envoytest.InsertBefore(envoytest.Filters+"/router", fmt.Sprintf(peerFilter, e.timeout.Seconds())),
			envoytest.Set(envoytest.Host+"/rate_limits", peerActions),
		}, withoutCupo...)
	}
	proxy, err := envoytest.Start(e.dir, options)
	if err != nil {
		return nil, err
	}
	e.envoys = []*envoytest.Envoy{proxy}
	e.cleanups = append(e.cleanups, proxy.Kill)
	return proxy, nil
}

// serveUpstream answers requests, which have no body, without parsing them: an
// upstream that took its share of the cores would hide what a limiter costs.
func serveUpstream(listener net.Listener) {
	response := []byte("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 12\r\n\r\n{\"ok\":true}\n")
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer socket.Close()
			for lines := bufio.NewScanner(socket); lines.Scan(); {
				if len(lines.Bytes()) == 0 {
					_, _ = socket.Write(response) // if this fails, so does the next read
				}
			}
		}()
	}
}
