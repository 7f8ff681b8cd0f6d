package main

import (
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// A candidate is a limiter that is timed, with the way to start and to call it.
// The flags and the results call it a contestant.
type candidate struct {
	name  string
	role  role
	start func(*environment, workload) error

	// service and encode say how to call it. used reads from a reply how many
	// requests the key has made.
	service driver.Service
	encode  encoding
	used    func(reply []byte) (int, error)

	// countsLate is set if it answers first and counts later, and so is not exact.
	countsLate bool
	// only, if set, picks the workloads where this set-up may be a peer's best.
	only func(workload) bool
}

// A role says what a candidate is in the run for.
type role string

const (
	roleCupo     role = "cupo"
	roleModule   role = "module"   // cupo inside Envoy
	roleLocal    role = "local"    // Envoy's own local_ratelimit filter
	roleBaseline role = "baseline" // another build of cupo
	rolePeer     role = "peer"     // envoyproxy/ratelimit
	roleFloor    role = "floor"    // a gRPC server that decides nothing
	roleNoFilter role = "no filter"
)

func (c candidate) decides() bool { return c.role != roleFloor && c.role != roleNoFilter }

// inEnvoy reports whether the candidate has no port of its own.
func (c candidate) inEnvoy() bool { return c.role == roleModule || c.role == roleLocal }

// memcachedFlags leave room for every workload's counters, and the peer's connections.
var memcachedFlags = []string{"--memory-limit", "2048", "--conn-limit", "4096"}

func freeAddresses(addrs ...*string) (err error) {
	for _, addr := range addrs {
		if *addr, err = tool.FreeAddress(); err != nil {
			return err
		}
	}
	return nil
}

func accepting(addr string) func() bool {
	return func() bool { return tool.Accepts(addr) }
}

// noFilter is Envoy with no limiter, from which the CPU that a limiter adds is counted.
var noFilter = candidate{
	name: "no-filter", role: roleNoFilter,
	start: startNothing,
}

// localRatelimit is the least that a refusal can cost: one token bucket in Envoy's own memory, with no keys.
var localRatelimit = candidate{name: "local_ratelimit", role: roleLocal, start: startNothing}

func startNothing(*environment, workload) error { return nil }
