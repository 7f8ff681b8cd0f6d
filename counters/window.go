package counters

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// Spans of time, in milliseconds.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
	week   = 7 * day
	month  = 30 * day // only where one length must stand for every month
)

// A Window is the span of time that a limit covers, from a second to a year.
// Spellings of one span, such as 60s and 1m, give equal Windows.
type Window struct {
	length int64
	months int64 // if not 0, the window is this many calendar months
}

var (
	windowSyntax = regexp.MustCompile(`^(?i)\s*(\d{1,9})\s*(s|m|h|d|w|mo)\s*$`)
	windowUnits  = []struct {
		name   string
		length int64
	}{{"mo", month}, {"w", week}, {"d", day}, {"h", hour}, {"m", minute}, {"s", second}}
)

// ParseWindow reads a whole number and a unit: s, m, h, d, w or mo.
func ParseWindow(text string) (Window, error) {
	parts := windowSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Window{}, fmt.Errorf("window %q is not a whole number and a unit (s, m, h, d, w or mo), such as 1m", text)
	}
	if parts[2] == "M" {
		return Window{}, fmt.Errorf("window %q could be minutes or months: write %sm or %[2]smo", text, parts[1])
	}
	count, _ := strconv.ParseInt(parts[1], 10, 64) // nine digits at most
	var w Window
	for _, unit := range windowUnits {
		if strings.EqualFold(unit.name, parts[2]) {
			w.length = count * unit.length
			if unit.length == month {
				w.months = count
			}
		}
	}
	if w.length < state.MinWindow || w.length > state.MaxWindow {
		return Window{}, fmt.Errorf("window %q is not between 1s and 366d", text)
	}
	return w, nil
}

// Length is the window's span. A month counts as 30 days.
func (w Window) Length() time.Duration { return time.Duration(w.length) * time.Millisecond }

// String is the window's shortest spelling.
func (w Window) String() string {
	if w.months > 0 {
		return fmt.Sprintf("%dmo", w.months)
	}
	for _, unit := range windowUnits[1:] {
		if w.length%unit.length == 0 {
			return fmt.Sprintf("%d%s", w.length/unit.length, unit.name)
		}
	}
	return ""
}

// calendarEnd is the end of the calendar window that holds now.
func (w Window) calendarEnd(now int64, zone *time.Location) int64 {
	local := time.UnixMilli(now).In(zone)
	_, offset := local.Zone()
	wall := now + int64(offset)*second

	var end int64 // on the wall clock
	switch {
	case w.months > 0:
		next := nextMultiple(int64(local.Year())*12+int64(local.Month())-1, w.months)
		end = time.Date(int(next/12), time.Month(next%12+1), 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	case w.length%week == 0:
		const sinceMonday = 3 * day // 1970 began on a Thursday
		end = nextMultiple(wall+sinceMonday, w.length) - sinceMonday
	default:
		end = nextMultiple(wall, w.length)
	}
	if w.length <= hour {
		// An hour that the clocks repeat is a window of its own.
		return now + end - wall
	}
	return whenClockReaches(end, local)
}

func nextMultiple(n, of int64) int64 { return (n/of + 1) * of }

// whenClockReaches is the first instant after from at which the wall clock
// shows wall or later. time.Date leaves that open when the clocks skip or
// repeat the time, as Havana's and Santiago's do at midnight.
func whenClockReaches(wall int64, from time.Time) int64 {
	for {
		_, offset := from.Zone()
		at := max(wall-int64(offset)*second, from.UnixMilli())
		_, change := from.ZoneBounds()
		if change.IsZero() || at < change.UnixMilli() {
			return at
		}
		from = change
	}
}
