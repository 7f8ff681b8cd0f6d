package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// referenceCase is the case that the others' costs are relative to.
const referenceCase = "tiered"

// wideCases each differ from tiered spread in one thing. Only cupo and a baseline run them.
var wideCases = []workload{
	{name: referenceCase},

	// Algorithms and windows. The bucket refills too slowly to blur the probe's count.
	{name: "sliding", request: driver.Request{Policy: "sliding"}},
	{name: "calendar-60", request: driver.Request{Policy: "calendar"}, quota: 60, calendar: true},
	{name: "bucket", config: policy("", "{name: key, per: key, limit: 300, window: 1d, algorithm: bucket}", accountLimit, writesLimit)},
	{name: "calendar-month", config: policy("", keyLimit, writesLimit,
		"{name: month, per: account, limit: 100000, window: 1mo, algorithm: calendar, timezone: America/Bogota}")},

	// Small and large limits.
	{name: "first-request-60", config: oneLimit("first-request", 60), quota: 60},
	{name: "sliding-60", config: oneLimit("sliding", 60), quota: 60},
	{name: "first-request-million", config: oneLimit("first-request", 1e6), keys: 10, quota: 1e6},
	{name: "sliding-million", config: oneLimit("sliding", 1e6), keys: 10, quota: 1e6},
	{name: "sliding-full-logs", config: oneLimit("sliding", 1000), keys: 500, quota: 1000},

	// Who calls.
	{name: "10-keys", keys: 10, limits: huge},
	{name: "million-keys", keys: 1e6},
	{name: "zipf", zipf: true, limits: huge},
	{name: "wide-account", keys: 50_000, perAccount: 50_000, limits: limits{key: 300, account: 1e9, writes: 60}},
	{name: "serial-one-key", keys: 1, limits: huge, inFlight: 1},
	{name: "lookup", keys: 10_000, lookup: true, config: policy("", keyLimit, accountLimit, writesLimit)},

	// Refusals.
	{name: "429-flood", keys: 1, readsOnly: true, runaway: true},
	{name: "401-flood", madeUpKeys: true, status: http.StatusUnauthorized},
	{name: "401-flood-lookup", keys: 1, madeUpKeys: true, lookup: true, config: policy("", keyLimit), status: http.StatusUnauthorized},
	{name: "400-flood", request: driver.Request{Path: "/v1/%2e%2e/admin"}, status: http.StatusBadRequest},

	// What is sent.
	{name: "browser-headers", request: driver.Request{Headers: browserHeaders()}},
	{name: "4kb-token", request: with("authorization", "Bearer "+strings.Repeat("eyJhbGci", 512))},
	{name: "bearer", bare: true, request: with("authorization", "Bearer "+secretPattern),
		config: policy("key_from: [bearer], strip_key: true", keyLimit, accountLimit, writesLimit)},

	// Subjects.
	{name: "ip", bare: true, request: driver.Request{Source: addressPlaceholder},
		config: matched("auth: none, match: {paths: [/v1/**]}", ipLimit)},
	{name: "ip-behind-proxy", bare: true, request: with("x-forwarded-for", addressPlaceholder),
		config: matched("auth: none, match: {paths: [/v1/**]}", ipLimit) + "trusted_hops: 1\n"},
	{name: "anonymous", bare: true, request: driver.Request{Source: addressPlaceholder},
		config: policy("anonymous: guests", keyLimit) + "  guests: {auth: none, algorithm: first-request, limits: [" + ipLimit + "]}\n"},
	{name: "header-subject", request: with("x-user", "user-"+keyPlaceholder),
		config: policy("", `{name: user, per: "header:x-user", limit: 300, window: 1m}`)},
	{name: "compound-subject", request: driver.Request{Path: "/orders/" + keyPlaceholder},
		config: policy("", `{name: order, per: [account, "param:id"], limit: 300, window: 1m, match: {paths: ["/orders/{id}"]}}`, accountLimit)},
	{name: "key-and-ip", request: driver.Request{Source: addressPlaceholder}, config: policy("", keyLimit, accountLimit, ipLimit)},
	{name: "key-and-global", config: policy("", keyLimit, accountLimit, "{name: all, per: global, limit: 1000000000, window: 1m}")},

	// Features of a policy.
	{name: "match-50-policies", request: driver.Request{Path: "/v1/orders/" + keyPlaceholder + "/items?page=2"},
		config: matched(`match: {hosts: [api.example.com], paths: ["/v1/orders/{id}/**"]}`, keyLimit, accountLimit, writesLimit) + otherPolicies(49)},
	{name: "costs", quota: 12, config: policy("costs: [{match: {paths: [/quota]}, cost: 0}, {match: {paths: [/v1/**]}, cost: 10, limits: [account]}]",
		keyLimit, accountLimit, writesLimit)},
	{name: "plans", accountFields: "plan: pro, limits: {api.account: 9000}",
		config: policy("", keyLimit, accountLimit, writesLimit) + "plans: {pro: {api.key: 3000, api.account: 6000}}\n"},
	{name: "shadow-limit", config: policy("", keyLimit, accountLimit, "{name: trial, per: key, limit: 1, window: 1m, shadow: true}")},
	{name: "shadow-policy", unreported: true, config: policy("shadow: true", keyLimit, accountLimit, writesLimit)},
	{name: "report-tightest", quota: 60, config: policy("report: tightest", accountLimit, "{name: key, per: key, limit: 60, window: 1m}")},
	{name: "dialects", config: policy(`headers: [ratelimit, ietf, x-ratelimit], extra_headers: {x-ratelimit-resource: "{name}"}`,
		keyLimit, accountLimit, writesLimit)},

	// How it is deployed.
	{name: "tls", tls: true},
	{name: "3-replicas", replicas: 3},
	{name: "8-replicas", replicas: 8},
	{name: "hot-3-replicas", keys: 1, limits: huge, replicas: 3},
	{name: "hot-8-replicas", keys: 1, limits: huge, replicas: 8},
	{name: "store-1ms-away", storeDelay: time.Millisecond},
	{name: "no-store", noStore: true},
}

