package paths

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
)

// A Pattern matches paths segment by segment. Within a segment, text matches
// itself, and * and {name} match any text. A final ** matches the rest, if any.
type Pattern struct {
	segments []glob.Glob
	params   []string
	open     bool // ends in **
	partial  bool // has a wildcard beside text in some segment
}

var (
	wildcardSyntax    = regexp.MustCompile(`\*|\{[\w-]+\}`)
	adjacentWildcards = regexp.MustCompile(`[*}][*{]`)
)

// Compile reads a pattern such as /orders/{id}.json or /search/**.
func Compile(text string, slashes EncodedSlashes) (Pattern, error) {
	text = strings.ReplaceAll(text, `\*`, "%2a")
	switch {
	case !strings.HasPrefix(text, "/"):
		return Pattern{}, errors.New("does not start with /")
	case strings.ContainsAny(text, "?#"):
		return Pattern{}, errors.New("has a query or a fragment, which matching ignores")
	case !Valid(text):
		return Pattern{}, errors.New("has a dot segment, so its requests all get 400")
	}
	if others, ok := Parse(text).Readings(slashes); !ok || len(others) > 0 {
		return Pattern{}, errors.New(`has //, ;, \ or an escaped slash, so its requests all get 400`)
	}
	var p Pattern
	for _, segment := range strings.Split(strings.TrimSuffix(text, "/"), "/")[1:] {
		var err error
		switch {
		case p.open:
			err = errors.New("has ** before its end")
		case segment == "**":
			p.open = true
		case segment[0] == ':':
			err = fmt.Errorf("has %s, which would match only that very text", segment)
		case adjacentWildcards.MatchString(segment):
			err = fmt.Errorf("has two wildcards side by side in %s, and ** must be a whole segment", segment)
		default:
			err = p.addSegment(segment)
		}
		if err != nil {
			return Pattern{}, err
		}
	}
	return p, nil
}

func (p *Pattern) addSegment(text string) error {
	var segment glob.Glob
	wildcards := wildcardSyntax.FindAllString(text, -1)
	for i, fixed := range wildcardSyntax.Split(text, -1) {
		if strings.ContainsAny(fixed, "{}") {
			return fmt.Errorf("has braces around more than a name in %s", text)
		}
		segment.AppendText(string(Parse(fixed)))
		if i == len(wildcards) {
			break
		}
		name, least := strings.Trim(wildcards[i], "{*}"), 0
		if p.Binds(name) {
			return fmt.Errorf("has {%s} twice", name)
		}
		if name != "" {
			p.params = append(p.params, name)
		}
		// No segment is empty, so a wildcard that is a whole one needs no minimum.
		if wildcards[i] != text {
			p.partial, least = true, min(len(name), 1)
		}
		segment.AppendWildcard(name, least)
	}
	p.segments = append(p.segments, segment)
	return nil
}

// Binds reports whether the pattern has {name}.
func (p Pattern) Binds(name string) bool { return slices.Contains(p.params, name) }

// HasPartialWildcard reports whether a wildcard shares a segment with text, as in /login*.
func (p Pattern) HasPartialWildcard() bool { return p.partial }

// Matches reports whether path fits the pattern. A trailing slash is ignored.
func (p Pattern) Matches(path Path) bool {
	_, ok := p.Param(path, "")
	return ok
}

// Param is like Matches, and also gives the text that {name} matched.
func (p Pattern) Param(path Path, name string) (value string, ok bool) {
	rest := strings.TrimSuffix(string(path), "/")
	for i := range p.segments {
		if rest == "" || rest[0] != '/' {
			return "", false
		}
		segment, _, _ := strings.Cut(rest[1:], "/")
		captured, ok := p.segments[i].Capture(segment, name)
		if !ok || segment == "" {
			return "", false
		}
		if captured != "" {
			value = captured
		}
		rest = rest[1+len(segment):]
	}
	if rest != "" && !p.open {
		return "", false
	}
	return value, true
}

// Overlaps reports whether some path matches both patterns.
func (p Pattern) Overlaps(other Pattern) bool {
	if len(p.segments) > len(other.segments) {
		p, other = other, p
	}
	for i, segment := range p.segments {
		if !segment.Overlaps(other.segments[i]) {
			return false
		}
	}
	return p.open || len(p.segments) == len(other.segments)
}

// Covers reports whether p matches every path that other matches.
func (p Pattern) Covers(other Pattern) bool {
	if len(p.segments) > len(other.segments) {
		return false
	}
	for i, segment := range p.segments {
		if !segment.Covers(other.segments[i]) {
			return false
		}
	}
	return p.open || !other.open && len(p.segments) == len(other.segments)
}
