// Package logging keeps a flood of one message from filling the log.
package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	quietPeriod   = 10 * time.Second
	quietBurst    = 10  // lines of one message in a period
	quietMessages = 100 // messages told apart in a period; later ones count as one
)

// Quiet passes on the first ten records with each level and message in a period
// of ten seconds, and then one that says how many it dropped. So details belong
// in attributes, not in the message.
func Quiet(next slog.Handler) slog.Handler {
	return quiet{Handler: next, gate: &gate{summaries: next, seen: map[message]int{}}}
}

type alwaysKey struct{}

// Always returns a context whose records [Quiet] never drops: those of an audit trail.
func Always(ctx context.Context) context.Context { return context.WithValue(ctx, alwaysKey{}, true) }

type quiet struct {
	slog.Handler
	gate *gate
}

func (q quiet) Handle(ctx context.Context, r slog.Record) error {
	if ctx.Value(alwaysKey{}) == nil && !q.gate.admit(message{r.Level, r.Message}) {
		return nil
	}
	return q.Handler.Handle(ctx, r)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quiet{q.Handler.WithAttrs(attrs), q.gate}
}

func (q quiet) WithGroup(name string) slog.Handler { return quiet{q.Handler.WithGroup(name), q.gate} }

type message struct {
	level slog.Level
	text  string
}

// A gate counts the messages of one period, which the first of them starts.
type gate struct {
	summaries slog.Handler

	mu   sync.Mutex
	seen map[message]int
}

func (g *gate) admit(m message) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.seen) == 0 {
		time.AfterFunc(quietPeriod, g.endPeriod)
	}
	if len(g.seen) >= quietMessages && g.seen[m] == 0 {
		m.text = "(various)"
	}
	g.seen[m]++
	return g.seen[m] <= quietBurst
}

func (g *gate) endPeriod() {
	g.mu.Lock()
	seen := g.seen
	g.seen = map[message]int{}
	g.mu.Unlock()

	for m, count := range seen {
		if count > quietBurst {
			slog.New(g.summaries).Log(context.Background(), m.level, "dropped repeats of a log line",
				"line", m.text, "dropped", count-quietBurst, "in", quietPeriod)
		}
	}
}
