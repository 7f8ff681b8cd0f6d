package yamlfile

import (
	"bytes"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// The parser gives only the line and column where a node starts. This file
// finds the bytes that it takes up.

// startOf is the offset of a node, or of its anchor or tag.
func (p *part) startOf(node *yaml.Node) int {
	text, at := p.file.text, p.start
	for range node.Line - p.firstLine {
		at = afterBreak(text, firstOf(text, at, lineBreaks))
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRune(text[at:])
		at += size
	}
	return at
}

// bodyOf is the offset of a node after any anchor or tag.
func (p *part) bodyOf(node *yaml.Node) int {
	text, at := p.file.text, p.startOf(node)
	for at < len(text) && (text[at] == '&' || text[at] == '!') {
		at = skipFiller(text, wordEnd(text, at))
	}
	return at
}

// endOf is the offset after a node.
func (p *part) endOf(node *yaml.Node) int {
	text, at := p.file.text, p.bodyOf(node)
	switch {
	case at == len(text), isOmitted(node):
		return p.startOf(node)
	case node.Kind == yaml.AliasNode:
		return at + len("*") + len(node.Value)
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return quoteEnd(text, at)
	case node.Kind == yaml.ScalarNode:
		if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			at = lineEnd(text, at)
		}
		for _, b := range []byte(node.Value) { // folding changes only the blanks
			if !isBlank(b) {
				at += bytes.IndexByte(text[at:], b) + 1
			}
		}
		return at
	case !isFlow(node):
		return p.endOf(node.Content[len(node.Content)-1])
	}
	if at++; len(node.Content) > 0 {
		at = p.endOf(node.Content[len(node.Content)-1])
	}
	if at = skipFiller(text, at); at < len(text) && text[at] == ',' {
		at = skipFiller(text, at+1)
	}
	return min(at+1, len(text))
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// isOmitted reports whether nothing at all follows a field's colon.
func isOmitted(node *yaml.Node) bool { return node.Value == "" && isNull(node) }

// skipFiller passes blanks and comments.
func skipFiller(text []byte, at int) int {
	for at < len(text) && (isBlank(text[at]) || text[at] == '#') {
		if text[at] == '#' {
			at = lineEnd(text, at)
		} else {
			at++
		}
	}
	return at
}

func lineStart(text []byte, at int) int { return bytes.LastIndexAny(text[:at], "\r\n") + 1 }

func nextLine(text []byte, at int) int { return afterBreak(text, lineEnd(text, at)) }

func afterBreak(text []byte, at int) int {
	if bytes.HasPrefix(text[at:], []byte("\r\n")) {
		return at + 2
	}
	_, size := utf8.DecodeRune(text[at:])
	return at + size
}

// indentAt is the blanks that start the line of at, and whether only they precede at.
func indentAt(text []byte, at int) (indent string, startsLine bool) {
	before := text[lineStart(text, at):at]
	rest := bytes.TrimLeft(before, " \t")
	return string(before[:len(before)-len(rest)]), len(rest) == 0
}
