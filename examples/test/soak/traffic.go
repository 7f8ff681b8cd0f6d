package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

const (
	// window is short, so that many windows see each kind of fault and many see none.
	window        = 2 * time.Second
	keyCount      = 20
	keysInAccount = 5

	keyPath, guestPath, madeUpPath = "/keys/", "/guests", "/made-up"
	// Of ten requests, this many have a key. Two are from guests who never return, and one has a made-up key.
	keyedTenths = 7
)

// A mix is the soak's traffic, and the policies that it meets.
type mix struct {
	rate, limit int

	mu     sync.Mutex
	random *rand.Rand
}

func newMix(rate int, seed uint64) *mix {
	asked := rate * keyedTenths / 10 * int(window/time.Second) / keyCount
	return &mix{rate: rate, limit: max(asked/2, 1), random: rand.New(rand.NewPCG(seed, 0))}
}

// In the x-ratelimit dialect each reply names its calendar window, by its end.
// The account's limits are never reached: they put five keys' counters in one item.
func (m *mix) config() string {
	return fmt.Sprintf(`default: api
policies:
  api:
    algorithm: calendar
    headers: [x-ratelimit]
    limits:
      - {name: key, per: key, limit: %d, window: %s}
      - {name: account, per: account, limit: 1000000000, window: 10s, algorithm: sliding}
      - {name: %s, per: account, limit: 1000000000000, window: 360d, algorithm: first-request}
  guests:
    auth: none
    limits: [{name: client, per: "header:x-client", limit: 5, window: 10s, algorithm: bucket}]
`, m.limit, window, wholeSoakLimit)
}

func keyOf(n int) stack.Key {
	return stack.NewKey(fmt.Sprint("key", n), fmt.Sprint("account", n/keysInAccount))
}

func keysUpTo(count int) string {
	keys := make([]stack.Key, count)
	for n := range keys {
		keys[n] = keyOf(n)
	}
	return stack.KeysYAML(keys...)
}

func (*mix) keys() string { return keysUpTo(keyCount) }

func (m *mix) next() (path string, header http.Header) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch tenth := m.random.IntN(10); {
	case tenth < keyedTenths:
		n := m.random.IntN(keyCount)
		return keyPath + strconv.Itoa(n), http.Header{"X-Api-Key": {keyOf(n).Secret}}
	case tenth == keyedTenths:
		return madeUpPath, http.Header{"X-Api-Key": {fmt.Sprint(m.random.Uint64())}}
	}
	return guestPath, http.Header{"X-Client": {fmt.Sprint(m.random.Uint64())}}
}

func (m *mix) send(ctx context.Context, url string, duration time.Duration, totals *replyTotals) error {
	target := func(t *vegeta.Target) error {
		path, header := m.next()
		*t = vegeta.Target{Method: http.MethodGet, URL: url + path, Header: header}
		return nil
	}
	attacker := vegeta.NewAttacker(vegeta.MaxWorkers(1024), vegeta.MaxBody(0), vegeta.Proxy(nil))
	defer context.AfterFunc(ctx, func() { attacker.Stop() })()
	for result := range attacker.Attack(target, vegeta.Rate{Freq: m.rate, Per: time.Second}, duration, "") {
		closes, _ := strconv.ParseInt(result.Headers.Get("X-RateLimit-Reset"), 10, 64) // 0 if there is none
		totals.add(exchange{
			path: strings.TrimPrefix(result.URL, url), status: int(result.Code), closes: closes,
			sent: result.Timestamp, took: result.Latency,
		})
	}
	return ctx.Err()
}
