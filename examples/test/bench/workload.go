package main

import (
	"cmp"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// The numbers of the shipped tiered policy, which the peer is given too.
var tiered = limits{key: 300, account: 600, writes: 60}

// huge limits are never reached within a turn.
var huge = limits{key: 1e9, account: 1e9, writes: 1e9}

// limits are requests a minute.
type limits struct{ key, account, writes int }

// writeEvery makes a fifth of a caller's requests writes.
const writeEvery = 5

// A workload is one case of a suite. Its zero value is tiered spread: every key
// in turn, five keys to an account, a fifth of the requests writes, all admitted.
type workload struct {
	name string

	// Who calls.
	keys       int  // 0: as --keys says
	perAccount int  // 0: five
	zipf       bool // a few keys send most requests
	madeUpKeys bool // every request has a new, made-up key

	// What they send. The request may hold the placeholders of traffic.go.
	request   driver.Request
	bare      bool // the request gets no X-API-Key
	readsOnly bool
	inFlight  int  // requests at once; 0: 128
	paced     bool // an open loop, at half the peer's top rate
	viaEnvoy  bool

	// What cupo is given.
	config        string // cupo.yaml; "": the shipped policies
	limits        limits // if set, these override tiered's in keys.yaml
	accountFields string // for each account in keys.yaml
	lookup        bool   // the keys are in a backend, not in keys.yaml
	replicas      int    // 0: one
	storeDelay    time.Duration
	noStore       bool
	tls           bool

	// What must come of it.
	quota      int  // requests that a key may send in a minute; 0: worked out from the limits
	calendar   bool // the reported limit starts afresh at :00
	runaway    bool // the key's limit passes, and the rest is refused
	status     int  // of every reply; 0: 200
	unreported bool // replies show no count of the key's requests
}

func (w workload) resolved(keys int) workload {
	w.keys = cmp.Or(w.keys, keys)
	w.perAccount = min(cmp.Or(w.perAccount, 5), w.keys)
	w.limits = cmp.Or(w.limits, tiered)
	w.replicas = cmp.Or(w.replicas, 1)
	w.status = cmp.Or(w.status, http.StatusOK)
	w.quota = cmp.Or(w.quota, min(w.limits.key, w.limits.account/w.perAccount, w.limits.writes*writeEvery))
	return w
}

// budget is the number of requests after which a turn ends, however early. It
// keeps a workload of admissions from becoming one of refusals on a fast machine.
func (w workload) budget() int {
	const most = 50_000_000 // bounds the driver's list of latencies
	if w.runaway || w.status != http.StatusOK {
		return most
	}
	return min(most, w.keys*(w.quota-1)) // one is left for the probe
}

// coreCases go straight to each candidate's gRPC port.
var coreCases = []workload{
	{name: "spread"},
	{name: "hot", keys: 1, limits: huge},
	{name: "runaway", keys: 1, readsOnly: true, runaway: true},
	{name: "serial", inFlight: 1},
}

// fewConnectionCases are envoyCase with less to share each system call among.
var fewConnectionCases = []workload{
	{name: "e2e-16", viaEnvoy: true, inFlight: 16},
	{name: "e2e-serial", viaEnvoy: true, inFlight: 1},
}

// floodCases are refusals through Envoy.
var floodCases = []workload{
	{name: "e2e-runaway", viaEnvoy: true, keys: 1, readsOnly: true, runaway: true},
	{name: "e2e-401", viaEnvoy: true, madeUpKeys: true, status: http.StatusUnauthorized},
}

var (
	latencyCase      = workload{name: "latency", paced: true}
	envoyCase        = workload{name: "e2e", viaEnvoy: true}
	instructionsCase = workload{name: "instructions", viaEnvoy: true, keys: 1000}
)
