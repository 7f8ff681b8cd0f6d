package lookup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

const maxReply = 64 << 10

// A backend is the user's HTTP endpoint.
type backend struct {
	Config
	client *http.Client
}

// newTransport uses no proxy from the environment, which would see the token.
func newTransport() *http.Transport {
	const dialTimeout, connections = 5 * time.Second, 128
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout:    dialTimeout,
		MaxConnsPerHost:        connections,
		MaxIdleConnsPerHost:    connections,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: maxReply,
	}
}

func newBackend(config Config, transport http.RoundTripper) *backend {
	return &backend{Config: config, client: &http.Client{
		Transport: transport,
		// Following one would hand the token, and perhaps a secret, to another address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// ask gives the key, keys.ErrUnknown, or an error that is safe to log.
func (b *backend) ask(secret string, digest keys.Digest) (*keys.Remote, error) {
	body, err := b.post(secret, digest)
	if err == nil {
		var remote *keys.Remote
		if remote, err = keys.ParseRemote(body, digest); err == nil {
			return remote, nil
		}
	}
	if errors.Is(err, keys.ErrUnknown) {
		return nil, err
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // the URL may hold a password
	}
	// An error may quote the backend, and the backend may have quoted us or
	// its own copy of the secret.
	if b.Token != "" && mentions(err, body, b.Token) || (b.Send == SendSecret || body != nil) && mentions(err, body, secret) {
		return nil, errors.New("lookup: a bad reply, not shown as it repeats a secret")
	}
	return nil, fmt.Errorf("lookup: %w", err)
}

func mentions(err error, body []byte, secret string) bool {
	quoted, _ := json.Marshal(secret) // a string always encodes
	return strings.Contains(err.Error(), secret) || bytes.Contains(body, []byte(secret)) || bytes.Contains(body, quoted[1:len(quoted)-1])
}

func (b *backend) post(secret string, digest keys.Digest) ([]byte, error) {
	fields := map[Send]string{SendSHA256: digest.String()}
	if b.Send == SendSecret {
		fields = map[Send]string{SendSecret: secret}
	}
	text, _ := json.Marshal(fields) // strings always encode
	// Others may be waiting for this answer, so no one request's context ends it.
	ctx, cancel := context.WithTimeout(context.Background(), b.lifetime())
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.URL, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "cupo")
	request.Header["Idempotency-Key"] = nil // not sent: it lets net/http retry on a connection that had just closed
	if b.Token != "" {
		request.Header.Set("Authorization", "Bearer "+b.Token)
	}
	response, err := b.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return nil, keys.ErrUnknown
	case status/100 == 3:
		return nil, fmt.Errorf("the backend answered %d, and redirects are not followed; set url to the final address", status)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return nil, fmt.Errorf("the backend answered %d; check token_file, and answer 404 for an unknown key", status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("the backend answered %d", status)
	case len(body) > maxReply:
		return nil, fmt.Errorf("the reply is larger than %d KiB", maxReply>>10)
	}
	return body, err
}
