package stack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// A Replica is one cupo serve.
type Replica struct {
	tool.Process
	Addr  string // gRPC
	Admin string

	token string
}

var adminClient = http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (s *Stack) startReplicas(o Options) (err error) {
	for i := range cmp.Or(o.Replicas, 1) {
		r := &Replica{token: s.AdminToken}
		if r.Addr, err = tool.FreeAddress(); err != nil {
			return err
		}
		if r.Admin, err = tool.FreeAddress(); err != nil {
			return err
		}
		nodes, err := s.nodesOf(i, o)
		if err != nil {
			return err
		}
		r.Path, r.Dir, r.Env, r.Ready = s.Binary, s.Dir, o.Env, r.ready
		r.LogFile = s.Path(fmt.Sprintf("cupo-%d.log", i))
		r.Args = []string{"serve"}
		for _, flag := range [][2]string{
			{"--memcached", nodes}, {"--listen", r.Addr}, {"--admin", r.Admin}, {"--admin-token-file", TokenFile},
			{"--config", nameIfWritten(ConfigFile, o.Config)}, {"--keys", nameIfWritten(KeysFile, o.Keys)},
		} {
			if flag[1] != "" && !slices.Contains(o.Flags, flag[0]) {
				r.Args = append(r.Args, flag[:]...)
			}
		}
		r.Args = append(r.Args, o.Flags...)
		if err := r.Start(); err != nil {
			return err
		}
		s.Replicas = append(s.Replicas, r)
	}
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

func (r *Replica) ready() bool {
	_, err := r.Get("/readyz")
	return err == nil
}

// Get returns a page of the replica's admin port, asked for with the token.
func (r *Replica) Get(path string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, "http://"+r.Admin+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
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
	return output(ctx, r.Path, r.Dir, "", slices.Concat(args, []string{"--admin", r.Admin, "--admin-token-file", TokenFile}))
}

// Cupo runs a cupo command in Dir, and returns its stdout. If the command
// fails, the error wraps an *exec.ExitError and holds its stderr.
func (s *Stack) Cupo(ctx context.Context, stdin string, args ...string) (string, error) {
	return output(ctx, s.Binary, s.Dir, stdin, args)
}

func output(ctx context.Context, binary, dir, stdin string, args []string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(stdin), &stderr
	// A binary with the race detector would otherwise sleep for a second as it exits.
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("cupo %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout), err
}
