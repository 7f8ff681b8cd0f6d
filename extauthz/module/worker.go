package module

import (
	"sync"
	"time"
)

// maxSpare bounds the decisions that a worker keeps for reuse.
const maxSpare = 256

// A Worker is the module's side of one of Envoy's worker threads. The zero Worker is ready for use.
//
// Waking a thread costs more than deciding a request, so work passes between
// Envoy and Go in batches. Requests and answers collect here until the worker's
// next turn, which comes when Envoy has dealt with the events that it has in hand.
//
// Envoy schedules only on behalf of a stream, and drops the call if that stream
// has ended. So one stream, the carrier, asks for the turn on behalf of all, and
// if it ends first another takes its place.
type Worker struct {
	// Only the worker thread uses these.
	arrived  []*Stream // held, with their decisions not yet started
	starting []*Stream // these two hold a turn's work, and are empty between turns
	applying []answer
	spare    []*decision

	mu      sync.Mutex
	answers []answer
	carrier *Stream // nil if no turn has been asked for
}

// An answer ends a stream's wait: with its reply if inTime, and otherwise with none.
type answer struct {
	stream *Stream
	inTime bool
}

// NewStream returns the stream of a new request. Close it when Envoy destroys the exchange.
func (w *Worker) NewStream(f *Filter, exchange Exchange) *Stream {
	return &Stream{filter: f, worker: w, exchange: exchange}
}

func (w *Worker) hold(s *Stream) {
	w.arrived = append(w.arrived, s)
	w.mu.Lock()
	w.unlockAndAsk(s)
}

// deliver may be called on any thread.
func (w *Worker) deliver(a answer) {
	w.mu.Lock()
	if a.stream.closed {
		w.mu.Unlock()
		return
	}
	w.answers = append(w.answers, a)
	w.unlockAndAsk(a.stream)
}

// unlockAndAsk makes an open stream the carrier, if there is none. It unlocks
// first, or the thread that it wakes would find the lock held.
func (w *Worker) unlockAndAsk(s *Stream) {
	first := w.carrier == nil
	if first {
		w.carrier = s
	}
	w.mu.Unlock()
	if first {
		s.schedule()
	}
}

// forget is told of each held stream that has closed.
func (w *Worker) forget(closed *Stream) {
	w.mu.Lock()
	closed.closed = true
	if w.carrier != closed {
		w.mu.Unlock()
		return
	}
	w.carrier = nil
	if next := w.anyWaiting(); next != nil {
		w.unlockAndAsk(next)
		return
	}
	// No turn is coming, and none is needed.
	w.arrived, w.answers = emptied(w.arrived), emptied(w.answers)
	w.mu.Unlock()
}

// anyWaiting returns an open stream that needs the next turn, or nil. It picks
// the latest, as streams tend to close in the order that they came.
func (w *Worker) anyWaiting() *Stream {
	for i := len(w.arrived) - 1; i >= 0; i-- {
		if !w.arrived[i].closed {
			return w.arrived[i]
		}
	}
	for i := len(w.answers) - 1; i >= 0; i-- {
		if s := w.answers[i].stream; !s.closed {
			return s
		}
	}
	return nil
}

// takeTurn starts the decisions of the requests that have arrived, and applies the
// answers that have come. Envoy may close any stream in the middle of it.
func (w *Worker) takeTurn() {
	w.mu.Lock()
	w.carrier = nil
	w.applying, w.answers = w.answers, w.applying
	w.mu.Unlock()
	w.starting, w.arrived = w.arrived, w.starting

	if len(w.starting) > 0 {
		now := time.Now()
		for _, s := range w.starting {
			s.start(now)
		}
	}
	for _, a := range w.applying {
		a.stream.answered(a.inTime)
	}
	w.starting, w.applying = emptied(w.starting), emptied(w.applying)
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

func (w *Worker) newDecision() *decision {
	last := len(w.spare) - 1
	if last < 0 {
		return new(decision)
	}
	d := w.spare[last]
	w.spare = w.spare[:last]
	return d
}

func (w *Worker) recycle(d *decision) {
	d.stream = nil
	d.request.Reset() // which lets go of the secret
	clear(d.reply.Remove)
	if len(w.spare) < maxSpare {
		w.spare = append(w.spare, d)
	}
}
