// Package configtest makes the cupo.yaml files and the requests that the tests
// of several packages share.
package configtest

import (
	_ "embed" // for Everything
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/config"
)

// API opens a file whose fifth line is the next field of its default policy.
const API = "default: api\npolicies:\n  api:\n    algorithm: first-request\n"

// Everything is a file that uses every field but token_file.
//
//go:embed everything.yaml
var Everything string

// WithLimit is a file with one limit, on line 6, whose fields these replace.
func WithLimit(fields string) string {
	return API + "    limits:\n      - {<<: {name: a, per: key, limit: 5, window: 1m}, " + fields + "}\n"
}

// Parse compiles a valid cupo.yaml or, for "", the shipped policies.
func Parse(t testing.TB, text string) *config.Config {
	t.Helper()
	parsed, err := config.Load("")
	if text != "" {
		parsed, err = config.Parse("cupo.yaml", []byte(text))
	}
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// Request takes "METHOD /path [policy]" and "name: value" lines, where the
// names host and source stand for the request's own.
func Request(line string, headers ...string) *check.Request {
	words := strings.Fields(line)
	req := &check.Request{Method: words[0], Path: words[1], Source: "192.0.2.1", Policy: strings.Join(words[2:], "")}
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "host":
			req.Host = value
		case "source":
			req.Source = value
		default:
			req.Headers = append(req.Headers, check.Header{Name: name, Value: value})
		}
	}
	return req
}

// Same fails the test unless got equals want. It takes nil and empty for equal.
func Same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}
