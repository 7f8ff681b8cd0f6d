// Package glob matches text against patterns in which a wildcard stands for any
// run of characters. Unlike path.Match it can capture what a wildcard took, and
// can compare two patterns, which finding overlaps in cupo.yaml needs.
package glob

import "strings"

// A Glob is fixed text with wildcards in it. The zero Glob matches only "".
// Matching never backtracks, so a client's text can't make it slow.
type Glob struct {
	prefix string
	parts  []part
}

// A part is a wildcard and the fixed text after it.
type part struct {
	name  string // under which the wildcard's text is captured; may be ""
	least int    // the bytes that it must take: 0 or 1
	then  string
}

// Literal is the Glob that matches only text.
func Literal(text string) Glob { return Glob{prefix: text} }

// Escapable are the characters that a backslash makes literal: the wildcard,
// and those for which `cupo check` would suspect a regular expression or a list.
const Escapable = `*.^$~!|,+?[]()`

// Parse reads a pattern in which * is a wildcard and \* a literal star. Any
// other backslash stands for itself, unless it is before one of [Escapable].
func Parse(pattern string) (g Glob) {
	var text strings.Builder
	for i := 0; i < len(pattern); i++ {
		switch char := pattern[i]; {
		case char == '*':
			g.AppendText(text.String())
			g.AppendWildcard("", 0)
			text.Reset()
		case char == '\\' && i+1 < len(pattern) && strings.IndexByte(Escapable, pattern[i+1]) >= 0:
			i++
			text.WriteByte(pattern[i])
		default:
			text.WriteByte(char)
		}
	}
	g.AppendText(text.String())
	return g
}

// AppendText adds fixed text to the end of g.
func (g *Glob) AppendText(text string) {
	if len(g.parts) == 0 {
		g.prefix += text
	} else {
		g.parts[len(g.parts)-1].then += text
	}
}

// AppendWildcard adds a wildcard that takes at least so many bytes.
func (g *Glob) AppendWildcard(name string, least int) {
	g.parts = append(g.parts, part{name: name, least: least})
}

// Map is g with change applied to each piece of its fixed text.
func (g Glob) Map(change func(string) string) Glob {
	mapped := Literal(change(g.prefix))
	for _, p := range g.parts {
		mapped.parts = append(mapped.parts, part{p.name, p.least, change(p.then)})
	}
	return mapped
}

// HasWildcard is false for a Glob that matches just one text.
func (g Glob) HasWildcard() bool { return len(g.parts) > 0 }

// FixedText is g without its wildcards.
func (g Glob) FixedText() string {
	return g.fill(func(part) string { return "" })
}

// Matches reports whether the whole of text fits g.
func (g Glob) Matches(text string) bool {
	_, ok := g.Capture(text, "")
	return ok
}

// Capture is like Matches, and also gives the text that the wildcard with this
// name took. Each wildcard but the last takes as little as it can.
func (g Glob) Capture(text, name string) (value string, ok bool) {
	if len(g.parts) == 0 {
		return "", text == g.prefix
	}
	rest, ok := strings.CutPrefix(text, g.prefix)
	if !ok {
		return "", false
	}
	for i, p := range g.parts {
		if len(rest) < p.least {
			return "", false
		}
		end := len(rest) - len(p.then)
		if i < len(g.parts)-1 {
			end = p.least + strings.Index(rest[p.least:], p.then)
		}
		if end < p.least || !strings.HasPrefix(rest[end:], p.then) {
			return "", false
		}
		if p.name == name {
			value = rest[:end]
		}
		rest = rest[end+len(p.then):]
	}
	return value, true
}

// Overlaps reports whether some text matches both.
func (g Glob) Overlaps(other Glob) bool {
	switch {
	case !g.HasWildcard():
		return other.Matches(g.prefix)
	case !other.HasWildcard():
		return g.Matches(other.prefix)
	}
	// Each has a wildcard to take the other's middle, so only the ends can disagree.
	mine, theirs := g.parts[len(g.parts)-1].then, other.parts[len(other.parts)-1].then
	return (strings.HasPrefix(g.prefix, other.prefix) || strings.HasPrefix(other.prefix, g.prefix)) &&
		(strings.HasSuffix(mine, theirs) || strings.HasSuffix(theirs, mine))
}

// Covers reports whether g is sure to match every text that other matches.
func (g Glob) Covers(other Glob) bool {
	// No pattern's fixed text holds a NUL, so only a wildcard of g can take one.
	return g.Matches(other.fill(func(part) string { return "\x00" })) &&
		g.Matches(other.fill(func(p part) string { return strings.Repeat("\x00", p.least) }))
}

// fill is g with each wildcard replaced.
func (g Glob) fill(wildcard func(part) string) string {
	if len(g.parts) == 0 {
		return g.prefix
	}
	pieces := []string{g.prefix}
	for _, p := range g.parts {
		pieces = append(pieces, wildcard(p), p.then)
	}
	return strings.Join(pieces, "")
}
