package memstore

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

// errCutOff is the error of a command whose Conn was disconnected while it was on its way.
var errCutOff = errors.New("the connection broke")

// A Command is one atomic step at the Server. A write that is read back is two
// commands, so other connections' commands can come between them.
type Command string

// The commands.
const (
	Get      Command = "get"
	Swap     Command = "swap"
	Append   Command = "append"
	ReadBack Command = "read back"
)

// A Hook stands for the network between a Conn and its Server. It is called for
// each command, and delivers it by calling deliver once.
//
// To delay a command or its reply, block before or after deliver. To lose the
// command, return an error without delivering it; to lose the reply, deliver it
// and then return an error. To hold a write up, return an error and call deliver
// later. An error disconnects the Conn, as it would end a socket.
type Hook func(command Command, name string, deliver func()) error

// A Conn is one replica's connection to a Server. It implements counters.Store.
type Conn struct {
	server  *Server
	hook    Hook
	changed chan struct{}

	up      bool
	session uint64
}

// Connect returns a new connection. With a nil hook, commands arrive at once.
func (s *Server) Connect(hook Hook) *Conn {
	if hook == nil {
		hook = func(_ Command, _ string, deliver func()) error { deliver(); return nil }
	}
	c := &Conn{server: s, hook: hook, changed: make(chan struct{}, 1), up: true, session: 1}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, c)
	return c
}

// Disconnect makes every call fail until Reconnect, and those in flight too.
func (c *Conn) Disconnect() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.setUp(false)
}

// Reconnect starts a new session, if the Conn is down.
func (c *Conn) Reconnect() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.setUp(true)
}

// setUp needs the Server's lock.
func (c *Conn) setUp(up bool) {
	if c.up == up {
		return
	}
	if c.up = up; up {
		c.session++
	}
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Name implements counters.Store.
func (c *Conn) Name() string { return c.server.name }

// Session implements counters.Store.
func (c *Conn) Session() uint64 {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if !c.up {
		return 0
	}
	return c.session
}

// Changed implements counters.Store.
func (c *Conn) Changed() <-chan struct{} { return c.changed }

// Get implements counters.Store.
func (c *Conn) Get(name string) (counters.Stored, error) { return c.read(Get, name, c.Session()) }

// Swap implements counters.Store.
func (c *Conn) Swap(name string, w counters.Write) (swapped bool, after counters.Stored, err error) {
	session, data, stored := c.Session(), bytes.Clone(w.Value), false
	err = c.send(Swap, name, session, func(s *Server) {
		if token := w.Replaces.Token; token != s.get(name).token || token != 0 && w.Replaces.Session != session {
			return
		}
		var expires time.Time
		if w.Life != 0 {
			expires = s.now().Add(w.Life)
		}
		s.put(name, data, expires)
		stored = true
	})
	if err == nil && w.ReadBack {
		after, err = c.read(ReadBack, name, session)
	}
	return err == nil && stored, after, err
}

// Append implements counters.Store.
func (c *Conn) Append(name string, suffix []byte) (appended bool, after counters.Stored, err error) {
	session, data, stored := c.Session(), bytes.Clone(suffix), false
	err = c.send(Append, name, session, func(s *Server) {
		if v := s.get(name); v.token != 0 {
			s.put(name, slices.Concat(v.data, data), v.expires)
			stored = true
		}
	})
	if err == nil {
		after, err = c.read(ReadBack, name, session)
	}
	return err == nil && stored, after, err
}

func (c *Conn) read(command Command, name string, session uint64) (counters.Stored, error) {
	var v value
	if err := c.send(command, name, session, func(s *Server) { v = s.get(name) }); err != nil {
		return counters.Stored{}, err
	}
	return counters.Stored{Value: bytes.Clone(v.data), Version: counters.Version{Session: session, Token: v.token}}, nil
}

// send passes a command through the hook. It fails unless the session lasts from
// before the command until after its reply.
func (c *Conn) send(command Command, name string, session uint64, run func(*Server)) error {
	s := c.server
	s.mu.Lock()
	alive, restarts := c.up && c.session == session, s.restarts
	s.mu.Unlock()
	if !alive && command == ReadBack {
		return errCutOff
	} else if !alive {
		return counters.ErrNotSent
	}
	err := c.hook(command, name, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.restarts == restarts {
			run(s)
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.up || c.session != session {
		return errCutOff
	}
	c.setUp(err == nil)
	return err
}