// modulePrefix starts the name of each of moduleCases.
const modulePrefix = "module-"

// moduleCases are the wide cases that a client of Envoy can bring about. It can't
// choose its address, there is no gRPC port, and Envoy mends the path of 400-flood.
var moduleCases = func() (cases []workload) {
	for _, w := range wideCases {
		if w.request.Source == "" && !w.tls && w.status != http.StatusBadRequest {
			w.name, w.viaEnvoy = modulePrefix+w.name, true
			cases = append(cases, w)
		}
	}
	return cases
}()

// referenceOf names the case that a wide case's costs are relative to. For any other it is "".
func referenceOf(name string) string {
	switch {
	case hasCase(name, wideCases):
		return referenceCase
	case hasCase(name, moduleCases):
		return modulePrefix + referenceCase
	}
	return ""
}

const (
	keyLimit     = "{name: key, per: key, limit: 300, window: 1m}"
	accountLimit = "{name: account, per: account, limit: 600, window: 1m}"
	writesLimit  = "{name: writes, per: key, limit: 60, window: 1m, match: {methods: [POST, PATCH]}}"
	ipLimit      = "{name: ip, per: ip, limit: 300, window: 1m}"
)

// policy is a cupo.yaml in which one policy, api, takes the workload. More
// policies, or more settings, may be appended to it.
func policy(settings string, limits ...string) string {
	return "default: api\n" + matched(settings, limits...)
}

// matched is policy for one that is chosen by its match, not by default.
func matched(settings string, limits ...string) string {
	// As in tiered. A turn is verified by the key's count, so replies must describe the key's limit.
	if !strings.Contains(settings, "report:") {
		settings = "report: first, " + settings
	}
	return fmt.Sprintf("policies:\n  api: {algorithm: first-request, limits: [%s], %s}\n", strings.Join(limits, ", "), settings)
}

func oneLimit(algorithm string, limit int) string {
	return policy("", fmt.Sprintf("{name: key, per: key, limit: %d, window: 1m, algorithm: %s}", limit, algorithm))
}

func otherPolicies(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "  other%d: {algorithm: first-request, match: {paths: [\"/v1/other%[1]d/{id}/**\"]}, limits: [%s]}\n", i, keyLimit)
	}
	return text.String()
}

func with(name, value string) driver.Request {
	return driver.Request{Headers: []driver.Header{{Name: name, Value: value}}}
}

// browserHeaders bring a request to 30 headers, counting its host, agent, accept and key.
func browserHeaders() (headers []driver.Header) {
	for _, name := range strings.Fields(`accept-encoding accept-language cache-control pragma priority referer origin dnt
		sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform sec-ch-ua-arch sec-ch-ua-model sec-ch-ua-full-version-list
		sec-fetch-dest sec-fetch-mode sec-fetch-site sec-fetch-user sec-gpc upgrade-insecure-requests
		if-none-match if-modified-since x-requested-with x-csrf-token baggage`) {
		headers = append(headers, driver.Header{Name: name, Value: strings.Repeat("v", 32)})
	}
	return append(headers, driver.Header{Name: "cookie", Value: strings.Repeat("name=0123456789abcdef; ", 30)})
}
