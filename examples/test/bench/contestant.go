package main

import (
	"crypto/tls"
	"slices"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// A contestant is one way to answer a workload.
type contestant struct {
	name  string
	role  role
	start func(*entry, workload) error

	// How to ask it, and how many requests a reply says that the key has made.
	service driver.Service
	encode  encoding
	used    func(reply []byte) (int, error)

	// lags is set if it answers first and counts later, and so is not exact.
	lags bool
	// only, if set, picks the workloads where this set-up may be a peer's best.
	only func(workload) bool
}

type role string

const (
	roleCupo     role = "cupo"
	rolePeer     role = "peer"
	roleFloor    role = "floor"
	roleNoFilter role = "no filter"
)

func (c contestant) decides() bool { return c.role == roleCupo || c.role == rolePeer }

// An entry is a contestant's servers, started afresh for one turn.
type entry struct {
	dir      string
	profiled bool
	addrs    []string     // gRPC, one for each replica
	cupo     *stack.Stack // if the contestant is cupo
	tls      *tls.Config
	limiters []*tool.Process
	store    *tool.Process
	envoy    *tool.Process
	front    string // where Envoy listens
	cleanups []func()
}

// run starts a server that lasts until the entry is closed.
func (e *entry) run(server *tool.Process) error {
	e.cleanups = append(e.cleanups, server.Kill)
	return server.Start()
}

func (e *entry) close() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
}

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
var noFilter = contestant{
	name: "no-filter", role: roleNoFilter,
	start: func(*entry, workload) error { return nil },
}
