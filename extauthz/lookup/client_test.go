package lookup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// A fixture is a Client, and a backend in memory that knows each secret that
// starts with "real". Its tests run on synctest's clock.
type fixture struct {
	*testing.T
	client *Client

	mu                    sync.Mutex
	latency               time.Duration
	broken, revoked       map[string]bool // by secret; "*" is all
	asked, busy, mostBusy int
}

func anyAnswer(*keys.Remote) error { return nil }

func withFixture(t *testing.T, config Config, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &fixture{T: t, latency: 5 * time.Millisecond, broken: map[string]bool{}, revoked: map[string]bool{}}
		config.URL, config.Send = "http://backend.invalid/keys", SendSecret
		w.client = New(config, anyAnswer, slog.New(slog.DiscardHandler))
		w.client.backend.Store(newBackend(config, w))
		test(w)
		time.Sleep(2 * config.lifetime()) // for flights to finish
		w.client.Close()
	})
}

func (w *fixture) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *fixture) lookups() (n int) {
	w.set(func() { n = w.asked })
	return n
}

func (w *fixture) RoundTrip(request *http.Request) (*http.Response, error) {
	var body struct{ Secret string }
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		return nil, err
	}
	status, latency := http.StatusOK, time.Duration(0)
	w.set(func() {
		w.asked, w.busy, w.mostBusy, latency = w.asked+1, w.busy+1, max(w.mostBusy, w.busy+1), w.latency
		if w.broken["*"] || w.broken[body.Secret] {
			status = http.StatusInternalServerError
		} else if !strings.HasPrefix(body.Secret, "real") || w.revoked[body.Secret] {
			status = http.StatusNotFound
		}
	})
	defer w.set(func() { w.busy-- })
	select {
	case <-time.After(latency):
		return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(`{"id": "someone"}`))}, nil
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}

func query(secret string, source keys.Source) keys.Query {
	return keys.Query{Secret: secret, Digest: keys.DigestOf(secret), Source: source, Time: time.Now()}
}

// try gives the status that a client would see, and how long it waited.
func (w *fixture) try(secret string) (int, time.Duration) {
	start := time.Now()
	_, err := keys.Directory{Lookup: w.client}.Identify(w.Context(), secret, keys.Source{}, start)
	switch {
	case err == nil:
		return 200, time.Since(start)
	case errors.Is(err, keys.ErrUnknown):
		return 401, time.Since(start)
	}
	return 503, time.Since(start)
}

func (w *fixture) expect(secret string, want int) time.Duration {
	w.Helper()
	got, took := w.try(secret)
	if got != want {
		w.Errorf("%s: got %d, want %d", secret, got, want)
	}
	return took
}

func (w *fixture) expectLookups(want int) {
	w.Helper()
	if got := w.lookups(); got != want {
		w.Errorf("the backend was asked %d times, want %d", got, want)
	}
}

func TestAKeyIsLoadedOnceForAllItsRequests(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		var all sync.WaitGroup
		for range 500 {
			all.Go(func() { w.expect("real", 200) })
			all.Go(func() { w.expect("made-up", 401) })
		}
		all.Wait()
		time.Sleep(Defaults.TTL - time.Second)
		w.expect("real", 200)
		w.expect("made-up", 401)
		w.expectLookups(2)
	})
}

func TestARevocationOrANewKeyTakesOneTTL(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		w.set(func() { w.revoked["real-new"] = true })
		w.expect("real-new", 401)
		took := w.expect("real", 200)
		w.set(func() { w.revoked = map[string]bool{"real": true} })
		time.Sleep(Defaults.TTL - took)
		w.expect("real", 401)
		w.expect("real-new", 200)

		w.set(func() { w.broken["*"] = true })
		time.Sleep(Defaults.TTL)
		w.expect("real", 503) // an outage does not bring it back
	})
}

func TestKnownKeysOutliveTheBackendByStale(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		end := time.Now().Add(Defaults.TTL + Defaults.Stale)
		w.expect("real", 200)
		w.set(func() { w.broken["*"] = true })
		w.expect("real-other", 503)
		w.expect("made-up", 503)
		time.Sleep(time.Until(end) - time.Second)
		w.expect("real", 200)
		time.Sleep(time.Until(end))
		w.expect("real", 503)
		w.set(func() { w.broken["*"] = false })
		w.expect("real", 200)
		w.expect("real-other", 200) // a failure was not cached
	})
}

