package module

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/cupo-ratelimit/cupo/extauthz/replica"
)

// A Host runs the replicas of one Envoy. Set its fields before the first [Host.Open].
//
// Envoy makes a filter configuration for each listener, and again for each update
// of one, while the old one drains. All that have the same flags share a replica,
// with its counts and its admin port. It stops when the last of them is closed.
type Host struct {
	Version     string
	LoadingKeys func() (done func()) // as in [replica.Config]
	// Validating says that Envoy will only check its configuration, and serve nothing.
	Validating bool
	// HotRestart says that an older Envoy may hold the admin port until it has drained.
	HotRestart bool

	mu        sync.Mutex
	instances []*instance // oldest first
	serving   bool
	stopping  sync.WaitGroup
}

// An instance is a replica, with the configurations that use it.
type instance struct {
	settings *settings
	replica  *replica.Replica // nil when validating
	filter   *Filter
	version  string
	users    int
	hasPort  bool
}

// A Config is one of Envoy's filter configurations.
type Config struct {
	*Filter
	host     *Host
	instance *instance
}

// Open returns the configuration for the text of a filter_config. Its error says why Envoy must reject it.
func (h *Host) Open(text string) (_ *Config, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	s, err := parseSettings(text)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	in, err := h.instanceFor(s)
	if err != nil {
		return nil, err
	}
	in.users++
	if err := h.claimAdminPort(in); err != nil {
		h.release(in)
		return nil, err
	}
	return &Config{in.filter, h, in}, nil
}

func (h *Host) instanceFor(s *settings) (*instance, error) {
	for _, in := range h.instances {
		if in.settings.Timeout == s.Timeout && reflect.DeepEqual(in.settings.Replica, s.Replica) {
			return in, nil
		}
	}
	in := &instance{settings: s, version: h.Version}
	config := replica.Config{Flags: s.Replica, Given: s.given, Version: h.Version, LoadingKeys: h.LoadingKeys, Overlaps: h.HotRestart || h.serving}
	var err error
	if h.Validating {
		err = replica.Validate(config)
	} else {
		if in.replica, err = replica.New(config); err == nil {
			in.filter = newFilter(in.replica, in.replica.Log, s.Timeout)
		}
	}
	if err != nil {
		return nil, err
	}
	h.instances = append(h.instances, in)
	return in, nil
}

// Close never waits, as Envoy may call it on a worker thread, at the end of a drained listener's last request.
func (c *Config) Close() {
	go func() {
		c.host.mu.Lock()
		defer c.host.mu.Unlock()
		c.host.release(c.instance)
	}()
}

func (h *Host) release(in *instance) {
	if in.users--; in.users == 0 {
		h.stop(in)
	}
}

func (h *Host) stop(in *instance) {
	at := slices.Index(h.instances, in)
	if at < 0 {
		return
	}
	h.instances = slices.Delete(h.instances, at, at+1)
	if in.replica == nil {
		return
	}
	in.replica.StopAdmin()
	h.stopping.Go(func() {
		in.filter.awaitIdle()
		in.replica.Close()
	})
}

// Serving tells the Host that Envoy has started, so that a configuration from now on may be an update of an earlier one.
func (h *Host) Serving() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.serving = true
}

// Reload has every replica read its files at once, changed or not.
func (h *Host) Reload() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, in := range h.instances {
		in.replica.Reload()
	}
}

// Shutdown stops every replica, and waits until each has done what it does on stopping.
func (h *Host) Shutdown() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.instances) > 0 {
		h.stop(h.instances[0])
	}
	h.stopping.Wait()
}
