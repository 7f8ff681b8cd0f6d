// Package testkit holds the helpers that the tests of many packages share. It
// starts no server, and imports only the standard library.
package testkit

import (
	"strings"
	"testing"
	"time"
)

// Timeout bounds a wait for something that takes a second or two on an idle
// machine. It is long so that a busy machine makes a test slow, not wrong.
const Timeout = 30 * time.Second

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until holds returns true, and ends the test if that takes
// longer than Timeout. The failure reads "waited 30s for " and then what.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	EventuallyWithin(t, Timeout, what, holds)
}

// EventuallyWithin is Eventually with another timeout.
func EventuallyWithin(t testing.TB, timeout time.Duration, what string, holds func() bool) {
	t.Helper()
	const longestPause = 20 * time.Millisecond
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", timeout, what)
		}
		time.Sleep(pause)
	}
}

// WantText fails the test for each part that text does not contain.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