func TestAHangingBackendSoonStopsDelayingKnownKeys(t *testing.T) {
	config := Defaults
	config.Timeout = time.Second // longer than Envoy would wait
	withFixture(t, config, func(w *fixture) {
		for i := range 200 {
			w.expect(fmt.Sprint("real", i), 200)
		}
		w.set(func() { w.latency, w.asked = time.Hour, 0 })
		time.Sleep(config.TTL)
		for i := range 2000 {
			if took := w.expect(fmt.Sprint("real", i%200), 200); took > config.refreshWait() || i > 20 && took > 0 {
				w.Fatalf("request %d took %v", i, took)
			}
			time.Sleep(5 * time.Millisecond)
		}
		if asked := w.lookups(); asked > 150 {
			w.Errorf("asked %d times in 11 s", asked)
		}
		w.set(func() { w.latency, w.revoked["real7"] = time.Millisecond, true })
		time.Sleep(2*config.lifetime() + breakerTimeout)
		w.expect("real7", 401)
	})
}

func TestOneKeyThatBreaksTheBackendHoldsBackNoRevocation(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		w.expect("real-odd", 200)
		w.expect("real", 200)
		w.set(func() { w.broken["real-odd"], w.broken["odd"], w.revoked["real"] = true, true, true })
		time.Sleep(Defaults.TTL)
		for range 20 {
			w.expect("real-odd", 200)
			w.expect("odd", 503)
		}
		w.expect("real", 401)
	})
}

func TestAClientThatGivesUpDoesNotFailTheOthers(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Millisecond)
		defer cancel()
		if _, err := w.client.Find(ctx, query("real", keys.Source{})); !errors.Is(err, context.DeadlineExceeded) {
			w.Error(err)
		}
		w.expect("real", 200)
		w.expectLookups(1)
	})
}

func TestRealKeysWarmAColdCacheWithNoBudget(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		var all sync.WaitGroup
		for i := range 3000 { // 4,000 a second
			all.Go(func() { w.expect(fmt.Sprint("real", i), 200) })
			time.Sleep(250 * time.Microsecond)
		}
		all.Wait()
	})
}

// flood sends 10,000 made-up keys a second, each of them repeats times.
func (w *fixture) flood(span time.Duration, repeats int) (wait func()) {
	var all sync.WaitGroup
	all.Go(func() {
		for i := range int(span / (100 * time.Microsecond)) {
			all.Go(func() {
				if status, _ := w.try(fmt.Sprint("made-up", i/repeats)); status == 200 {
					w.Error("a made-up key got in")
				}
			})
			time.Sleep(100 * time.Microsecond)
		}
	})
	return all.Wait
}

func TestAFloodSparesTheBackendAndKnownKeys(t *testing.T) {
	config := Defaults
	config.TTL = time.Second
	withFixture(t, config, func(w *fixture) {
		w.expect("real", 200)
		w.expect("real-leaked", 200)
		w.set(func() { w.revoked["real-leaked"] = true })
		wait := w.flood(3*time.Second, 5)
		for range 25 {
			if took := w.expect("real", 200); took > w.latency {
				w.Errorf("a known key took %v", took)
			}
			time.Sleep(100 * time.Millisecond)
		}
		w.expect("real-leaked", 401)
		wait()
		stats := w.client.Stats()
		if w.lookups() > 600+3*300+48+32 || w.mostBusy > 49+16 || stats.ServedStale > 0 || stats.TurnedAway == 0 {
			w.Errorf("asked %d times, %d at once: %+v", w.lookups(), w.mostBusy, stats)
		}
	})
}

func TestANewRealKeyGetsThroughAFloodByRetrying(t *testing.T) {
	for repeats, tries := range map[int]int{1: 2, 3: 4} {
		withFixture(t, Defaults, func(w *fixture) {
			wait := w.flood(2*time.Second, repeats)
			time.Sleep(time.Second)
			in := 0
			for i := range 10 {
				status := 503
				for try := 0; try < tries && status == 503; try++ {
					time.Sleep(10 * time.Millisecond)
					status, _ = w.try(fmt.Sprint("real", i))
				}
				if status == 200 {
					in++
				}
			}
			if in < 9 { // the flood may, rarely, overwrite one key's count
				w.Errorf("%d of 10 keys got in with %d tries", in, tries)
			}
			wait()
		})
	}
}

