package tool

import (
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestAnAddressIsGivenOutOnce(t *testing.T) {
	addr, err := FreeAddress()
	testkit.Must(t, err)
	if reserve(addr) == nil {
		t.Fatalf("%s was claimed twice", addr)
	}
}
