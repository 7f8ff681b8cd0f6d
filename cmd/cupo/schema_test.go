package main

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestTheSchemasInDocsAreCurrent(t *testing.T) {
	for name, path := range map[string]string{"config": "docs/schema/cupo.schema.json", "keys": "docs/schema/keys.schema.json"} {
		want, err := exec.CommandContext(t.Context(), "cupo", "schema", name).Output()
		testkit.Must(t, err)
		if got, _ := os.ReadFile("../../" + path); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run: go run ./cmd/cupo schema %s > %[1]s", path, name)
		}
	}
}
