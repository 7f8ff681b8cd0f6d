package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// cupo is the real binary with its default settings, so with its metrics on.
var cupo = candidate{
	name: "cupo", role: roleCupo, start: startCupo,
	service: driver.ExtAuthz, encode: driver.Request.Check, used: cupoUsed,
}

// module is the same, inside Envoy.
var module = candidate{name: "module", role: roleModule, start: startModule}

// baselineFrom makes a candidate of another cupo binary, which is run just as cupo is.
func baselineFrom(binary string) candidate {
	baseline := cupo
	baseline.name, baseline.role = "baseline", roleBaseline
	baseline.start = func(e *environment, w workload) error {
		e.binary = binary
		return startCupo(e, w)
	}
	return baseline
}

// floorFrom makes a candidate of the program in ./floor, built at this path.
func floorFrom(binary string) candidate {
	floor := cupo
	floor.name, floor.role = "floor", roleFloor
	floor.start = func(e *environment, _ workload) error {
		addr, err := tool.FreeAddress()
		if err != nil {
			return err
		}
		server := &tool.Process{Path: binary, Args: []string{addr}, LogFile: filepath.Join(e.dir, "floor.log"), Ready: accepting(addr)}
		e.addrs, e.limiters = []string{addr}, []*tool.Process{server}
		return e.run(server)
	}
	return floor
}

// build builds cupo, and the floor at the given path.
func build(ctx context.Context, floor string) error {
	root, err := tool.Checkout()
	if err != nil {
		return err
	}
	if _, err := stack.Build(); err != nil {
		return err
	}
	return tool.Run(ctx, filepath.Join(root, "examples"), "go", "build", "-o", floor, "./test/bench/floor")
}

func startCupo(e *environment, w workload) error {
	if err := startStack(e, w, nil); err != nil {
		return err
	}
	for _, replica := range e.cupo.Replicas {
		e.addrs, e.limiters = append(e.addrs, replica.Addr), append(e.limiters, &replica.Process)
	}
	return nil
}

func startModule(e *environment, w workload) error {
	options, err := e.envoyOptions(w, envoyWorkers)
	if err == nil {
		err = startStack(e, w, &options)
	}
	if err == nil {
		e.envoys = e.cupo.Envoys
	}
	return err
}

// startStack starts cupo's replicas and their store: inside Envoys with these options, or with nil as gRPC servers.
func startStack(e *environment, w workload, inside *envoytest.Options) (err error) {
	options := stack.Options{
		Dir: e.dir, Binary: e.binary, Config: w.config, Replicas: w.replicas,
		InProcess: w.noStore, MemcachedFlags: memcachedFlags, NoEnvoy: true,
	}
	if inside != nil {
		options.Module, options.Envoy = true, *inside
	}
	if w.lookup {
		options.Config += e.serveLookup(w)
	} else {
		options.Keys = keysFile(w)
	}
	if w.storeDelay > 0 {
		options.Via = func(_ int, node string) (string, error) { return e.delay(node, w.storeDelay) }
	}
	if w.tls {
		if options.Flags, err = e.makeCertificate(); err != nil {
			return err
		}
	}
	if e.profiled {
		options.Flags = append(options.Flags, "--pprof")
	}
	if e.cupo, err = stack.Start(options); err != nil {
		return err
	}
	e.cleanups = append(e.cleanups, func() { _ = e.cupo.Close() }) // a crash has already failed the turn
	if !w.noStore {
		e.store = &e.cupo.Memcached[0].Process
	}
	return nil
}

// keysFile is the workload's keys.yaml, with more keys at the end of its list.
func keysFile(w workload, more ...stack.Key) string {
	settings := w.accountFields
	if w.limits != tiered {
		settings = fmt.Sprintf("limits: {tiered.key: %d, tiered.account: %d, tiered.writes: %d}", w.limits.key, w.limits.account, w.limits.writes)
	}
	keys := make([]stack.Key, w.keys, w.keys+len(more))
	var accounts strings.Builder
	for i := range keys {
		keys[i] = stack.Key{ID: keyID(i), Account: accountID(i / w.perAccount), Secret: secretOf(i)}
		if settings != "" && i%w.perAccount == 0 {
			fmt.Fprintf(&accounts, "  %s: {%s}\n", keys[i].Account, settings)
		}
	}
	text := stack.KeysYAML(append(keys, more...)...)
	if settings != "" {
		text += "accounts:\n" + accounts.String()
	}
	return text
}

func cupoUsed(reply []byte) (int, error) {
	var response authv3.CheckResponse
	if err := proto.Unmarshal(reply, &response); err != nil {
		return 0, err
	}
	headers := http.Header{}
	for _, h := range response.GetOkResponse().GetResponseHeadersToAdd() {
		headers.Set(h.GetHeader().GetKey(), h.GetHeader().GetValue())
	}
	return usedBy(headers)
}

// usedBy reads a key's count from the headers of its response.
func usedBy(headers http.Header) (int, error) {
	limit, limitErr := strconv.Atoi(headers.Get("ratelimit-limit"))
	remaining, remainingErr := strconv.Atoi(headers.Get("ratelimit-remaining"))
	if errors.Join(limitErr, remainingErr) != nil {
		return 0, fmt.Errorf("its reply shows no count: %v", headers)
	}
	return limit - remaining, nil
}

// checkStoreWasUsed fails a turn in which cupo gave up on memcached, and so did less work.
func checkStoreWasUsed(servers *stack.Stack) error {
	const name = "cupo_local_decisions_total"
	if len(servers.Memcached) == 0 {
		return nil
	}
	for _, replica := range servers.Replicas {
		page, err := replica.Get("/metrics")
		if err != nil {
			return err
		}
		if !strings.Contains(page, "\n"+name+" 0\n") {
			return fmt.Errorf("%s is not 0, so not every decision went through memcached: %s", name, replica.Log())
		}
	}
	return nil
}

// saveProfile profiles a replica for the length of a turn. A later round's profile replaces it.
func (b *bench) saveProfile(replica *stack.Replica, name string) error {
	const longest = 20 // seconds; Get waits for 30
	profile, err := replica.Get(fmt.Sprintf("/debug/pprof/profile?seconds=%d", min(max(1, int(b.Duration.Seconds())), longest)))
	if err != nil {
		return err
	}
	return os.WriteFile(b.outFile("-"+name+".pprof"), []byte(profile), 0o644)
}
