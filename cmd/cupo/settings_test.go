//go:build !short

package main

import (
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestServeStartsAmongOtherProgramsVariablesAndNamesThoseThatItIgnores(t *testing.T) {
	s := newServeProcess(t).start("--drain", "0s", "--keys", "./keys.yaml")
	testkit.Must(t, s.Stop())
	s.Env = append(s.Env,
		// What Kubernetes sets for the Services cupo and cupo-memcached.
		"CUPO_PORT=tcp://10.0.0.1:9191", "CUPO_SERVICE_HOST=10.0.0.1", "CUPO_SERVICE_PORT_GRPC=9191", "CUPO_PORT_9191_TCP_PORT=9191",
		"CUPO_MEMCACHED_PORT=tcp://10.0.0.2:11211", "CUPO_MEMCACHED_SERVICE_PORT=11211", "CUPO_MEMCACHED_PORT_11211_TCP=tcp://10.0.0.2:11211",
		"CUPO_KEY=secret-a", "CUPO_VERSION=1", "CUPO_CONFIG_HASH=f00", "CUPO_LOG_DIR=/tmp", "CUPO_MEMCACHED_TLS=true")
	testkit.Must(t, s.Start())
	s.awaitStatus("a", 200)
	s.awaitLog(`variables="CUPO_CONFIG_HASH, CUPO_KEY, CUPO_LOG_DIR, CUPO_VERSION, CUPO_KEYS (--keys wins)"`, 1)
	s.awaitLog(`none" settings=--memcached-tls`, 1)
	if strings.Contains(s.Log(), "secret-a") {
		t.Error("the log has a variable's value")
	}
}
