package paths

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Pattern matches paths segment by segment: text matches itself, * and
// {name} match any one segment, and a final ** matches the rest, if any.
type Pattern struct {
	segments []segment
	open     bool // ends in **
}

type segment struct {
	text  string // "" matches any segment that is not empty
	param string
}

var paramSyntax = regexp.MustCompile(`^\{([\w-]+)\}$`)

// Compile reads a pattern such as /orders/{id} or /search/**.
func Compile(text string) (Pattern, error) {
	switch {
	case !strings.HasPrefix(text, "/"):
		return Pattern{}, errors.New("does not start with /")
	case strings.ContainsAny(text, "?#"):
		return Pattern{}, errors.New("has a query or a fragment, which matching ignores")
	case !Valid(text):
		return Pattern{}, errors.New("has a dot segment, so its requests all get 400")
	}
	if others, ok := Parse(text).Readings(); !ok || len(others) > 0 {
		return Pattern{}, errors.New(`has //, ;, \ or an escaped slash, so its requests all get 400`)
	}
	var p Pattern
	for _, part := range strings.Split(strings.TrimSuffix(text, "/"), "/")[1:] {
		param := paramSyntax.FindStringSubmatch(part)
		switch {
		case p.open:
			return Pattern{}, errors.New("has ** before its end")
		case part == "**":
			p.open = true
		case part == "*":
			p.segments = append(p.segments, segment{})
		case param != nil && p.Binds(param[1]):
			return Pattern{}, fmt.Errorf("has %s twice", part)
		case param != nil:
			p.segments = append(p.segments, segment{param: param[1]})
		case strings.ContainsAny(part, "*{}"):
			return Pattern{}, fmt.Errorf("has a wildcard in part of the segment %s", part)
		case part[0] == ':':
			return Pattern{}, fmt.Errorf("has %s, which would match only that very text", part)
		default:
			p.segments = append(p.segments, segment{text: string(Parse(part))})
		}
	}
	return p, nil
}

// Binds reports whether the pattern has the segment {name}.
func (p Pattern) Binds(name string) bool {
	return slices.ContainsFunc(p.segments, func(s segment) bool { return s.param == name })
}

// Matches reports whether path fits the pattern. A trailing slash is ignored.
func (p Pattern) Matches(path Path) bool {
	_, ok := p.Param(path, "")
	return ok
}

// Param is like Matches, and also gives the segment that {name} matched.
func (p Pattern) Param(path Path, name string) (value string, ok bool) {
	rest := strings.TrimSuffix(string(path), "/")
	for _, want := range p.segments {
		if rest == "" || rest[0] != '/' {
			return "", false
		}
		got, _, _ := strings.Cut(rest[1:], "/")
		if got == "" || want.text != "" && want.text != got {
			return "", false
		}
		if want.param == name {
			value = got
		}
		rest = rest[1+len(got):]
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
	for i, s := range p.segments {
		if o := other.segments[i]; s.text != "" && o.text != "" && s.text != o.text {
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
	for i, s := range p.segments {
		if s.text != "" && s.text != other.segments[i].text {
			return false
		}
	}
	return p.open || !other.open && len(p.segments) == len(other.segments)
}
