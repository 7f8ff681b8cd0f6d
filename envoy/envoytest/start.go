package envoytest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// Envoy is a running Envoy. Its Log holds the access log, a JSON object a line,
// among Envoy's own warnings.
type Envoy struct {
	*tool.Process
	Addr  string // where clients connect
	Admin string
}

var adminClient = http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Start starts Envoy on envoy.Config with the options applied, in dir, where its
// files are kept. It returns once Envoy has probed each replica and is listening.
func Start(dir string, o Options) (*Envoy, error) { return StartAs(new(tool.Process), dir, o) }

// StartAs is Start for a caller that has a place for the process.
func StartAs(process *tool.Process, dir string, o Options) (*Envoy, error) {
	path, err := Find()
	if err != nil {
		return nil, err
	}
	for _, addr := range []*string{&o.Listen, &o.Admin} {
		if *addr == "" {
			*addr, err = tool.FreeAddress()
		} else {
			// Two Envoys would share a port without complaint, each getting some of the requests.
			err = tool.CheckFree(*addr)
		}
		if err != nil {
			return nil, err
		}
	}
	config, err := Render(o)
	if err != nil {
		return nil, err
	}
	base := filepath.Join(dir, "envoy-"+o.Listen[strings.LastIndexByte(o.Listen, ':')+1:])
	if err := os.WriteFile(base+".yaml", config, 0o600); err != nil {
		return nil, err
	}

	e := &Envoy{Process: process, Addr: o.Listen, Admin: o.Admin}
	e.Path, e.Dir, e.LogFile, e.Ready = path, dir, base+".log", e.ready
	e.Args = []string{
		"--config-path", filepath.Base(base) + ".yaml", "--disable-hot-restart",
		"--log-level", "warn", "--file-flush-interval-msec", "100",
	}
	if e.Env = o.Env; o.Module != nil {
		e.Env = append([]string{o.Module.SearchPath()}, o.Env...)
	}
	if o.Workers > 0 {
		e.Args = append(e.Args, "--concurrency", strconv.Itoa(o.Workers))
	}
	e.Args = append(e.Args, o.Flags...)
	if err := e.Start(); err != nil {
		return nil, err
	}
	return e, nil
}

// SearchPath is the variable, as NAME=value, by which Envoy finds the library.
func (m *Module) SearchPath() string {
	return "ENVOY_DYNAMIC_MODULES_SEARCH_PATH=" + filepath.Dir(m.Library)
}

// URL returns the base of the URLs that clients use, with no slash at the end.
func (e *Envoy) URL() string { return "http://" + e.Addr }

func (e *Envoy) ready() bool {
	_, err := e.askAdmin("/ready")
	return err == nil && tool.Accepts(e.Addr)
}

// Stat returns one of Envoy's counters or gauges, such as cluster.cupo.membership_healthy.
func (e *Envoy) Stat(name string) (int64, error) {
	stats, err := e.askAdmin("/stats?filter=^" + name + "$")
	if err != nil {
		return 0, err
	}
	value, ok := strings.CutPrefix(strings.TrimSpace(stats), name+": ")
	if !ok {
		return 0, fmt.Errorf("envoy has no statistic %s", name)
	}
	return strconv.ParseInt(value, 10, 64)
}

func (e *Envoy) askAdmin(path string) (string, error) {
	reply, err := adminClient.Get("http://" + e.Admin + path)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("envoy's %s: %s", path, reply.Status)
	}
	return string(body), err
}
