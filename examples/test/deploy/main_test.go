package deploy_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

const (
	checkout = "../../.."
	// shipped is the folder of the files under test.
	shipped = checkout + "/examples/deploy/"
)

// cupo is the path of the binary, built once from the checkout.
var cupo string

func TestMain(m *testing.M) {
	if err := runWithBinary(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithBinary(m *testing.M) error {
	dir, err := os.MkdirTemp("", "cupo-deploy")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cupo = filepath.Join(dir, "cupo")
	if err := tool.Run(context.Background(), checkout, "go", "build", "-o", cupo, "./cmd/cupo"); err != nil {
		return err
	}
	m.Run()
	return nil
}

// run returns what a command printed on stdout.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func addKey(t *testing.T, file, id string) (secret string) {
	t.Helper()
	return strings.TrimSpace(run(t, ".", cupo, "keys", "add", id, "--keys", file))
}

// A sandbox stands in for the container or host that a command line was written for.
type sandbox struct {
	root    string // plays /
	workDir string
	args    []string
	env     []string
}

// init runs cupo init in one of the sandbox's folders, and returns a secret that it knows.
func (s sandbox) init(t *testing.T, dir string) string {
	t.Helper()
	dir = filepath.Join(s.root, dir)
	testkit.Must(t, os.MkdirAll(dir, 0o755))
	run(t, dir, cupo, "init")
	return addKey(t, filepath.Join(dir, "keys.yaml"), "tester")
}

// A server is a running cupo serve.
type server struct {
	tool.Process
	listen, admin string
}

// serve runs the command line on the real binary. Only its addresses and
// absolute paths are changed: to loopback, to real memcached nodes, and to
// paths under root.
func (s sandbox) serve(t *testing.T) *server {
	t.Helper()
	srv := &server{listen: tool.AddressFor(t), admin: tool.AddressFor(t)}
	localize := func(word string) string {
		name, value, _ := strings.Cut(word, "=")
		switch name {
		case "--listen":
			return name + "=" + replaceAddresses(t, value, func() string { return srv.listen })
		case "--admin":
			return name + "=" + replaceAddresses(t, value, func() string { return srv.admin })
		case "--memcached", "CUPO_MEMCACHED":
			return name + "=" + replaceAddresses(t, value, func() string { return tool.MemcachedFor(t).Addr })
		}
		return strings.Replace(word, "/etc/", s.root+"/etc/", 1)
	}
	srv.Env = []string{"CUPO_LISTEN=" + srv.listen, "CUPO_ADMIN=" + srv.admin}
	for _, variable := range s.env {
		srv.Env = append(srv.Env, localize(variable))
	}
	for _, arg := range s.args {
		srv.Args = append(srv.Args, localize(arg))
	}
	srv.Path, srv.Dir, srv.LogFile = cupo, filepath.Join(s.root, s.workDir), filepath.Join(t.TempDir(), "cupo.log")
	srv.Ready = func() bool { return tool.Accepts(srv.listen) && tool.Accepts(srv.admin) }
	testkit.Must(t, srv.Start())
	t.Cleanup(srv.Kill)
	return srv
}

// replaceAddresses replaces each HOST:PORT of a list.
func replaceAddresses(t *testing.T, list string, next func() string) string {
	t.Helper()
	addrs := strings.Split(list, ",")
	for i, addr := range addrs {
		_, _, err := net.SplitHostPort(addr)
		testkit.Must(t, err)
		addrs[i] = next()
	}
	return strings.Join(addrs, ",")
}

// startUpstream starts an API that answers with the request's headers, each under the prefix Saw-.
func startUpstream(t *testing.T) (address string) {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.Header {
			w.Header()["Saw-"+name] = values
		}
	}))
	t.Cleanup(upstream.Close)
	return upstream.Listener.Addr().String()
}

func startEnvoy(t *testing.T, options envoytest.Options) (url string) {
	t.Helper()
	options.Workers = 1
	proxy, err := envoytest.Start(t.TempDir(), options)
	testkit.Must(t, err)
	t.Cleanup(proxy.Kill)
	return proxy.URL()
}

// behindEnvoy puts a real Envoy before the server, and returns its URL.
func (s *server) behindEnvoy(t *testing.T, edits ...envoytest.Edit) string {
	t.Helper()
	return startEnvoy(t, envoytest.Options{Cupo: []string{s.listen}, Upstream: startUpstream(t), Timeout: testkit.Timeout, Edits: edits})
}

type reply struct {
	status int
	header http.Header
}

func ask(t *testing.T, method, url string, headerPairs ...string) reply {
	t.Helper()
	return askWith(t, http.DefaultClient, method, url, headerPairs...)
}

func askWith(t *testing.T, client *http.Client, method, url string, headerPairs ...string) reply {
	t.Helper()
	response := testkit.Send(t, client, method, url, headerPairs...)
	return reply{response.Status, response.Header}
}

// want checks a reply's status, and pairs of a header and its only value. An empty value means no such header.
func (r reply) want(t *testing.T, what string, status int, headerPairs ...string) {
	t.Helper()
	if r.status != status {
		t.Errorf("%s: got %d, want %d", what, r.status, status)
	}
	for pair := range slices.Chunk(headerPairs, 2) {
		if got := strings.Join(r.header.Values(pair[0]), ","); got != pair[1] {
			t.Errorf("%s: %s is %q, want %q", what, pair[0], got, pair[1])
		}
	}
}

func statusWith(t *testing.T, url, secret string) int {
	t.Helper()
	return ask(t, http.MethodGet, url, "X-API-Key", secret).status
}

// wantKeysChecked shows that the server knows these secrets, and no made-up one.
func wantKeysChecked(t *testing.T, url string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if got := ask(t, http.MethodGet, url, "X-API-Key", secret); got.status != 200 || got.header.Get("RateLimit-Remaining") == "" {
			t.Errorf("a good key got %+v, want 200 with RateLimit headers", got)
		}
	}
	if got := statusWith(t, url, "made-up"); got != 401 {
		t.Errorf("a made-up key got %d, want 401", got)
	}
}
