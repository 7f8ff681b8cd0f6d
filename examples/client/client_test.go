package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// An attempt is a request as the API saw it.
type attempt struct {
	at                   time.Duration
	idempotencyKey, body string
}

// A scriptedAPI answers in the process, so that synctest's clock rules.
type scriptedAPI struct {
	start    time.Time
	answer   func(n int) (*http.Response, error)
	attempts []attempt // needs no lock while the client sends one request at a time
}

func (a *scriptedAPI) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	a.attempts = append(a.attempts, attempt{time.Since(a.start), req.Header.Get("Idempotency-Key"), string(body)})
	return a.answer(len(a.attempts) - 1)
}

func (a *scriptedAPI) wantSeconds(t *testing.T, want ...float64) {
	t.Helper()
	var got []float64
	for _, attempt := range a.attempts {
		got = append(got, attempt.at.Seconds())
	}
	if !slices.Equal(got, want) {
		t.Errorf("requests arrived at seconds %v, want %v", got, want)
	}
}

func scripted(attempts int, answer func(n int) (*http.Response, error)) (*Client, *scriptedAPI) {
	api := &scriptedAPI{start: time.Now(), answer: answer}
	return New(Options{Key: "secret", Attempts: attempts, Transport: api}), api
}

func replyWith(status int, headerPairs ...string) (*http.Response, error) {
	reply := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
	for pair := range slices.Chunk(headerPairs, 2) {
		reply.Header.Set(pair[0], pair[1])
	}
	return reply, nil
}

func send(ctx context.Context, c *Client, method, url string, headerPairs ...string) (status int, err error) {
	// A reader that net/http can't rewind, as a file or a pipe would be.
	req, err := http.NewRequestWithContext(ctx, method, url, io.MultiReader(strings.NewReader("row")))
	if err != nil {
		return 0, err
	}
	for pair := range slices.Chunk(headerPairs, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	reply, err := c.Do(req)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}

func wantStatus(t *testing.T, want int, c *Client, method, url string, headerPairs ...string) {
	t.Helper()
	if got, err := send(t.Context(), c, method, url, headerPairs...); got != want || err != nil {
		t.Errorf("%s gave %d, %v; want %d", method, got, err, want)
	}
}

const scriptedURL = "http://api.test/"

func TestA429IsRetriedExactlyWhenRetryAfterSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, api := scripted(0, func(n int) (*http.Response, error) {
			switch n {
			case 0:
				return replyWith(429, "Retry-After", "23", "RateLimit-Remaining", "0", "RateLimit-Reset", "23")
			case 1:
				return replyWith(429, "Retry-After", "40")
			}
			return replyWith(200)
		})
		wantStatus(t, 200, client, "GET", scriptedURL)
		api.wantSeconds(t, 0, 23, 63)
	})
}

func TestFailuresBackOffWithJitterUpToTheLastAttempt(t *testing.T) {
	for name, failure := range map[string]func(int) (*http.Response, error){
		"500":                     func(int) (*http.Response, error) { return replyWith(500) },
		"503":                     func(int) (*http.Response, error) { return replyWith(503) },
		"429 without Retry-After": func(int) (*http.Response, error) { return replyWith(429, "Retry-After", "soon") },
		"network error":           func(int) (*http.Response, error) { return nil, syscall.ECONNRESET },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				seconds := []float64{1, 2, 4, 8, 8}
				ratios := make([][]float64, len(seconds))
				for range 200 {
					client, api := scripted(6, failure)
					status, err := send(t.Context(), client, "GET", scriptedURL)
					if len(api.attempts) != 6 || (status < 429 && !errors.Is(err, syscall.ECONNRESET)) {
						t.Fatalf("gave %d, %v after %d attempts; want the failure after 6", status, err, len(api.attempts))
					}
					for i, s := range seconds {
						ratios[i] = append(ratios[i], (api.attempts[i+1].at-api.attempts[i].at).Seconds()/s)
					}
				}
				for i, r := range ratios {
					// 200 draws all miss a quarter of the range once in 10^25 runs.
					if lo, hi := slices.Min(r), slices.Max(r); lo < 0.8 || lo > 0.9 || hi < 1.1 || hi > 1.2 {
						t.Errorf("wait %d spans %.2f to %.2f of %v s, want 0.8 to 1.2", i+1, lo, hi, seconds[i])
					}
				}
			})
		})
	}
}

func TestTheCallersOwnMistakesAreNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, status := range []int{400, 401, 403, 404} {
			client, api := scripted(0, func(int) (*http.Response, error) { return replyWith(status) })
			wantStatus(t, status, client, "GET", scriptedURL)
			api.wantSeconds(t, 0)
		}
	})
}

func TestARetriedWriteKeepsItsIdempotencyKeyAndBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, api := scripted(0, func(int) (*http.Response, error) { return replyWith(502) })
		wantStatus(t, 502, client, "POST", scriptedURL)
		wantStatus(t, 502, client, "PATCH", scriptedURL)
		wantStatus(t, 502, client, "POST", scriptedURL, "Idempotency-Key", "order-7")

		var keys []string
		for tries := range slices.Chunk(api.attempts, defaultAttempts) {
			keys = append(keys, tries[0].idempotencyKey)
			for _, try := range tries {
				if try.idempotencyKey != tries[0].idempotencyKey || try.body != "row" {
					t.Errorf("%+v is no repeat of %+v", try, tries[0])
				}
			}
		}
		if len(keys) != 3 || slices.Contains(keys, "") || keys[0] == keys[1] || keys[2] != "order-7" {
			t.Errorf("the writes had keys %q, want two new ones and the caller's", keys)
		}
	})
}

func TestConcurrentReadsWaitOnlyWhenTheQuotaIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, api := scripted(0, func(n int) (*http.Response, error) {
			return replyWith(200, "RateLimit-Remaining", strconv.Itoa(2-n%3), "RateLimit-Reset", "60")
		})
		var callers sync.WaitGroup
		for range 7 {
			callers.Go(func() { wantStatus(t, 200, client, "GET", scriptedURL) })
		}
		callers.Wait()
		api.wantSeconds(t, 0, 0, 0, 60, 60, 60, 120)
	})
}

func TestWritesGoASecondAfterTheLastReplyAndHoldUpNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, api := scripted(0, func(int) (*http.Response, error) {
			time.Sleep(250 * time.Millisecond)
			return replyWith(200)
		})
		for _, method := range []string{"POST", "GET", "PATCH", "POST"} {
			wantStatus(t, 200, client, method, scriptedURL)
		}
		api.wantSeconds(t, 0, 0.25, 1.25, 2.5)
	})
}

func TestACallerThatGivesUpLeavesTheWaitInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, api := scripted(0, func(int) (*http.Response, error) {
			return replyWith(200, "RateLimit-Remaining", "0", "RateLimit-Reset", "60")
		})
		wantStatus(t, 200, client, "GET", scriptedURL)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := send(ctx, client, "POST", scriptedURL); !errors.Is(err, context.DeadlineExceeded) || time.Since(api.start) != 5*time.Second {
			t.Errorf("gave %v after %v, want the deadline after 5s", err, time.Since(api.start))
		}
		wantStatus(t, 200, client, "POST", scriptedURL)
		api.wantSeconds(t, 0, 60)
	})
}
