package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// A callerGroup is one kind of caller.
type callerGroup struct {
	name, about string
	share       int // of every 20 requests
	writeEvery  int // one request in this many is a POST; 0: none
	keys        []stack.Key
}

// A request is who sent what, and what came back. The limiter decided at some
// moment between sent and answered, both counted from the start of the run.
type request struct {
	group          *callerGroup
	key            *stack.Key // nil: made up
	write          bool
	sent, answered time.Duration
	status         int // 0: no response
}

// A mix deals out requests to groups of callers.
type mix struct {
	groups []*callerGroup
	cycle  []*callerGroup // each as often as its share
}

func newMix(rate int) *mix {
	key := func(id, account string) stack.Key { return stack.Key{ID: id, Account: account, Secret: rand.Text()} }
	polite := &callerGroup{name: "polite clients", about: "each sends a request a second, or fewer", share: 11, writeEvery: 5}
	m := &mix{groups: []*callerGroup{
		polite,
		{name: "bulk importer", about: "one key, nothing but writes", share: 2, writeEvery: 1, keys: []stack.Key{key("importer", "importer")}},
		{name: "runaway cron job", about: "one key, in an account with polite clients", share: 3, keys: []stack.Key{key("cron", "customer-0")}},
		{name: "leaked key", about: "one key, reading and writing", share: 2, writeEvery: 2, keys: []stack.Key{key("leaked", "victim")}},
		{name: "made-up keys", about: "a new one for each request", share: 2},
	}}
	for _, c := range m.groups {
		for range c.share {
			m.cycle = append(m.cycle, c)
		}
	}
	// Four to an account leaves room for them beside the cron job's 300.
	for i := range rate*polite.share/len(m.cycle) + 1 {
		polite.keys = append(polite.keys, key(fmt.Sprint("polite-", i), fmt.Sprint("customer-", i/4)))
	}
	return m
}

func (m *mix) keys() (keys []stack.Key) {
	for _, c := range m.groups {
		keys = append(keys, c.keys...)
	}
	return keys
}

// request is request number n, not yet sent.
func (m *mix) request(n int) request {
	place := n % len(m.cycle)
	r := request{group: m.cycle[place]}
	nth := n / len(m.cycle) * r.group.share // of this group's requests
	for _, earlier := range m.cycle[:place] {
		if earlier == r.group {
			nth++
		}
	}
	if count := len(r.group.keys); count > 0 {
		r.key = &r.group.keys[nth%count]
		r.write = r.group.writeEvery > 0 && (nth%count+nth/count)%r.group.writeEvery == 0
	}
	return r
}

// send has vegeta send the mix to an API, and shows its progress each second.
func (m *mix) send(ctx context.Context, url string, rate int, duration time.Duration, progress io.Writer) []request {
	url += "/v1/orders?n="
	var numbered atomic.Int64
	target := func(t *vegeta.Target) error {
		n := int(numbered.Add(1) - 1)
		r, secret := m.request(n), rand.Text()
		if r.key != nil {
			secret = r.key.Secret
		}
		*t = vegeta.Target{Method: http.MethodGet, URL: url + strconv.Itoa(n), Header: http.Header{"X-Api-Key": {secret}}}
		if r.write {
			t.Method = http.MethodPost
		}
		return nil
	}
	// With its workers bounded, a rate that the machine can't reach only sends fewer requests.
	attacker := vegeta.NewAttacker(vegeta.MaxWorkers(256), vegeta.MaxBody(0), vegeta.Proxy(nil))
	defer context.AfterFunc(ctx, func() { attacker.Stop() })()

	var requests []request
	statuses := map[int]int{}
	start, shown := time.Now(), time.Duration(0)
	for result := range attacker.Attack(target, vegeta.Rate{Freq: rate, Per: time.Second}, duration, "") {
		n, _ := strconv.Atoi(strings.TrimPrefix(result.URL, url)) // target wrote it
		r := m.request(n)
		r.sent, r.answered, r.status = result.Timestamp.Sub(start), result.End().Sub(start), int(result.Code)
		requests = append(requests, r)
		statuses[r.status]++
		if now := r.answered.Truncate(time.Second); now > shown {
			shown = now
			fmt.Fprintf(progress, "%6v of %v: %d sent, %d admitted, %d limited, %d unauthorized\n", now, duration, len(requests),
				statuses[http.StatusOK], statuses[http.StatusTooManyRequests], statuses[http.StatusUnauthorized])
		}
	}
	return requests
}
