package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	defaultAttempts = 5
	firstBackoff    = time.Second
	longestBackoff  = 8 * time.Second
	// jitter keeps clients that failed together from coming back together.
	jitter = 0.2
	// replyTimeout bounds one attempt. http.Client.Timeout would not do: it
	// would also count the time that a request waits for quota.
	replyTimeout = 30 * time.Second
)

// Options configure a Client. Only Key is required.
type Options struct {
	Key       string
	Attempts  int               // the most times that one request is sent; 0 means 5
	Transport http.RoundTripper // nil means net/http's, with a timeout for each reply
}

// A Client calls a rate-limited API without being refused, and retries what
// fails all the same. It is safe for concurrent use. Share one for each key, as
// two do not know of each other's requests.
type Client struct {
	key   string
	retry *retryablehttp.Client
}

// New returns a Client.
func New(o Options) *Client {
	if o.Transport == nil {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.ResponseHeaderTimeout = replyTimeout
		o.Transport = transport
	}
	return &Client{key: o.Key, retry: &retryablehttp.Client{
		// The pacer sits under the retries, so that they are paced too.
		HTTPClient:   &http.Client{Transport: newPacer(o.Transport)},
		RetryMax:     cmp.Or(o.Attempts, defaultAttempts) - 1,
		RetryWaitMin: firstBackoff,
		RetryWaitMax: longestBackoff,
		CheckRetry:   retryablehttp.DefaultRetryPolicy,
		Backoff:      backoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}}
}

// Do sends the request, again after a 429, a 5xx or a network error, and
// returns the last reply. The request's context bounds all the waiting.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	// Unlike X-API-Key, net/http drops this header on a redirect to another site.
	req.Header.Set("Authorization", "Bearer "+c.key)
	// A failed attempt may have been applied. One key for all the attempts lets
	// the API tell a retry from a second order.
	if !idempotent(req.Method) && req.Header.Get("Idempotency-Key") == "" {
		req.Header.Set("Idempotency-Key", rand.Text())
	}
	repeatable, err := retryablehttp.FromRequest(req)
	if err != nil {
		return nil, fmt.Errorf("reading the request's body: %w", err)
	}
	return c.retry.Do(repeatable)
}

func idempotent(method string) bool {
	return method != http.MethodPost && method != http.MethodPatch
}

// backoff is the reply's Retry-After, or else 1, 2, 4, 8, 8… seconds with jitter.
func backoff(first, longest time.Duration, retry int, reply *http.Response) time.Duration {
	// With no back-off of its own to offer, DefaultBackoff gives just Retry-After.
	if asked := retryablehttp.DefaultBackoff(0, 0, 0, reply); asked > 0 {
		return asked
	}
	wait := retryablehttp.DefaultBackoff(first, longest, retry, nil)
	return time.Duration(float64(wait) * (1 - jitter + 2*jitter*mathrand.Float64()))
}
