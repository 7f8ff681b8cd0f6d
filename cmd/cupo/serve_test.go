//go:build !short

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestServeExitsWithOneOnAnyMistake(t *testing.T) {
	for _, args := range [][]string{{"serve", "--no-such-flag"}, {"serve", "--memcached", "none", "--keys", "no-such-file"}} {
		err := exec.Command("cupo", args...).Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
			t.Errorf("%q: %v", args, err)
		}
	}
}

func TestServeRefusesABadMessageAndCarriesOn(t *testing.T) {
	s := newServeProcess(t).start()
	// As a CheckRequest, the bytes of this message are an attributes field full of rubbish.
	for _, attributes := range []string{"", "\xff\xff\xff"} {
		var response auth.CheckResponse
		testkit.Must(t, s.conn.Invoke(t.Context(), auth.Authorization_Check_FullMethodName, wrapperspb.Bytes([]byte(attributes)), &response))
		if response.GetStatus().GetCode() == 0 || response.GetDeniedResponse().GetStatus().GetCode() != 400 {
			t.Errorf("%q: got %v", attributes, &response)
		}
	}
	s.expect("a", 200, 200, 429)
}

func TestServeShedsNoneOfABurst(t *testing.T) {
	s := newServeProcess(t)
	s.write("cupo.yaml", policyWithLimit(300))
	s.start()
	var statuses [600]atomic.Int64
	var burst sync.WaitGroup
	for range 2000 {
		burst.Go(func() { statuses[s.check("a")].Add(1) })
	}
	burst.Wait()
	if statuses[200].Load() != 300 || statuses[429].Load() != 1700 {
		t.Errorf("%d passed, %d were limited and %d shed", statuses[200].Load(), statuses[429].Load(), statuses[503].Load())
	}
}

func TestServeDrainsOnSIGTERMUntilASecondOne(t *testing.T) {
	s := newServeProcess(t).start("--drain", "1h")
	testkit.Must(t, s.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "it to be unready", func() bool { status, _ := s.get("/readyz"); return status == http.StatusServiceUnavailable })
	if status, _ := s.get("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz is %d", status)
	}
	s.expect("a", 200)
	testkit.Must(t, s.Stop())
}

func TestServeReplacesAStaleSocketButNotALiveOne(t *testing.T) {
	s := newServeProcess(t)
	s.listen = "unix:" + s.path("s")
	s.start("--drain", "0s").Kill()
	s.start("--drain", "0s").expect("a", 200)

	second := exec.Command("cupo", "serve", "--admin", "127.0.0.1:0")
	second.Dir, second.Env = s.Dir, s.Env
	if output, err := second.CombinedOutput(); err == nil || !strings.Contains(string(output), "address already in use") {
		t.Errorf("a second server: %v, %s", err, output)
	}
	testkit.Must(t, s.Stop())
	if _, err := os.Stat(s.path("s")); err == nil {
		t.Error("a clean stop left the socket")
	}
}

func TestServeLogsJSONAndNoSecret(t *testing.T) {
	s := newServeProcess(t).start("--log-format", "json", "--log-level", "debug", "--drain", "0s")
	s.expect("a", 200, 200, 429)
	s.expect("made-up", 401)
	testkit.Must(t, s.Stop())
	s.awaitLog(`"msg":"stopped"`, 1)
	for line := range strings.Lines(s.Log()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "secret-") {
			t.Errorf("logged %s", line)
		}
	}
}

func TestServeReloadsEachFileOnItsOwnAndKeepsTheLastGoodOne(t *testing.T) {
	s := newServeProcess(t).start()
	s.expect("a", 200, 200, 429)

	s.write("cupo.yaml", "policies: [")
	s.write("keys.yaml", keysYAML("a"))
	s.awaitStatus("b", 401)
	s.awaitLog(`stays in force" file=config error="cupo.yaml:`, 1)
	s.expect("a", 429)

	s.write("keys.yaml", "")
	s.write("cupo.yaml", policyWithLimit(4))
	s.awaitStatus("a", 200)
	s.awaitLog(`stays in force" file=keys`, 1)
	s.expect("a", 200, 429)
	_, metrics := s.get("/metrics")
	for _, want := range []string{`cupo_file_rejected{file="config"} 0`, `cupo_file_rejected{file="keys"} 1`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s among the metrics", want)
		}
	}
}

func TestServeReloadsOnSIGHUP(t *testing.T) {
	s := newServeProcess(t).start()
	testkit.Must(t, s.Signal(syscall.SIGHUP))
	s.awaitLog("msg=loaded file=config", 2)
	s.awaitLog("msg=loaded file=keys", 2)
	s.expect("a", 200)
}

func TestServeFollowsADirectoryOfKeysThroughASymlinkSwap(t *testing.T) {
	s := newServeProcess(t)
	s.write("keys/..1/one.yaml", keysYAML("a"))
	testkit.Must(t, os.Symlink("..1", s.path("keys/..data")))
	testkit.Must(t, os.Symlink("..data/one.yaml", s.path("keys/one.yaml")))
	s.start("--keys", "keys").expect("a", 200)

	s.write("keys/..2/one.yaml", keysYAML("b"))
	s.write("keys/..2/two.yaml", keysYAML("c"))
	testkit.Must(t, os.Symlink("..2", s.path("keys/..new")))
	testkit.Must(t, os.Rename(s.path("keys/..new"), s.path("keys/..data")))
	s.awaitStatus("c", 200)
	s.expect("a", 401)
	s.expect("b", 200)
}

func TestServeFollowsTheLookupTokenAndKeepsASourceOfKeys(t *testing.T) {
	s := newServeProcess(t)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer new" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"id":"remote"}`)
	}))
	defer backend.Close()
	s.write("token", "old\n")
	s.write("cupo.yaml", policyWithLimit(2)+fmt.Sprintf("lookup: {url: %q, token_file: token, timeout: 5s}", backend.URL))
	s.start("--keys", "").expect("remote", 503)
	s.write("token", "new\n")
	s.awaitStatus("remote", 200)

	s.write("cupo.yaml", policyWithLimit(2))
	s.awaitLog("no source of them", 1)
	s.expect("remote", 200, 429)
}
