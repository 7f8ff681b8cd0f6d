package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// peerConfig is tiered's three limits. The peer checks no keys, and is told the account.
const peerConfig = `domain: api
descriptors:
  - {key: key, rate_limit: {unit: minute, requests_per_unit: %d}}
  - {key: account, rate_limit: {unit: minute, requests_per_unit: %d}}
  - {key: writes, descriptors: [{key: key, rate_limit: {unit: minute, requests_per_unit: %d}}]}
`

// peers are the set-ups of envoyproxy/ratelimit, of which the best counts.
func peers(binary string) []candidate {
	peer := func(name string, store func(*environment) ([]string, error)) candidate {
		return candidate{
			name: name, role: rolePeer, service: driver.RateLimit, encode: descriptors, used: peerUsed,
			start: func(e *environment, w workload) error {
				settings, err := store(e)
				if err != nil {
					return err
				}
				return startPeer(e, w, binary, settings)
			},
		}
	}
	onMemcached := peer("ratelimit-memcached", func(e *environment) ([]string, error) {
		store, err := tool.StartMemcached(e.dir, memcachedFlags...)
		if err != nil {
			return nil, err
		}
		e.store, e.cleanups = &store.Process, append(e.cleanups, store.Kill)
		return []string{"BACKEND_TYPE=memcache", "MEMCACHE_HOST_PORT=" + store.Addr, "MEMCACHE_MAX_IDLE_CONNS=1024"}, nil
	})
	onMemcached.countsLate = true
	onRedis := peer("ratelimit-redis", redisWith("REDIS_PIPELINE_WINDOW=150us", "REDIS_POOL_SIZE=2"))
	unbuffered := peer("ratelimit-redis-nowindow", redisWith("REDIS_PIPELINE_WINDOW=0"))
	unbuffered.only = func(w workload) bool { return w.inFlight > 0 || w.paced }
	return []candidate{onMemcached, onRedis, unbuffered}
}

func redisWith(settings ...string) func(*environment) ([]string, error) {
	return func(e *environment) ([]string, error) {
		path, err := tool.Find("redis-server")
		if err != nil {
			return nil, err
		}
		addr, err := tool.FreeAddress()
		if err != nil {
			return nil, err
		}
		e.store = &tool.Process{
			Path: path, Args: []string{"--bind", "127.0.0.1", "--port", portOf(addr), "--save", "", "--appendonly", "no"},
			Dir: e.dir, LogFile: filepath.Join(e.dir, "redis.log"), Ready: accepting(addr),
		}
		return append([]string{"BACKEND_TYPE=redis", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + addr}, settings...), e.run(e.store)
	}
}

func startPeer(e *environment, w workload, binary string, settings []string) error {
	var addr, web, debug string
	folder := filepath.Join(e.dir, "ratelimit", "config")
	if err := errors.Join(
		freeAddresses(&addr, &web, &debug),
		os.MkdirAll(folder, 0o700),
		os.WriteFile(filepath.Join(folder, "api.yaml"), fmt.Appendf(nil, peerConfig, w.limits.key, w.limits.account, w.limits.writes), 0o600),
	); err != nil {
		return err
	}
	settings = append(settings,
		"GOGC=400", "DISABLE_STATS=true", "USE_STATSD=false", "EXPIRATION_JITTER_MAX_SECONDS=0",
		"RUNTIME_ROOT="+e.dir, "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false",
		"GRPC_HOST=127.0.0.1", "GRPC_PORT="+portOf(addr),
		"HOST=127.0.0.1", "PORT="+portOf(web),
		"DEBUG_HOST=127.0.0.1", "DEBUG_PORT="+portOf(debug))
	if w.runaway {
		// Its local cache holds only keys that are over their limit: elsewhere it is pure cost.
		settings = append(settings, "LOCAL_CACHE_SIZE_IN_BYTES=10000000")
	}
	server := &tool.Process{Path: binary, Env: settings, LogFile: filepath.Join(e.dir, "ratelimit.log"), Ready: accepting(addr)}
	e.addrs, e.limiters = []string{addr}, []*tool.Process{server}
	return e.run(server)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // addr comes from tool.FreeAddress
	return port
}

// descriptors is what Envoy's ratelimit filter makes of a request, under peerActions.
func descriptors(r driver.Request) []byte {
	type entries = []*commonv3.RateLimitDescriptor_Entry
	message := &rlsv3.RateLimitRequest{Domain: "api", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: entries{{Key: "key", Value: secretPattern}}},
		{Entries: entries{{Key: "account", Value: accountPattern}}},
	}}
	if r.Method == http.MethodPost {
		message.Descriptors = append(message.Descriptors, &commonv3.RateLimitDescriptor{
			Entries: entries{{Key: "writes", Value: "yes"}, {Key: "key", Value: secretPattern}},
		})
	}
	return driver.Encode(message)
}

func peerUsed(reply []byte) (int, error) {
	var response rlsv3.RateLimitResponse
	if err := proto.Unmarshal(reply, &response); err != nil {
		return 0, err
	}
	if len(response.GetStatuses()) == 0 {
		return 0, errors.New("its reply describes no limit")
	}
	key := response.GetStatuses()[0]
	return int(key.GetCurrentLimit().GetRequestsPerUnit()) - int(key.GetLimitRemaining()), nil
}
