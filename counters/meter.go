package counters

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// An Algorithm says when a charge stops counting.
type Algorithm = state.Algorithm

const (
	// FirstRequest opens a window with the first charge after the last one closed.
	FirstRequest = state.FirstRequest
	// Calendar uses the clock's own minutes, hours, days, weeks or months.
	Calendar = state.Calendar
	// Sliding counts each charge for one window from the moment it was made.
	Sliding = state.Sliding
	// Bucket holds a burst of tokens, and gets the limit back evenly over each window.
	Bucket = state.Bucket
)

// ParseAlgorithm is the inverse of an Algorithm's String method.
func ParseAlgorithm(name string) (Algorithm, error) {
	for a := FirstRequest; a <= Bucket; a++ {
		if a.String() == name {
			return a, nil
		}
	}
	return 0, fmt.Errorf("algorithm %q is not calendar, first-request, sliding or bucket", name)
}

// A Meter is everything about a limit but its number. Meters made from the same
// policy, name, algorithm and window share their counters, on any replica.
type Meter struct {
	policy    string
	id        uint64
	algorithm Algorithm
	window    Window
	zone      *time.Location
}

// NewMeter describes one limit of a policy. The policy's name becomes part of
// item names, so it is at most 64 letters, digits, '_' and '-'. The zone is for
// [Calendar] windows, and nil means UTC.
func NewMeter(policy, name string, algorithm Algorithm, window Window, zone *time.Location) (*Meter, error) {
	if !policySyntax.MatchString(policy) {
		return nil, fmt.Errorf("policy name %q is not 1 to 64 letters, digits, _ and -", policy)
	}
	if window.months > 0 && algorithm != Calendar {
		return nil, fmt.Errorf("months differ in length, so window %s needs the calendar algorithm", window)
	}
	id := xxhash.Sum64String(fmt.Sprintf("%q %s %s", name, algorithm, window))
	return &Meter{policy: policy, id: id, algorithm: algorithm, window: window, zone: cmp.Or(zone, time.UTC)}, nil
}

var policySyntax = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// longWindow is the shortest window whose counts outlast deploys and changes of nodes.
const longWindow = hour

func (m *Meter) longLived() bool { return m.window.length >= longWindow }

// Algorithm is the meter's algorithm.
func (m *Meter) Algorithm() Algorithm { return m.algorithm }

// Window is the meter's window.
func (m *Meter) Window() Window { return m.window }
