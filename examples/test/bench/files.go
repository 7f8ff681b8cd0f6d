package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// fileCases time what reads or writes the two files, and the other commands.
var fileCases = []workload{
	{name: "small-files", keys: 10, config: policy("", keyLimit, accountLimit, writesLimit)},
	{name: "large-files", config: policy("", keyLimit, accountLimit, writesLimit) + otherPolicies(200)},
	{name: "million-key-files", keys: 1e6, config: policy("", keyLimit, accountLimit, writesLimit)},
}

// A step is timed from its start until its effect shows.
type step struct {
	name string
	do   func() error
}

// timeFiles records a row for each step.
func (b *bench) timeFiles(ctx context.Context, w workload) error {
	t, err := b.beginTurn(ctx, cupo, newTraffic(w))
	if err != nil {
		return err
	}
	defer t.env.close()
	reloads, err := reloadSteps(ctx, t)
	if err != nil {
		return err
	}
	commands, err := commandSteps(ctx, t.env.cupo, w)
	if err != nil {
		return err
	}
	for _, step := range append(commands, reloads...) {
		began := time.Now()
		err := step.do()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		b.results.record(w.name, step.name, "", sample{elapsed: time.Since(began).Seconds() * 1000}, err)
	}
	return nil
}

func commandSteps(ctx context.Context, servers *stack.Stack, w workload) ([]step, error) {
	// Edits go to a copy, or the server would be reloading while the next command is timed.
	const edited = "edited.yaml"
	var imported strings.Builder
	for key := range w.keys {
		fmt.Fprintf(&imported, "%s,%s,%s\n", keyID(key), secretOf(key), accountID(key/w.perAccount))
	}
	shows := func(want, output string, err error) error {
		if err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("printed %.200q, which lacks %q", output, want)
		}
		return err
	}
	local := func(name, args, stdin, want string) step {
		return step{name, func() error {
			output, err := servers.Cupo(ctx, stdin, strings.Fields(name+" "+args)...)
			return shows(want, output, err)
		}}
	}
	admin := func(name, args, want string) step {
		return step{name, func() error {
			output, err := servers.Replicas[0].Command(ctx, strings.Fields(name+" "+args)...)
			return shows(want, output, err)
		}}
	}
	last, onCopy := keyID(w.keys-1), " --keys "+edited
	return []step{
		// First, while top still remembers the warm-up.
		admin("top", "", "key-"),
		local("version", "", "", "cupo"),
		local("init", "new", "", "cupo serve"),
		local("schema", "config", "", "policies"),
		local("check", "--config "+stack.ConfigFile+onCopy, "", ""),
		local("keys list", onCopy, "", last),
		local("keys find", onCopy, secretOf(w.keys-1), last),
		local("keys add", "added"+onCopy, "", ""),
		local("keys limit", last+" api.key=200 --config "+stack.ConfigFile+onCopy, "", ""),
		local("keys rotate", last+" --overlap 24h"+onCopy, "", ""),
		local("keys revoke", last+onCopy, "", ""),
		local("keys import", "--keys imported.yaml", imported.String(), ""),
		admin("usage", last, "writes"),
		admin("reset", last, ""),
		admin("block", last, ""),
		admin("unblock", last, ""),
	}, servers.WriteFile(edited, keysFile(w))
}

// reloadSteps each rename a new file into place, and end when a request that
// only the new file allows is admitted.
func reloadSteps(ctx context.Context, t *turn) ([]step, error) {
	servers, w := t.env.cupo, t.traffic.workload
	newcomer := stack.Key{ID: "newcomer", Secret: secretOf(w.keys)}
	if err := servers.WriteFile(stack.KeysFile+".new", keysFile(w, newcomer)); err != nil {
		return nil, err
	}
	added := "  added: {algorithm: first-request, limits: [" + keyLimit + "]}\n"
	if err := servers.WriteFile(stack.ConfigFile+".new", w.config+added); err != nil {
		return nil, err
	}
	reload := func(file, policy string) step {
		request := with("x-api-key", newcomer.Secret)
		request.Policy = policy
		return step{"reload " + file, func() error {
			if err := os.Rename(servers.Path(file+".new"), servers.Path(file)); err != nil {
				return err
			}
			return awaitAdmission(ctx, t.env.addrs, request.Check())
		}}
	}
	return []step{
		reload(stack.KeysFile, ""),
		reload(stack.ConfigFile, "added"),
		{"serve, until ready", servers.Replicas[0].Restart},
	}, nil
}

func awaitAdmission(ctx context.Context, addrs []string, request []byte) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		result, err := driver.GRPC(ctx, driver.ExtAuthz, driver.Load{
			Addrs: addrs, Conns: 1, Count: 1, Duration: time.Minute,
			Request: func(buf []byte, _ int) []byte { return append(buf, request...) },
		})
		if err != nil || result.Statuses[http.StatusOK] == 1 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the new file never took effect: replies by status are %v", result.Statuses)
		}
	}
}
