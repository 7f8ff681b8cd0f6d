package replica

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/logging"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/reload"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
)

// watchers keep the files in force. Each file has a goroutine of its own, so
// that a slow or broken one holds back no other.
type watchers struct {
	ctx     context.Context
	stop    context.CancelFunc
	wakeUps []chan struct{}
}

// Reload has every file read at once, changed or not.
func (r *Replica) Reload() {
	for _, wakeUp := range r.watchers.wakeUps {
		select {
		case wakeUp <- struct{}{}:
		default: // one is pending already
		}
	}
}

// watch loads a file, and then applies and logs each new version. details, if
// not nil, describes the version just applied.
func watch[T any](r *Replica, file metrics.File, source *reload.Source[T], details *[]slog.Attr) error {
	always := logging.Always(r.watchers.ctx)
	source.Report = func(err error) {
		r.metrics.Reloaded(file, err)
		if err != nil {
			r.Log.ErrorContext(always, "rejected a file; the last good one stays in force", "file", file, "error", err.Error())
			return
		}
		attrs := []slog.Attr{slog.String("file", string(file))}
		if details != nil {
			attrs = append(attrs, *details...)
		}
		r.Log.LogAttrs(always, slog.LevelInfo, "loaded", attrs...)
	}
	if err := source.Load(); err != nil {
		return err
	}
	wakeUp := make(chan struct{}, 1)
	r.watchers.wakeUps = append(r.watchers.wakeUps, wakeUp)
	go source.Watch(r.watchers.ctx, wakeUp)
	return nil
}

func (r *Replica) watchConfig() error {
	path := r.config.Config
	var details []slog.Attr
	return watch(r, metrics.ConfigFile, &reload.Source[*config.Config]{
		Paths: func() []string {
			if inForce := r.service.Config(); inForce != nil {
				return []string{path, inForce.TokenFile}
			}
			return []string{path}
		},
		Read: func() (*config.Config, error) {
			next, err := config.Load(path)
			if err == nil && next.NeedsKeys() && next.Lookup == nil && r.config.Keys == "" {
				err = errors.New("a policy needs API keys, and there is no source of them; start with --keys FILE, or add lookup to cupo.yaml")
			}
			return next, err
		},
		Apply: func(next *config.Config) {
			details = nil
			if inForce := r.service.Config(); inForce != nil {
				if ended := next.EndsCountersOf(&inForce.Set); len(ended) > 0 {
					details = []slog.Attr{slog.String("counters_restarted", strings.Join(ended, ", "))}
				}
			}
			r.service.SetConfig(next)
		},
	}, &details)
}

func (r *Replica) watchKeys() error {
	path := r.config.Keys
	if path == "" {
		return nil
	}
	inForce := &keys.Version{Set: new(keys.Set)}
	var details []slog.Attr
	return watch(r, metrics.KeysFile, &reload.Source[*keys.Version]{
		Paths: func() []string {
			files, _ := keys.Files(path) // Read reports the error
			return files
		},
		Read: func() (*keys.Version, error) {
			if r.config.LoadingKeys != nil {
				defer r.config.LoadingKeys()()
			}
			return keys.LoadVersion(path)
		},
		Check: func(next *keys.Version) error {
			return next.CutShort(inForce, r.service.Keys().Lookup != nil, r.limiter.Now())
		},
		Apply: func(next *keys.Version) {
			r.service.SetKeys(next.Set)
			changes := next.Since(inForce.Set)
			details = []slog.Attr{slog.Int("keys", next.Len()), slog.Int("added", changes.Added), slog.Int("removed", changes.Removed), slog.Int("revoked", changes.Revoked)}
			if changes.Reinstated > 0 {
				r.Log.Warn("keys that were revoked work again; make sure that the file is whole", "keys", changes.Reinstated)
			}
			inForce = next
			if next.Len() >= 10_000 {
				// Parsing took several times the memory that the keys need now.
				go debug.FreeOSMemory()
			}
		},
	}, &details)
}
