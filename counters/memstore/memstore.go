// Package memstore is a counters.Store in memory, for tests. It behaves as one
// memcached node does, and fails in the same ways when it is told to.
//
// A [Server] stands for the node, and each replica gets a [Conn] to it.
package memstore

import (
	"bytes"
	"sync"
	"time"
)

// A Server holds the values that its connections share.
type Server struct {
	name string
	now  func() time.Time

	mu        sync.Mutex // guards the fields below, and those of every Conn
	values    map[string]value
	lastToken uint64
	restarts  int
	conns     []*Conn
}

type value struct {
	data    []byte
	token   uint64
	expires time.Time // zero means never
}

// NewServer returns an empty Server, whose values expire by the given clock.
func NewServer(name string, now func() time.Time) *Server {
	return &Server{name: name, now: now, values: map[string]value{}}
}

// Set stores a value with no conditions, as a program other than cupo might.
func (s *Server) Set(name string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(name, bytes.Clone(data), time.Time{})
}

// Evict loses one value. The connections are not told.
func (s *Server) Evict(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.values, name)
}

// Flush loses every value. The connections are not told.
func (s *Server) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.values)
}

// Restart loses every value and every command still on its way, and starts the
// tokens again. Each Conn is down until its [Conn.Reconnect].
func (s *Server) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.values)
	s.lastToken = 0
	s.restarts++
	for _, c := range s.conns {
		c.setUp(false)
	}
}

// get returns the zero value if the name has none. The caller holds mu.
func (s *Server) get(name string) value {
	v := s.values[name]
	if !v.expires.IsZero() && !s.now().Before(v.expires) {
		delete(s.values, name)
		return value{}
	}
	return v
}

// put stores data under a new token. The caller holds mu.
func (s *Server) put(name string, data []byte, expires time.Time) {
	s.lastToken++
	s.values[name] = value{data, s.lastToken, expires}
}
