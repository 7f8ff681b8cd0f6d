package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
)

// A Client calls the API of one replica.
type Client struct {
	address string
	base    *url.URL
	token   string
	http    *http.Client
}

// NewClient takes the replica's HOST:PORT or unix:PATH, or the URL of a proxy
// in front of it. The token may be empty.
func NewClient(target, token string) (*Client, error) {
	// Unlike the default transport, this one does not hand the token to $HTTP_PROXY.
	transport := new(http.Transport)
	base := &url.URL{Scheme: "http", Host: "localhost"}
	if path, ok := address.SocketPath(target); ok && path != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return address.Dial(ctx, target)
		}
	} else {
		if base, ok = parseAddress(target); !ok {
			// It is not quoted, as it may hold a password.
			return nil, errors.New("the admin address is not HOST:PORT, unix:PATH, or an http:// or https:// URL with no query; " +
				"name one replica, such as 127.0.0.1:9192")
		}
		if base.User != nil {
			if token != "" {
				return nil, errors.New("a login in the admin address and the admin token both need the Authorization header; leave one out")
			}
			target = base.Redacted()
		}
	}
	return &Client{address: target, base: base, token: token, http: &http.Client{
		Transport:     transport,
		Timeout:       10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// parseAddress reads HOST:PORT or a URL. Only a URL may leave its port out, so
// that the token is never sent to port 80 by mistake.
func parseAddress(target string) (_ *url.URL, ok bool) {
	isURL := strings.Contains(target, "://")
	if !isURL {
		target = "http://" + target
	}
	base, err := url.Parse(target)
	if err != nil || base.Host == "" || strings.Contains(base.Host, ",") || base.RawQuery != "" {
		return nil, false
	}
	return base, (base.Scheme == "http" || base.Scheme == "https") && (isURL || base.Port() != "")
}

// Usage reads the counters of a key or an account, and spends nothing.
func (c *Client) Usage(ctx context.Context, t Target) (Usage, error) {
	return call[Usage](ctx, c, http.MethodGet, "usage", t.query())
}

// Top lists the n busiest keys.
func (c *Client) Top(ctx context.Context, n int) (Top, error) {
	return call[Top](ctx, c, http.MethodGet, "top", url.Values{"n": {strconv.Itoa(n)}})
}

// Reset restarts the counters of a key, or of an account and its keys.
func (c *Client) Reset(ctx context.Context, t Target) (Change, error) {
	return call[Change](ctx, c, http.MethodPost, "reset", t.query())
}

// Block refuses a key for a span such as "24h", or until Unblock if that is empty.
func (c *Client) Block(ctx context.Context, key, span string) (Change, error) {
	query := Target{Key: key}.query()
	if span != "" {
		query.Set("for", span)
	}
	return call[Change](ctx, c, http.MethodPost, "block", query)
}

// Unblock lifts a block.
func (c *Client) Unblock(ctx context.Context, key string) (Change, error) {
	return call[Change](ctx, c, http.MethodPost, "unblock", Target{Key: key}.query())
}

func call[Reply any](ctx context.Context, c *Client, method, name string, query url.Values) (reply Reply, err error) {
	endpoint := c.base.JoinPath("api", name)
	endpoint.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, endpoint.String(), nil)
	if err != nil {
		return reply, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		// The outer error quotes the URL, and with it a secret that was given for an id.
		err = errors.Unwrap(err)
		return reply, fmt.Errorf("no answer from %s; --admin must name the admin address of a running cupo serve: %w", c.address, err)
	}
	defer response.Body.Close()

	body, refusal := json.NewDecoder(response.Body), &Error{Status: response.StatusCode}
	if response.Header.Get(apiHeader) != "" {
		if response.StatusCode == http.StatusOK {
			err = body.Decode(&reply)
			return reply, err
		}
		if body.Decode(refusal) == nil {
			return reply, refusal
		}
	}
	return reply, fmt.Errorf("%s answered %s, but not as cupo's admin API does; check --admin", c.address, response.Status)
}
