package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Position is where a value was written. Embedded in a struct, it is filled
// with the position of that struct's mapping.
type Position struct {
	File string
	Line int // 0: the file as a whole, or a value that was left out
}

// NewError is an error at p.
func (p Position) NewError(problem, fix string) Error {
	return Error{File: p.File, Line: p.Line, Problem: problem, Fix: fix}
}

// Place is "file:line". It is not named String, as structs embed a Position.
func (p Position) Place() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// An Error is one thing wrong with a file, and what to do about it.
type Error struct {
	File    string
	Line    int
	Problem string
	Fix     string
}

// Error is "file:line: problem; fix", less anything quoted that looks like a
// secret. An error that is in no file starts at the problem.
func (e Error) Error() string {
	e = e.masked()
	text := e.Problem
	if e.File != "" {
		text = Position{e.File, e.Line}.Place() + ": " + text
	}
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// Errors is everything found wrong, so that one round of edits can fix it all.
type Errors []Error

// maxShown keeps one mistake, repeated on a million lines, out of the log.
const maxShown = 100

// Add notes an error at p.
func (e *Errors) Add(p Position, problem, fix string) { *e = append(*e, p.NewError(problem, fix)) }

// Err is nil if there are no errors, and else the errors in the files' order.
func (e Errors) Err() error {
	if len(e) == 0 {
		return nil
	}
	sorted := slices.Clone(e)
	slices.SortStableFunc(sorted, func(a, b Error) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return slices.Compact(sorted)
}

// Error is a line for each error.
func (e Errors) Error() string {
	var lines []string
	for _, err := range e[:min(len(e), maxShown)] {
		lines = append(lines, err.Error())
	}
	if len(e) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more faults", len(e)-maxShown))
	}
	return strings.Join(lines, "\n")
}

// Suggest is the fix for a name that is not among the known ones: the nearest
// of them if it looks like a typo, and else the list.
func Suggest(name string, known []string) string {
	const mostListed = 30
	switch nearest, isTypo := Nearest(name, known); {
	case isTypo:
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(known) == 0:
		return "remove it"
	case len(known) > mostListed:
		return fmt.Sprintf("use one of: %s, or %d more", strings.Join(known[:mostListed], ", "), len(known)-mostListed)
	}
	return "use one of: " + strings.Join(known, ", ")
}

// Nearest is the known name that name equals, but for letter case and a typo or two.
func Nearest(name string, known []string) (nearest string, found bool) {
	if len(name) > longestShown { // comparing takes time as the square of the length
		return "", false
	}
	least := 1 + min(2, len(name)/3)
	for _, candidate := range known {
		if len(name) > len(candidate)+least || len(candidate) > len(name)+least {
			continue
		}
		if edits := editDistance(strings.ToLower(name), strings.ToLower(candidate)); edits < least {
			nearest, least = candidate, edits
		}
	}
	return nearest, nearest != ""
}

// editDistance counts the bytes added, dropped or changed, and the pairs swapped.
func editDistance(a, b string) int {
	// Three rows of the usual table: for a's first i bytes, and the two before.
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			changed := old[j-1]
			if a[i-1] != b[j-1] {
				changed++
			}
			row[j] = min(changed, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
