package admin

import (
	"fmt"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
)

// Usage is the reply of /api/usage.
type Usage struct {
	Key     string `json:"key"`
	Account string `json:"account"`
	Blocked bool   `json:"blocked"`
	// BlockedUntil is zero for a block that lasts until it is lifted.
	BlockedUntil time.Time `json:"blocked_until,omitzero"`
	Limits       []Quota   `json:"limits"`
	// Warning says why the figures may be incomplete.
	Warning string `json:"warning,omitempty"`
}

// A Quota is the state of one counter, as the RateLimit headers would give it.
type Quota struct {
	Policy    string `json:"policy"`
	Name      string `json:"name"`
	Limit     int64  `json:"limit"`
	Used      int64  `json:"used"`
	Remaining int64  `json:"remaining"`
	Reset     int64  `json:"reset"` // seconds
	Shadow    bool   `json:"shadow,omitempty"`
}

// A Change is the reply of /api/reset, /api/block and /api/unblock.
type Change struct {
	// Confirmed is false for an id that is not known here, but that the lookup
	// backend may know. The change is made, and may have hit nothing.
	Confirmed bool `json:"confirmed"`
	// WasBlocked is the key's state before the change.
	WasBlocked   bool      `json:"was_blocked"`
	BlockedUntil time.Time `json:"blocked_until,omitzero"`
}

// Top is the reply of /api/top: the keys that sent most to one replica.
type Top struct {
	Replica string   `json:"replica"`
	Seconds int64    `json:"seconds"`
	Keys    []TopKey `json:"keys"`
}

// A TopKey is one row of [Top].
type TopKey struct {
	metrics.Caller
	Blocked bool `json:"blocked"`
	// Quota is the fullest of the key's counters, or nil if none is in use or can be read.
	Quota *Quota `json:"quota"`
}

// An Error is the reply to a request that was refused or failed.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func errorf(status int, format string, args ...any) *Error {
	return &Error{status, fmt.Sprintf(format, args...)}
}
