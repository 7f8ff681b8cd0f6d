package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// A request is encoded once, with placeholders where callers differ. Each is
// then overwritten with digits of the same width, so no length in the encoding moves
// and a million callers take no more memory than one.
const (
	keyPlaceholder     = "KKKKKKKK"
	accountPlaceholder = "AAAAAAAA"
	addressPlaceholder = "10.1II.1II.1II"

	secretPattern  = "cupo_bench_0123456789abcdefghijklmnopqrs" + keyPlaceholder
	accountPattern = "account-" + accountPlaceholder
)

func digits(n int) string     { return fmt.Sprintf("%0*d", len(keyPlaceholder), n) }
func secretOf(key int) string { return strings.Replace(secretPattern, keyPlaceholder, digits(key), 1) }
func accountID(n int) string {
	return strings.Replace(accountPattern, accountPlaceholder, digits(n), 1)
}
func keyID(key int) string { return "key-" + digits(key) }

// A template is an encoded request and the places of its placeholders.
type template struct {
	encoded                   []byte
	keys, accounts, addresses []int
}

func newTemplate(encoded []byte) template {
	places := func(placeholder string) (found []int) {
		for at := range encoded {
			if bytes.HasPrefix(encoded[at:], []byte(placeholder)) {
				found = append(found, at)
			}
		}
		return found
	}
	return template{encoded, places(keyPlaceholder), places(accountPlaceholder), places(addressPlaceholder)}
}

func (t *template) appendTo(buf []byte, key, account int) []byte {
	buf = append(buf, t.encoded...)
	request := buf[len(buf)-len(t.encoded):]
	for _, at := range t.keys {
		fill(request[at:at+len(keyPlaceholder)], 'K', key)
	}
	for _, at := range t.accounts {
		fill(request[at:at+len(accountPlaceholder)], 'A', account)
	}
	for _, at := range t.addresses {
		fill(request[at:at+len(addressPlaceholder)], 'I', key)
	}
	return buf
}

// fill writes n's digits over each letter of a placeholder.
func fill(placeholder []byte, letter byte, n int) {
	for i := len(placeholder) - 1; i >= 0; i-- {
		if placeholder[i] == letter {
			placeholder[i] = '0' + byte(n%10)
			n /= 10
		}
	}
}

// traffic is a workload's sequence of requests, the same for every candidate.
type traffic struct {
	workload
	order   []int // every key once, shuffled
	popular []int // for Zipf traffic, who calls after the first pass
}

func newTraffic(w workload) *traffic {
	random := rand.New(rand.NewPCG(1, 2))
	t := &traffic{workload: w, order: random.Perm(w.keys)}
	if w.zipf {
		rank := rand.NewZipf(random, 1.1, 1, uint64(w.keys-1))
		t.popular = make([]int, 1<<20)
		for i := range t.popular {
			t.popular[i] = t.order[rank.Uint64()]
		}
	}
	return t
}

// caller is the key that sends request n.
func (t *traffic) caller(n int) int {
	switch {
	case t.madeUpKeys:
		return t.keys + n
	case t.zipf && n >= t.keys:
		return t.popular[n%len(t.popular)]
	default:
		return t.order[n%t.keys]
	}
}

// isWrite holds for exactly a fifth of each key's requests, and of each pass over the keys.
func (t *traffic) isWrite(n int) bool {
	return !t.readsOnly && (n%t.keys+n/t.keys)%writeEvery == writeEvery-1
}

// sentBy counts a key's requests among the first total.
func (t *traffic) sentBy(key, total int) (sent int) {
	for n := range total {
		if t.caller(n) == key {
			sent++
		}
	}
	return sent
}

// An encoding is the form in which a server takes a request.
type encoding func(driver.Request) []byte

// from gives a driver the requests from number first on.
func (t *traffic) from(first int, encode encoding) func(buf []byte, n int) []byte {
	request := t.request
	if !t.bare {
		request.Headers = append(slices.Clip(request.Headers), driver.Header{Name: "x-api-key", Value: secretPattern})
	}
	read := newTemplate(encode(request))
	request.Method = "POST"
	request.Headers = append(slices.Clip(request.Headers), driver.Header{Name: "content-length", Value: "0"})
	write := newTemplate(encode(request))

	return func(buf []byte, n int) []byte {
		n += first
		key := t.caller(n)
		if t.isWrite(n) {
			return write.appendTo(buf, key, key/t.perAccount)
		}
		return read.appendTo(buf, key, key/t.perAccount)
	}
}
