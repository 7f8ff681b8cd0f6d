package metrics

import (
	"sync"
	"sync/atomic"
	"time"
)

// HistoryStep is the span of each entry of [Recorder.History].
const HistoryStep = 2 * time.Second

const historySteps = int64(5 * time.Minute / HistoryStep)

// Traffic counts requests. Each is in exactly one field.
type Traffic struct {
	Allowed  uint64 `json:"allowed"`
	Shadowed uint64 `json:"shadowed"` // let through, but a shadow limit or policy would have refused
	Limited  uint64 `json:"limited"`
	Denied   uint64 `json:"denied"` // unauthorized, forbidden or invalid
	Errors   uint64 `json:"errors"`
}

func (t Traffic) since(earlier Traffic) Traffic {
	return Traffic{
		Allowed:  t.Allowed - earlier.Allowed,
		Shadowed: t.Shadowed - earlier.Shadowed,
		Limited:  t.Limited - earlier.Limited,
		Denied:   t.Denied - earlier.Denied,
		Errors:   t.Errors - earlier.Errors,
	}
}

// History is the traffic of the last five minutes, oldest first, up to the last
// step that has ended.
func (r *Recorder) History() []Traffic {
	h := &r.history
	h.advance(time.Since(r.started), r.decisions)
	h.mu.Lock()
	defer h.mu.Unlock()
	next := h.open.Load() % historySteps
	return append(append(make([]Traffic, 0, historySteps), h.steps[next:]...), h.steps[:next]...)
}

// history is a ring of steps. It counts nothing itself: the first caller in a new
// step stores how much the decision counters grew in the last one. So it costs
// other requests one atomic load.
type history struct {
	open atomic.Int64 // the step being counted

	mu     sync.Mutex
	before Traffic // the total when it began
	steps  [historySteps]Traffic
}

func (h *history) advance(age time.Duration, counted *decisions) {
	now := int64(age / HistoryStep)
	if now <= h.open.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	open := h.open.Load()
	if now <= open {
		return
	}
	total := counted.total()
	h.steps[open%historySteps] = total.since(h.before)
	for idle := max(open+1, now-historySteps); idle < now; idle++ {
		h.steps[idle%historySteps] = Traffic{}
	}
	h.before = total
	h.open.Store(now)
}
