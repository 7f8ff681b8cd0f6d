// Package extauthz decides what becomes of each request that Envoy asks about.
// Start at [Service.Decide].
package extauthz

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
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
	config *config.Config
	keys   keys.Directory
	lookup *lookup.Client // keys.Lookup, or nil
}

// New returns a Service that knows no keys. Call [Service.SetConfig] before its
// first request. It keeps time by the limiter's clock.
func New(limiter *counters.Limiter, log *slog.Logger) *Service {
	s := &Service{limiter: limiter, log: log}
	s.files.Store(&files{})
	return s
}

// Config is the cupo.yaml in force.
func (s *Service) Config() *config.Config { return s.files.Load().config }

// Keys are those in force.
func (s *Service) Keys() keys.Directory { return s.files.Load().keys }

// SetKeys puts a keys file in force.
func (s *Service) SetKeys(set *keys.Set) {
	s.change(func(f *files) { f.keys.Set = set })
}

// SetConfig puts a configuration in force. Keys that were looked up are
// remembered unless the lookup's url or send has changed.
func (s *Service) SetConfig(next *config.Config) {
	if err := next.Warnings.Err(); err != nil {
		s.log.Warn("the policies are in force, but some of their settings do not do what they seem to", "error", err.Error())
	}
	if notes := next.Notes.Err(); notes != nil {
		s.log.Warn("make sure that these settings are meant", "settings", notes.Error())
	}
	s.change(func(f *files) {
		if f.lookup == nil || next.Lookup == nil || !f.lookup.Reconfigure(*next.Lookup) {
			s.replaceLookup(f, next.Lookup)
		}
		s.noteMoves(f.config, next)
		f.config = next
	})
}

// noteMoves tells the limiter of each layout that old uses and next does not, so that the
// counters which are open under it are still found. Either may be nil.
func (s *Service) noteMoves(old, next *config.Config) {
	if old == nil {
		return
	}
	for _, p := range old.Policies {
		if p.NeedsKey && (next == nil || next.ByName[p.Name] == nil || next.ByName[p.Name].Layout != p.Layout) {
			s.limiter.NoteMove(p.Layout)
		}
	}
}

func (s *Service) replaceLookup(f *files, settings *lookup.Config) {
	if f.lookup != nil {
		f.lookup.Close()
	}
	f.lookup, f.keys.Lookup = nil, nil
	if settings != nil {
		f.lookup = lookup.New(*settings, s.checkAnswer, s.log)
		f.keys.Lookup = f.lookup
	}
}

// checkAnswer finds what a looked-up key names that the policies in force lack.
func (s *Service) checkAnswer(remote *keys.Remote) error {
	return s.Config().CheckReferences(remote.References()).Err()
}

// change reports what one file names and the other lacks, but puts both in
// force, so that a mistake in an override can't hold back a revocation.
func (s *Service) change(edit func(*files)) {
	s.changing.Lock()
	defer s.changing.Unlock()
	f := *s.files.Load()
	edit(&f)
	s.files.Store(&f)
	if f.config != nil && f.keys.Set != nil {
		if err := f.config.CheckKeys(f.keys.Set).Err(); err != nil {
			s.log.Warn("the keys are in force, but some of their settings do not do what they seem to", "error", err.Error())
		}
	}
}

// Retire is for a replica that is stopping, as the next may start with an edited cupo.yaml.
func (s *Service) Retire() { s.noteMoves(s.Config(), nil) }

// Close ends the Service's background work.
func (s *Service) Close() {
	if client := s.files.Load().lookup; client != nil {
		client.Close()
	}
}
