package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/reload"
	"github.com/cupo-ratelimit/cupo/extauthz/server"
)

// A follower loads files and keeps them in force until ctx ends. Each has a
// goroutine of its own, so that a slow or broken one holds back no other.
type follower struct {
	ctx      context.Context
	observer *observe.Observer
	log      *slog.Logger
}

// follow logs each version of a file. summary, if not nil, describes the one just applied.
func follow[T any](f follower, file observe.File, source *reload.Source[T], summary *[]slog.Attr) error {
	source.Report = func(err error) {
		f.observer.Reloaded(file, err)
		if err != nil {
			f.log.ErrorContext(observe.Always(f.ctx), "rejected a file; the last good one stays in force", "file", file, "error", err.Error())
			return
		}
		attrs := []slog.Attr{slog.String("file", string(file))}
		if summary != nil {
			attrs = append(attrs, *summary...)
		}
		f.log.LogAttrs(observe.Always(f.ctx), slog.LevelInfo, "loaded", attrs...)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if err := source.Load(); err != nil {
		return err
	}
	go source.Watch(f.ctx, hangups)
	return nil
}

func (f follower) policies(service *extauthz.Service, path string, hasKeysFile bool) error {
	return follow(f, observe.ConfigFile, &reload.Source[*policy.Set]{
		Paths: func() []string {
			if set := service.Policies(); set != nil {
				return []string{path, set.TokenFile}
			}
			return []string{path}
		},
		Read: func() (*policy.Set, error) {
			set, err := policy.Load(path)
			if err == nil && set.NeedsKeys() && set.Lookup == nil && !hasKeysFile {
				err = errors.New("a policy needs API keys, and there is no source of them; start with --keys FILE, or add lookup to cupo.yaml")
			}
			return set, err
		},
		Apply: service.SetPolicies,
	}, nil)
}

func (f follower) keys(service *extauthz.Service, path string) error {
	if path == "" {
		return nil
	}
	inForce := &keys.Version{Set: new(keys.Set)}
	var summary []slog.Attr
	return follow(f, observe.KeysFile, &reload.Source[*keys.Version]{
		Paths: func() []string {
			files, _ := keys.Files(path) // Read reports the fault
			return files
		},
		Read: func() (*keys.Version, error) {
			defer server.CollectOften()()
			return keys.LoadVersion(path)
		},
		Doubt: func(next *keys.Version) error { return next.CutShort(inForce, service.Lookup() != nil, time.Now()) },
		Apply: func(next *keys.Version) {
			service.SetKeys(next.Set)
			changes := next.Since(inForce.Set)
			summary = []slog.Attr{slog.Int("keys", next.Len()), slog.Int("added", changes.Added), slog.Int("removed", changes.Removed), slog.Int("revoked", changes.Revoked)}
			inForce = next
			if next.Len() >= 10_000 {
				// Parsing took several times the memory that the keys need now.
				go debug.FreeOSMemory()
			}
		},
	}, &summary)
}

// certificates returns a way to get the latest ones, or nil if TLS is off.
func (f follower) certificates(flags tlsFlags) (func() *tls.Config, error) {
	if flags == (tlsFlags{}) {
		return nil, nil
	}
	var latest atomic.Pointer[tls.Config]
	err := follow(f, observe.TLSFile, &reload.Source[*tls.Config]{
		Paths: func() []string { return []string{flags.TLSCert, flags.TLSKey, flags.TLSClientCA} },
		Read:  flags.read,
		Apply: latest.Store,
	}, nil)
	return latest.Load, err
}