func TestMadeUpKeysFillOnlyTheirOwnBoundedCache(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		w.expect("real", 200)
		for i := range maxMissing + 5000 {
			w.expect(fmt.Sprint("made-up", i), 401)
		}
		w.client.missing.CleanUp()
		if size := w.client.missing.EstimatedSize(); size > maxMissing || len(w.client.flights) > 0 {
			w.Errorf("%d keys and %d flights are kept", size, len(w.client.flights))
		}
		w.set(func() { w.broken["*"] = true })
		w.expect("real", 200)
	})
}

func TestNewSettingsKeepTheCacheUnlessTheBackendChanges(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		w.expect("real", 200)
		config := w.client.backend.Load().Config
		config.Token, config.TTL = "rotated", time.Second
		if !w.client.Reconfigure(config) {
			w.Fatal("refused a new token")
		}
		w.expect("real", 200)
		w.expectLookups(1)
		time.Sleep(time.Second)
		w.expect("real", 200)
		w.expectLookups(2)
		if config.URL += "/v2"; w.client.Reconfigure(config) {
			w.Error("kept one backend's answers for another")
		}
	})
}

func TestALateAnswerServesTheNextRequest(t *testing.T) {
	for _, latency := range []time.Duration{120 * time.Millisecond, 3 * time.Second} {
		for _, times := range [][2]time.Duration{{Defaults.TTL, Defaults.Stale}, {Defaults.TTL, 0}, {0, 0}} {
			config := Defaults
			config.TTL, config.Stale = times[0], times[1]
			withFixture(t, config, func(w *fixture) {
				w.latency = latency
				for secret, want := range map[string]int{"real": 200, "made-up": 401} {
					if took := w.expect(secret, 503); took != config.Timeout {
						w.Errorf("waited %v", took)
					}
					time.Sleep(latency)
					w.expect(secret, want)
				}
				time.Sleep(config.TTL + latency)
				w.set(func() { w.revoked["real"] = true })
				w.try("real")
				time.Sleep(latency)
				w.expect("real", 401)
				if stats := w.client.Stats(); stats.Late < 3 || stats.Failed > 0 {
					w.Errorf("%+v", stats)
				}
			})
		}
	}
}

func TestASlowBackendStillRevokesManyKeysAtOnce(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		const n = 500
		for i := range n {
			w.expect(fmt.Sprint("real", i), 200)
			w.set(func() { w.revoked[fmt.Sprint("real", i)] = true })
		}
		w.set(func() { w.latency = 120 * time.Millisecond })
		time.Sleep(Defaults.TTL)
		for i := range n {
			w.try(fmt.Sprint("real", i))
		}
		time.Sleep(2 * time.Second)
		for i := range n {
			w.expect(fmt.Sprint("real", i), 401)
		}
	})
}

func TestOneSourceCannotUseUpTheLookupsOfOthers(t *testing.T) {
	for _, latency := range []time.Duration{time.Millisecond, 30 * time.Millisecond} {
		for _, repeats := range []int{1, 4, 9} {
			withFixture(t, Defaults, func(w *fixture) {
				w.latency = latency
				wait := w.flood(2*time.Second, repeats)
				var all sync.WaitGroup
				for i := range 80 { // half from one office, all at once; half from anywhere, all along
					source, delay := keys.Source{1}, time.Second
					if i%2 == 0 {
						source, delay = keys.Source{2, byte(i)}, time.Duration(i)*20*time.Millisecond
					}
					all.Go(func() {
						time.Sleep(delay)
						secret := fmt.Sprint("real", i)
						if _, err := w.client.Find(w.Context(), query(secret, source)); err != nil {
							w.Errorf("%v, %d repeats: %s: %v", latency, repeats, secret, err)
						}
					})
				}
				all.Wait()
				wait()
			})
		}
	}
}

func TestAFloodFromManySourcesStillSparesTheBackend(t *testing.T) {
	withFixture(t, Defaults, func(w *fixture) {
		var all sync.WaitGroup
		for i := range 20_000 {
			all.Go(func() {
				_, _ = w.client.Find(w.Context(), query(fmt.Sprint("made-up", i), keys.Source{byte(i), byte(i >> 8)}))
			})
			time.Sleep(100 * time.Microsecond)
		}
		all.Wait()
		if w.lookups() > 700+2*300+64 || w.mostBusy > 64 {
			w.Errorf("asked %d times, %d at once", w.lookups(), w.mostBusy)
		}
	})
}
