package lookup

import "time"

// Config is the `lookup` section of cupo.yaml. It is comparable.
type Config struct {
	URL     string
	Token   string // sent as a bearer token, unless empty
	Send    Send
	TTL     time.Duration // how long an answer is believed
	Stale   time.Duration // how long after that a known key works while the backend is down
	Timeout time.Duration // how long a request waits for an answer
}

// lifetime is how long a lookup may take. It goes on after its request has
// given up, so that a slow backend's answer serves the next request.
func (c Config) lifetime() time.Duration { return max(c.Timeout, 5*time.Second) }

// refreshWait is how long a known key waits for a fresh answer. It has a stale
// one to fall back on, so there is no reason to keep the request long.
func (c Config) refreshWait() time.Duration { return min(c.Timeout, 100*time.Millisecond) }

// Send is what the backend is told about a key.
type Send string

// The values of Send. Anything but SendSecret sends the digest.
const (
	SendSHA256 Send = "sha256"
	SendSecret Send = "secret"
)

// Defaults are the values for the fields that cupo.yaml leaves out.
var Defaults = Config{Send: SendSHA256, TTL: 30 * time.Second, Stale: time.Hour, Timeout: 100 * time.Millisecond}
