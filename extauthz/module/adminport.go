package module

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"
)

// portRetry is how often a replica that waits for its admin port tries it again.
const portRetry = 200 * time.Millisecond

// claimAdminPort opens the admin port of an instance that Envoy has just configured.
//
// The port may be taken for a good reason. After an update of the flags, the
// replica with the old ones has it, and gives it up. After a hot restart, the old
// Envoy has it, and this one waits. Any other clash is a mistake.
func (h *Host) claimAdminPort(in *instance) error {
	if in.hasPort {
		return nil
	}
	rival := h.rivalOf(in)
	if rival != nil && !h.serving && rival.settings.Replica.Admin == in.settings.Replica.Admin {
		return fmt.Errorf("--admin %s is also that of a cupo filter with other flags; give both the same flags, or each an --admin of its own", in.settings.Replica.Admin)
	}
	if h.Validating {
		return nil
	}
	err := in.serveAdmin()
	if errors.Is(err, syscall.EADDRINUSE) && rival != nil && rival.hasPort && h.serving {
		rival.replica.StopAdmin()
		rival.hasPort = false
		rival.replica.Log.Warn("a cupo filter with other flags has taken over the admin port; if both are to stay, give each an --admin of its own")
		go h.awaitAdminPort(rival) // Envoy may yet reject the update
		err = in.serveAdmin()
	}
	if errors.Is(err, syscall.EADDRINUSE) && h.HotRestart {
		in.replica.Log.Warn("deciding requests, but the admin port opens only when the old Envoy has ended", "admin", in.settings.Replica.Admin)
		go h.awaitAdminPort(in)
		return nil
	}
	return err
}

// rivalOf returns another instance that wants the same port, or nil. If one of them has it, it is that one.
func (h *Host) rivalOf(in *instance) (rival *instance) {
	port := portOf(in.settings.Replica.Admin)
	for _, other := range h.instances {
		if other != in && port != "0" && portOf(other.settings.Replica.Admin) == port && (rival == nil || other.hasPort) {
			rival = other
		}
	}
	return rival
}

// portOf leaves out the host, as :9192 clashes with 127.0.0.1:9192. A unix socket's port is its path.
func portOf(address string) string {
	if _, port, err := net.SplitHostPort(address); err == nil {
		return port
	}
	return address
}

// awaitAdminPort tries the port until the instance has it, or has stopped.
// Of several that wait for one port, it goes to the newest.
func (h *Host) awaitAdminPort(in *instance) {
	for done := false; !done; {
		time.Sleep(portRetry)
		h.mu.Lock()
		if at := slices.Index(h.instances, in); at < 0 || in.hasPort {
			done = true
		} else if !slices.ContainsFunc(h.instances[at+1:], func(newer *instance) bool { return newer.settings.Replica.Admin == in.settings.Replica.Admin }) {
			done = in.serveAdmin() == nil
		}
		h.mu.Unlock()
	}
}

func (in *instance) serveAdmin() error {
	addr, err := in.replica.ServeAdmin(func(err error) {
		in.replica.Log.Error("the admin port has failed; requests are still decided", "error", err)
	})
	if in.hasPort = err == nil; in.hasPort {
		in.replica.Log.Info("serving", "admin", addr.String(), "version", in.version)
	}
	return err
}
