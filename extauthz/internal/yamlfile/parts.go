package yamlfile

import (
	"bytes"
	"iter"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const partSize = 64 << 10

// Parts parses a large file a little at a time, as the tree of a million
// entries would take over a gigabyte. It cuts between the entries of top-level
// lists and mappings, so each part is a mapping like the whole, with some of
// those entries. The caller must notice a name repeated among them. An error
// is always [Errors], and is the last thing yielded.
func (f *File) Parts() iter.Seq2[Node, error] { return f.parts(partSize) }

func (f *File) parts(size int) iter.Seq2[Node, error] {
	return func(yield func(Node, error) bool) {
		var (
			known    = anchors{}
			budget   = fileAliasBudget(len(f.text))
			sections = map[string]int{}
			cutter   = cutter{text: f.text, rootIndent: -1}
			p        = &part{file: f, firstLine: 1}
		)
		for {
			p.end = cutter.next(p.start + size)
			p.closer = cutter.closer()
			root, err := p.parse(known, budget)
			if err == nil && p.end < len(f.text) && !endsInEntries(root.raw, p.closer != "") {
				p.end, p.closer = len(f.text), "" // the cutter was misled, so cut no more
				root, err = p.parse(known, budget)
			}
			if err != nil {
				yield(Node{}, err)
				return
			}
			name := ""
			for i := 0; root.raw.Kind == yaml.MappingNode && i < len(root.raw.Content); i += 2 {
				field := root.raw.Content[i]
				name = field.Value
				if first, seen := sections[name]; !seen {
					sections[name] = field.Line
				} else if continued := i == 0 && p.opener != ""; !continued {
					yield(Node{}, Node{raw: field, part: p, name: name, line: field.Line}.repeats(first))
					return
				}
			}
			if !yield(root, nil) || p.end == len(f.text) {
				return
			}
			p = &part{file: f, start: p.end, firstLine: p.firstLine + countLines(f.text[p.start:p.end]), opener: cutter.opener(name)}
		}
	}
}

// endsInEntries reports whether the last field of root is a list or mapping, in brackets or not.
func endsInEntries(root *yaml.Node, inBrackets bool) bool {
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 {
		return false
	}
	last := root.Content[len(root.Content)-1]
	return len(last.Content) > 0 && isFlow(last) == inBrackets
}

// lineBreaks are those that the parser counts.
const lineBreaks = "\r\n\u0085\u2028\u2029"

func countLines(text []byte) int {
	lines := -bytes.Count(text, []byte("\r\n"))
	for _, r := range lineBreaks {
		lines += bytes.Count(text, []byte(string(r)))
	}
	return lines
}

// A cutter follows just enough of YAML (indentation, brackets, quotes and
// comments) to see where an entry starts. It gives no text a meaning: a cut
// inside a value leaves a bracket or quote open, which the parser refuses.
type cutter struct {
	text          []byte
	at, lineStart int
	last          byte   // the last character that was not blank or a comment; 0 on a new line
	open          []byte // the brackets not yet closed
	entryDepth    int    // how many are open between entries; 0 if these are not entries
	rootIndent    int
	entryIndent   int // -1 until a top-level field has an entry
	dashes        bool
}

// next returns the first cut after from, or else the end of the text.
func (c *cutter) next(from int) int {
	for ; c.at < len(c.text); c.at++ {
		switch b := c.text[c.at]; {
		case b == '\n' || b == '\r':
			c.lineStart = c.at + 1
			if len(c.open) == 0 {
				c.last = 0
			}
		case isBlank(b):
		case b == '#' && (c.at == 0 || isBlank(c.text[c.at-1])):
			c.at = lineEnd(c.text, c.at) - 1
		case c.last == 0 && c.startsEntry() && c.lineStart > from:
			return c.lineStart
		case b == ',' && c.entryDepth > 0 && len(c.open) == c.entryDepth && c.at > from:
			c.last = b
			c.at++
			return c.at
		default:
			c.step(b)
		}
	}
	c.open = nil // any still open are the parser's to report
	return len(c.text)
}

func (c *cutter) step(b byte) {
	startsValue := c.last == 0 || strings.IndexByte(":-,[{", c.last) >= 0 && (len(c.open) > 0 || isBlank(c.text[c.at-1]))
	switch {
	case (b == '"' || b == '\'') && startsValue:
		c.at = quoteEnd(c.text, c.at) - 1
	case (b == '&' || b == '!') && startsValue: // an anchor or tag, which the value follows
		c.at = wordEnd(c.text, c.at) - 1
		b = ':'
	case (b == '[' || b == '{') && (startsValue || len(c.open) > 0):
		if len(c.open) == 0 {
			c.entryDepth = c.depthOfEntries(b)
		}
		c.open = append(c.open, b)
	case (b == ']' || b == '}') && len(c.open) > 0:
		c.open = c.open[:len(c.open)-1]
	}
	c.last = b
}

func (c *cutter) depthOfEntries(bracket byte) int {
	switch {
	case c.rootIndent < 0 && bracket == '{': // as in JSON
		return 2
	case c.rootIndent >= 0 && c.entryIndent < 0:
		return 1
	}
	return 0
}

// startsEntry looks at the start of a line, and reports whether it begins an
// entry other than the first.
func (c *cutter) startsEntry() bool {
	rest, indent := c.text[c.at:], c.at-c.lineStart
	dash := rest[0] == '-' && (len(rest) == 1 || isBlank(rest[1]))
	switch {
	case strings.IndexByte("[{%", rest[0]) >= 0, bytes.HasPrefix(rest, []byte("---")), bytes.HasPrefix(rest, []byte("...")):
	case c.rootIndent < 0, indent <= c.rootIndent && !dash:
		c.rootIndent, c.entryIndent = indent, -1
		if rest[0] == '?' || rest[0] == ':' {
			c.entryIndent = math.MaxInt // a value may nest on this very line, so leave the field whole
		}
	case c.entryIndent < 0:
		c.entryIndent, c.dashes = indent, dash
	default:
		return indent == c.entryIndent && dash == c.dashes && rest[0] != ':'
	}
	return false
}

// closer ends the document before the last cut.
func (c *cutter) closer() string {
	closer := ""
	for _, bracket := range c.open {
		closer = map[byte]string{'[': "]", '{': "}"}[bracket] + closer
	}
	return closer
}

// opener begins the document after the last cut, which was in the named field.
func (c *cutter) opener(name string) string {
	field := strconv.Quote(name) + ": "
	if len(c.open) == 2 {
		return "{" + field + string(c.open[1:]) + "\n"
	}
	return strings.Repeat(" ", c.rootIndent) + field + string(c.open) + "\n"
}

func isBlank(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\n' }

// lineEnd is the offset of the first line break from at, or the text's end.
func lineEnd(text []byte, at int) int { return firstOf(text, at, "\r\n") }

// wordEnd is the end of the anchor, alias or tag that starts at at.
func wordEnd(text []byte, at int) int { return firstOf(text, at, " \t\r\n,[]{}") }

func firstOf(text []byte, at int, characters string) int {
	if i := bytes.IndexAny(text[at:], characters); i >= 0 {
		return at + i
	}
	return len(text)
}

// quoteEnd is the offset after the quoted text that starts at start.
func quoteEnd(text []byte, start int) int {
	quote := text[start]
	for at := start + 1; at < len(text); at++ {
		switch {
		case quote == '"' && text[at] == '\\', quote == '\'' && bytes.HasPrefix(text[at:], []byte("''")):
			at++
		case text[at] == quote:
			return at + 1
		}
	}
	return len(text)
}
