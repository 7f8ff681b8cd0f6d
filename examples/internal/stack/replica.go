package stack

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/extauthz/admin"
)

// A Replica is one cupo serve, or one Envoy with cupo inside it.
type Replica struct {
	tool.Process
	Addr  string // gRPC; or for a module, where its Envoy listens
	Admin string

	stack *Stack
}

var adminClient = http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (s *Stack) startReplicas(o Options) error {
	for range cmp.Or(o.Replicas, 1) {
		if _, err := s.AddReplica(o); err != nil {
			return err
		}
	}
	return nil
}

// AddReplica starts one more replica, as Start would with these options. The stack's
// Envoy is not told of it.
func (s *Stack) AddReplica(o Options) (_ *Replica, err error) {
	r := &Replica{stack: s}
	if r.Admin, err = tool.FreeAddress(); err != nil {
		return nil, err
	}
	nodes, err := s.nodesOf(len(s.Replicas), o)
	if err != nil {
		return nil, err
	}
	flags := o.withFlags([][2]string{
		{"--memcached", nodes}, {"--admin", r.Admin}, {"--admin-token-file", TokenFile},
		{"--config", nameIfWritten(ConfigFile, o.Config)}, {"--keys", nameIfWritten(KeysFile, o.Keys)},
	})
	if o.Module {
		err = s.startModule(r, flags, o)
	} else {
		err = s.startServer(r, flags, o)
	}
	if err != nil {
		return nil, err
	}
	s.Replicas = append(s.Replicas, r)
	return r, nil
}

// withFlags returns those of the flags that have a value and are not in o.Flags, and then o.Flags.
func (o *Options) withFlags(flags [][2]string) (words []string) {
	for _, flag := range flags {
		if flag[1] != "" && !slices.Contains(o.Flags, flag[0]) {
			words = append(words, flag[:]...)
		}
	}
	return append(words, o.Flags...)
}

func (s *Stack) startServer(r *Replica, flags []string, o Options) (err error) {
	if r.Addr, err = tool.FreeAddress(); err != nil {
		return err
	}
	r.Path, r.Dir, r.Env, r.Ready = s.Binary, s.Dir, o.Env, r.ready
	r.LogFile = s.Path(fmt.Sprintf("cupo-%d.log", len(s.Replicas)))
	r.Args = []string{"serve"}
	if !slices.Contains(flags, "--listen") {
		r.Args = append(r.Args, "--listen", r.Addr)
	}
	r.Args = append(r.Args, flags...)
	return r.Start()
}

func (s *Stack) startModule(r *Replica, flags []string, o Options) error {
	library, err := BuildModule()
	if err != nil {
		return err
	}
	o.Envoy.Module, o.Envoy.Env = &envoytest.Module{Library: library, Flags: flags}, o.Env
	if len(s.Envoys) > 0 {
		o.Envoy.Listen, o.Envoy.Admin = "", "" // those are the first one's
	}
	proxy, err := envoytest.StartAs(&r.Process, s.Dir, o.Envoy)
	if err != nil {
		return err
	}
	r.Addr, s.Envoys, s.Envoy = proxy.Addr, append(s.Envoys, proxy), cmp.Or(s.Envoy, proxy)
	return nil
}

func nameIfWritten(name, text string) string {
	if text == "" {
		return ""
	}
	return name
}

// nodesOf returns a replica's --memcached.
func (s *Stack) nodesOf(replica int, o Options) (_ string, err error) {
	nodes := make([]string, len(s.Memcached))
	for i, node := range s.Memcached {
		nodes[i] = node.Addr
		if o.Via != nil {
			if nodes[i], err = o.Via(replica, node.Addr); err != nil {
				return "", err
			}
		}
	}
	return cmp.Or(strings.Join(nodes, ","), "none"), nil
}

// SetFlag sets or changes a flag of a cupo serve, for the next time that it starts.
func (r *Replica) SetFlag(name, value string) {
	if i := slices.Index(r.Args, name); i >= 0 {
		r.Args[i+1] = value
	} else {
		r.Args = append(r.Args, name, value)
	}
}

func (r *Replica) ready() bool {
	_, err := r.Get("/readyz")
	return err == nil
}

// Get returns a page of the replica's admin port, asked for with the token.
func (r *Replica) Get(path string) (string, error) { return r.send(http.MethodGet, path) }

// Post is Get for a change, such as /api/block?key=one.
func (r *Replica) Post(path string) (string, error) { return r.send(http.MethodPost, path) }

// Usage reads the counters that a query names, such as key=one.
func (r *Replica) Usage(query string) (usage admin.Usage, err error) {
	page, err := r.Get("/api/usage?" + query)
	if err == nil {
		err = json.Unmarshal([]byte(page), &usage)
	}
	return usage, err
}

func (r *Replica) send(method, path string) (string, error) {
	request, err := http.NewRequest(method, "http://"+r.Admin+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+r.stack.AdminToken)
	reply, err := adminClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, reply.Status, body)
	}
	return string(body), err
}

// Metric returns the sum of a metric's series that have all these labels, each
// written as in the exposition: outcome="limited". With no such series it is 0.
func (r *Replica) Metric(name string, labels ...string) (float64, error) {
	page, err := r.Get("/metrics")
	if err != nil {
		return 0, err
	}
	var sum float64
	for line := range strings.Lines(page) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

// Command runs usage, reset, block, unblock or top against this replica, and returns its stdout.
func (r *Replica) Command(ctx context.Context, args ...string) (string, error) {
	return r.stack.Cupo(ctx, "", slices.Concat(args, []string{"--admin", r.Admin, "--admin-token-file", TokenFile})...)
}

// Cupo runs a cupo command in Dir, and returns its stdout. If the command
// fails, the error wraps an *exec.ExitError and holds its stderr.
func (s *Stack) Cupo(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, s.Binary, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = s.Dir, strings.NewReader(stdin), &stderr
	// A binary with the race detector would otherwise sleep for a second as it exits.
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("cupo %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout), err
}
