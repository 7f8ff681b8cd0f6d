//go:build !short

package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// serveProcess is a cupo serve process, with its files and a client.
type serveProcess struct {
	tool.Process
	t             *testing.T
	listen, admin string
	conn          *grpc.ClientConn
}

func policyWithLimit(limit int) string {
	return fmt.Sprintf("default: api\npolicies: {api: {algorithm: sliding, limits: [{name: key, per: key, limit: %d, window: 1h}]}}\n", limit)
}

// keysYAML is a keys.yaml in which the secret of each key is secret-ID.
func keysYAML(ids ...string) string {
	text := "keys:\n"
	for _, id := range ids {
		text += fmt.Sprintf("  - {id: %s, sha256: %x}\n", id, sha256.Sum256([]byte("secret-"+id)))
	}
	return text
}

// newServeProcess has keys a and b, each with a limit of 2. It is not started yet.
func newServeProcess(t *testing.T) *serveProcess {
	t.Parallel()
	s := &serveProcess{t: t, listen: tool.AddressFor(t), admin: tool.AddressFor(t)}
	var err error
	s.Path, err = exec.LookPath("cupo")
	testkit.Must(t, err)
	s.Dir = t.TempDir()
	s.LogFile = s.path("log")
	s.Ready = func() bool { status, _ := s.get("/readyz"); return status == http.StatusOK }
	s.write("cupo.yaml", policyWithLimit(2))
	s.write("keys.yaml", keysYAML("a", "b"))
	t.Cleanup(func() {
		if s.Kill(); t.Failed() {
			t.Log(s.Log())
		}
	})
	return s
}

// start gives the usual settings as variables, so that flags override them.
func (s *serveProcess) start(flags ...string) *serveProcess {
	s.t.Helper()
	s.Args = append([]string{"serve"}, flags...)
	s.Env = []string{"CUPO_MEMCACHED=none", "CUPO_CONFIG=cupo.yaml", "CUPO_KEYS=keys.yaml", "CUPO_LISTEN=" + s.listen, "CUPO_ADMIN=" + s.admin}
	testkit.Must(s.t, s.Start())
	s.connect(insecure.NewCredentials())
	return s
}

func (s *serveProcess) connect(with credentials.TransportCredentials) {
	conn, err := grpc.NewClient(s.listen, grpc.WithTransportCredentials(with))
	testkit.Must(s.t, err)
	s.conn = conn
	s.t.Cleanup(func() { conn.Close() })
}

func (s *serveProcess) path(name string) string { return filepath.Join(s.Dir, name) }

// write replaces a file in one step, by a rename.
func (s *serveProcess) write(name, text string) {
	testkit.Must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	testkit.WriteFile(s.t, s.path(".new"), text)
	testkit.Must(s.t, os.Rename(s.path(".new"), s.path(name)))
}

// check is the status that a client with this key would get, or 0 for a gRPC error.
func (s *serveProcess) check(id string) int {
	response, err := auth.NewAuthorizationClient(s.conn).Check(s.t.Context(), &auth.CheckRequest{Attributes: &auth.AttributeContext{
		Request: &auth.AttributeContext_Request{Http: &auth.AttributeContext_HttpRequest{
			Method: "GET", Path: "/", Headers: map[string]string{"x-api-key": "secret-" + id},
		}},
	}})
	if err == nil && response.GetStatus().GetCode() == 0 {
		return http.StatusOK
	}
	return int(response.GetDeniedResponse().GetStatus().GetCode())
}

func (s *serveProcess) expect(id string, statuses ...int) {
	s.t.Helper()
	for i, want := range statuses {
		if got := s.check(id); got != want {
			s.t.Errorf("key %s, request %d: got %d, want %d", id, i+1, got, want)
		}
	}
}

func (s *serveProcess) get(path string) (status int, body string) {
	response, err := http.Get("http://" + s.admin + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (s *serveProcess) awaitStatus(id string, status int) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("key ", id, " to get ", status), func() bool { return s.check(id) == status })
}

func (s *serveProcess) awaitLog(text string, times int) {
	s.t.Helper()
	testkit.Eventually(s.t, "the log to say "+text, func() bool { return strings.Count(s.Log(), text) >= times })
}
