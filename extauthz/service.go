// Package extauthz decides what becomes of each request that Envoy asks about.
// Start at [Service.Decide].
package extauthz

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// A Service holds the policies and keys in force. Either can be replaced while
// it serves: a request sees one version of each from start to end.
type Service struct {
	limiter *counters.Limiter
	log     *slog.Logger

	files    atomic.Pointer[files]
	changing sync.Mutex
}

// files is one version of everything that reloads. It is replaced, never changed.
type files struct {
	policies *policy.Set
	keys     keys.Directory
	lookup   *lookup.Client // keys.Lookup, or nil
}

// New returns a Service that knows no keys. Call [Service.SetPolicies] before
// its first request.
func New(limiter *counters.Limiter, log *slog.Logger) *Service {
	s := &Service{limiter: limiter, log: log}
	s.files.Store(&files{})
	return s
}

// Policies are those in force.
func (s *Service) Policies() *policy.Set { return s.files.Load().policies }

// Keys are those in force.
func (s *Service) Keys() keys.Directory { return s.files.Load().keys }

// Lookup is the client of the lookup backend, or nil if there is none.
func (s *Service) Lookup() *lookup.Client { return s.files.Load().lookup }

// SetKeys puts a keys file in force.
func (s *Service) SetKeys(set *keys.Set) {
	s.change(func(f *files) { f.keys.Set = set })
}

// SetPolicies puts a configuration in force. Keys that were looked up are
// remembered unless the lookup's url or send has changed.
func (s *Service) SetPolicies(set *policy.Set) {
	if err := set.Warnings.Err(); err != nil {
		s.log.Warn("the policies are in force, but some of their settings do not do what they seem to", "error", err.Error())
	}
	if notes := set.Notes.Err(); notes != nil {
		s.log.Warn("make sure that these settings are meant", "settings", notes.Error())
	}
	s.change(func(f *files) {
		if f.lookup == nil || set.Lookup == nil || !f.lookup.Reconfigure(*set.Lookup) {
			s.replaceLookup(f, set.Lookup)
		}
		f.policies = set
	})
}

func (s *Service) replaceLookup(f *files, config *lookup.Config) {
	if f.lookup != nil {
		f.lookup.Close()
	}
	f.lookup, f.keys.Lookup = nil, nil
	if config != nil {
		f.lookup = lookup.New(*config, s.checkAnswer, s.log)
		f.keys.Lookup = f.lookup
	}
}

// checkAnswer finds what a looked-up key names that the policies in force lack.
func (s *Service) checkAnswer(remote *keys.Remote) error {
	return s.Policies().CheckReferences(remote.References()).Err()
}

// change reports what one file names and the other lacks, but puts both in
// force, so that a mistake in an override can't hold back a revocation.
func (s *Service) change(edit func(*files)) {
	s.changing.Lock()
	defer s.changing.Unlock()
	f := *s.files.Load()
	edit(&f)
	s.files.Store(&f)
	if f.policies != nil && f.keys.Set != nil {
		if err := f.policies.CheckKeys(f.keys.Set).Err(); err != nil {
			s.log.Warn("the keys are in force, but some of their settings do not do what they seem to", "error", err.Error())
		}
	}
}

// Close ends the Service's background work.
func (s *Service) Close() {
	if client := s.Lookup(); client != nil {
		client.Close()
	}
}
