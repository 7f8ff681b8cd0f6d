// Package paths matches request paths against patterns, and finds the ways in
// which an upstream might read a path differently.
package paths

import (
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
)

// A Path is a request's path in the form that patterns match: without its
// query, in lower case, and percent-decoded once. The escapes of the bytes in
// keptEscaped stay, so that "a%2Fb" is still one segment.
type Path string

const keptEscaped = `/\;%`

// Valid reports whether target, a path with its query as Envoy sends it, is a
// path at all and is free of dot segments, however they are spelt.
func Valid(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	if path != "" && path[0] != '/' {
		return path == "*" // OPTIONS *
	}
	if strings.IndexByte(path, '%') >= 0 {
		path = decode(path, "")
	}
	for at := 0; ; {
		next := strings.IndexByte(path[at:], '.')
		if next < 0 {
			return true
		}
		at += next + 1
		if before := path[at-2]; before == '/' || before == '\\' {
			rest := strings.TrimPrefix(path[at:], ".")
			if rest == "" || strings.IndexByte(`/\;#`, rest[0]) >= 0 {
				return false
			}
		}
	}
}

// Parse reads a target that is [Valid]. It allocates only for a path with
// escapes or capitals.
func Parse(target string) Path {
	path, _, _ := strings.Cut(target, "?")
	path, _, _ = strings.Cut(path, "#")
	if strings.IndexByte(path, '%') >= 0 {
		path = decode(path, keptEscaped)
	}
	return Path(fold(path))
}

// Segment is text as it stands in a Path when it is one whole segment.
func Segment(text string) string { return fold(escaper.Replace(text)) }

var escaper = strings.NewReplacer("/", "%2f", `\`, "%5c", ";", "%3b", "%", "%25")

// decode undoes percent-encoding, but leaves the bytes in keep escaped. Unlike
// url.PathUnescape it takes a stray % as itself, as most servers do.
func decode(path, keep string) string {
	out := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		char := [1]byte{path[i]}
		if char[0] != '%' {
			out = append(out, char[0])
			continue
		}
		if i+2 < len(path) {
			if _, err := hex.Decode(char[:], []byte(path[i+1:i+3])); err == nil {
				i += 2
			}
		}
		if strings.IndexByte(keep, char[0]) >= 0 {
			out = hex.AppendEncode(append(out, '%'), char[:])
		} else {
			out = append(out, char[0])
		}
	}
	return string(out)
}

func fold(text string) string {
	for i := range len(text) {
		if text[i] > unicode.MaxASCII {
			// By way of upper case, as servers that compare that way take ſ for s.
			return strings.ToLower(strings.ToUpper(text))
		}
	}
	return strings.ToLower(text)
}

// The most readings, and bytes of them, worth working out for one request.
const (
	maxReadings = 128
	maxBytes    = 256 << 10
)

// EncodedSlashes says how the upstream reads %2F.
type EncodedSlashes string

// KeepEncodedSlashes is for an upstream that reads %2F as data within a segment.
// Under any other value, it may be either that or a slash.
const KeepEncodedSlashes EncodedSlashes = "keep"

// Readings lists the other paths that an upstream could take p for, by merging
// slashes, dropping ";…" or reading a backslash or an escaped slash as a slash,
// in any order. It reports false if there are too many to list.
func (p Path) Readings(slashes EncodedSlashes) ([]Path, bool) {
	if !strings.ContainsAny(string(p), `\;%`) && !strings.Contains(string(p), "//") {
		return nil, true
	}
	rewrites := allRewrites
	if slashes == KeepEncodedSlashes {
		rewrites = rewrites[1:]
	}
	found, size := []Path{p}, 0
	for i := 0; i < len(found); i++ {
		for _, rewrite := range rewrites {
			reading := Path(rewrite(string(found[i])))
			if slices.Contains(found, reading) {
				continue
			}
			found = append(found, reading)
			if size += len(reading); size > maxBytes || len(found) > maxReadings {
				return nil, false
			}
		}
	}
	return found[1:], true
}

var allRewrites = []func(string) string{
	func(path string) string { return strings.ReplaceAll(path, "%2f", "/") }, // first, for KeepEncodedSlashes to leave out
	mergeSlashes,
	dropParameters,
	func(path string) string { return strings.ReplaceAll(path, `\`, "/") },
	// A proxy that decodes hands these two to the next server bare.
	func(path string) string { return strings.ReplaceAll(path, "%5c", `\`) },
	func(path string) string { return strings.ReplaceAll(path, "%3b", ";") },
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

func dropParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	dropping := false
	return strings.Map(func(r rune) rune {
		if dropping = r == ';' || dropping && r != '/'; dropping {
			return -1
		}
		return r
	}, path)
}
