//go:build !short

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// The ways in to cupo.
const grpcServer, module = "grpc", "module"

var (
	ways = flag.String("ways", grpcServer+","+module, "the ways in to test: a `list` of "+grpcServer+" and "+module)
	way  string // the one under test
)

// suffixes mark the tests of something that the other way in does not have.
var suffixes = map[string]string{grpcServer: "OverGRPC", module: "InTheModule"}

// TestMain runs the tests once for each way in, as both must give the same answers.
func TestMain(m *testing.M) {
	// Many of the tests mostly wait, for a window to turn or a file to be noticed.
	setFlag("test.parallel", "6")
	flag.Parse()
	status, leftOut := 0, flag.Lookup("test.skip").Value.String()
	for way = range strings.SplitSeq(*ways, ",") {
		if suffixes[way] == "" {
			fmt.Fprintf(os.Stderr, "-ways: %q is neither %s nor %s\n", way, grpcServer, module)
			os.Exit(2)
		}
		for other, suffix := range suffixes {
			if other != way {
				setFlag("test.skip", strings.TrimSuffix(suffix+"$|"+leftOut, "|"))
			}
		}
		fmt.Println("the way in:", way)
		status = max(status, m.Run())
		if err := closeSharedStacks(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

func setFlag(name, value string) {
	if err := flag.Set(name, value); err != nil {
		panic(err)
	}
}

// library is the module, with these flags.
func library(t *testing.T, flags ...string) *envoytest.Module {
	t.Helper()
	path, err := stack.BuildModule()
	testkit.Must(t, err)
	return &envoytest.Module{Library: path, Flags: flags}
}

func closeSharedStacks() (err error) {
	for _, s := range sharedStacks {
		err = errors.Join(err, s.Close())
	}
	clear(sharedStacks)
	clear(sharedUsers)
	return err
}

var (
	sharedMu     sync.Mutex
	sharedStacks = map[string]*stack.Stack{}
	sharedUsers  = map[string]*testing.T{}
)

// sharedStack returns the stack of this name, starting it on first use. Tests keep
// out of each other's way on it by using accounts and addresses of their own.
func sharedStack(t *testing.T, name string, options func() stack.Options) *stack.Stack {
	t.Helper()
	sharedMu.Lock()
	defer sharedMu.Unlock()
	// A test that comes a second time, under -count, must not meet its old counts.
	if earlier := sharedUsers[t.Name()]; earlier != nil && earlier != t {
		testkit.Must(t, closeSharedStacks())
	}
	sharedUsers[t.Name()] = t

	if sharedStacks[name] == nil {
		s, err := stack.Start(stacktest.WithDefaults(forThisWay(options())))
		testkit.Must(t, err)
		sharedStacks[name] = s
	}
	stacktest.ShowLogsOnFailure(t, sharedStacks[name])
	return sharedStacks[name]
}

// ownStack starts a stack for one test.
func ownStack(t *testing.T, o stack.Options) *stack.Stack {
	t.Helper()
	return stacktest.Start(t, forThisWay(o))
}

// forThisWay makes a stack use the way in under test, with mirror as its upstream.
func forThisWay(o stack.Options) stack.Options {
	o.Module, o.Upstream = way == module && !o.NoEnvoy, http.HandlerFunc(mirror)
	return o
}

// mirror is the upstream. It replies with the headers it got, and with the
// status and header that the request asks for.
func mirror(w http.ResponseWriter, r *http.Request) {
	if name, value, ok := strings.Cut(r.Header.Get("Reply-Header"), ": "); ok {
		w.Header().Set(name, value)
	}
	if status, err := strconv.Atoi(r.Header.Get("Reply-Status")); err == nil {
		w.WriteHeader(status)
	}
	_ = json.NewEncoder(w).Encode(r.Header) // fails only when the client has gone
}

func key(id, account, fields string) stack.Key {
	return stack.Key{ID: id, Account: account, Secret: "s3cret-of-" + id + "-0123456789abcdef", Fields: fields}
}

// spareAccounts is more than one run of the tests takes.
const spareAccounts = 200

var accountsTaken, addressesTaken atomic.Int32

func accountKeys(n int) [3]stack.Key {
	name := fmt.Sprint("account", n)
	return [3]stack.Key{key(name+"-a", name, ""), key(name+"-b", name, ""), key(name+"-c", name, "")}
}

// withSpareKeys returns a keys.yaml of these keys and of all that freshAccount gives out.
func withSpareKeys(keys ...stack.Key) string {
	for n := range 1 + spareAccounts { // account 0 is for tests that name it
		account := accountKeys(n)
		keys = append(keys, account[:]...)
	}
	return stack.KeysYAML(keys...)
}

// freshAccount returns the three keys of an account that no test has used.
func freshAccount() [3]stack.Key { return accountKeys(1 + int(accountsTaken.Add(1))%spareAccounts) }

func freshKey() stack.Key { return freshAccount()[0] }

// freshAddress returns an address for x-forwarded-for. Nothing connects to it.
func freshAddress() string { return fmt.Sprint("198.51.100.", addressesTaken.Add(1)%256) }

// awaitTimeLeftIn waits, if need be, until the calendar minute or hour has a good while left to run.
func awaitTimeLeftIn(period time.Duration) {
	if left := time.Until(time.Now().Truncate(period).Add(period)); left < 12*time.Second {
		time.Sleep(left)
	}
}
