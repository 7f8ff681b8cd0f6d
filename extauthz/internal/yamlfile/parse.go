package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

const maxDepth = 64

// Empty is the Problem of a file that holds no value.
const Empty = "the file is empty"

// A part is a range of a file that is parsed at once. The opener and closer make it
// a document of its own: they repeat the field and the brackets that it was cut from.
type part struct {
	file           *File
	start, end     int
	firstLine      int
	opener, closer string // an opener is one whole line

	root    *yaml.Node // once parsed
	anchors anchors
}

func (p *part) parse(known anchors, budget *aliasBudget) (Node, error) {
	if p.end-p.start > MaxSize {
		return Node{}, p.errorAt(p.firstLine, fmt.Sprintf("more than %d MiB of text in one piece", MaxSize>>20), "make it smaller")
	}
	text := slices.Concat([]byte(p.opener), p.file.text[p.start:p.end], []byte(p.closer))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(known, loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	if err != nil {
		return Node{}, p.syntaxError(err)
	}
	var root *yaml.Node
	for {
		var document yaml.Node
		err := loader.Load(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return Node{}, p.errorAt(0, Empty, "restore its contents")
		case errors.Is(err, io.EOF):
			p.root, p.anchors = root, known
			p.renumber(root)
			return Node{raw: root, part: p, line: root.Line}, p.measure(root, budget)
		case err != nil:
			return Node{}, p.syntaxError(err)
		case len(document.Content) == 0 || isNull(document.Content[0]): // a stray "---"
		case root != nil:
			return Node{}, p.errorAt(p.fileLine(document.Line), "a second YAML document starts here", "remove the --- and join the two")
		default:
			root = document.Content[0]
		}
	}
}

func (p *part) renumber(node *yaml.Node) {
	node.Line = p.fileLine(node.Line)
	for _, child := range node.Content {
		p.renumber(child)
	}
}

// fileLine turns a line of the part's document into a line of the file.
func (p *part) fileLine(line int) int {
	if p.opener != "" {
		line = max(1, line-1)
	}
	return p.firstLine + line - 1
}

func (p *part) errorAt(line int, problem, fix string) Errors {
	return Errors{{File: p.file.name, Line: line, Problem: problem, Fix: fix}}
}

// anchorName matches the only text of the file that the parser's messages quote.
var anchorName = regexp.MustCompile(`'\S{2,}'`)

func (p *part) syntaxError(err error) Errors {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return p.errorAt(0, "not valid YAML: "+Mask(err.Error()), "correct it")
	}
	if cause.Stage == yaml.ReaderStage {
		return p.errorAt(p.unreadableLine(), "not readable as text: "+cause.Message, "save the file as UTF-8, with no control characters")
	}
	line, problem := p.fileLine(cause.Mark.Line), "not valid YAML: "+anchorName.ReplaceAllStringFunc(cause.Message, MaskValue)
	if pasted := p.pasteError(line); pasted != nil {
		return pasted
	}
	fix := "check the indentation and quotes, and that a space follows each colon"
	switch {
	case strings.Contains(cause.Message, "max depth"):
		problem, fix = fmt.Sprintf("nested more than %d deep", maxDepth), "flatten it"
	case strings.Contains(cause.Message, "cannot start any token"), strings.Contains(cause.Message, "tab character"):
		fix = "indent with spaces, not tabs, and quote a value that starts with a symbol"
	case strings.Contains(cause.ContextMsg, "alias"), strings.Contains(cause.Message, "anchor"):
		fix = "quote a value that starts with *, or define the anchor above"
	case strings.Contains(cause.ContextMsg, "flow"), strings.Contains(cause.ContextMsg, "quoted"):
		// The parser notices an unclosed bracket or quote only further down.
		if opened := p.fileLine(cause.ContextMark.Line); opened != line {
			line, problem = opened, fmt.Sprintf("%s by line %d", problem, line)
		}
		fix = "close each bracket and quote, put commas between items, and quote a value that holds { } [ ] or a comma"
	case strings.Contains(cause.ContextMsg, "simple key"):
		line = p.fileLine(cause.ContextMark.Line)
	}
	return p.errorAt(line, problem, fix)
}

var (
	noBreakSpace = regexp.MustCompile(`(^[ -]*|^[^"'#]*:)\x{a0}`)
	slashes      = regexp.MustCompile(`^\s*//`)
	codeFence    = regexp.MustCompile("^\\s*```")
)

// pasteError finds, at or just above a line that failed to parse, what a copy
// from a web page leaves behind. The parser's own message would mislead.
func (p *part) pasteError(failed int) Errors {
	line := p.firstLine
	for text := range bytes.Lines(p.file.text[p.start:p.end]) {
		switch {
		case line < failed-1 || line > failed:
		case noBreakSpace.Match(text):
			return p.errorAt(line, "a no-break space (U+00A0) stands where a space belongs", "type a plain space")
		case slashes.Match(text):
			return p.errorAt(line, "// does not start a comment", "write # instead")
		case codeFence.Match(text):
			return p.errorAt(line, "a Markdown code fence is not YAML", "remove this line")
		}
		line++
	}
	return nil
}

// unreadableLine finds what the YAML reader refused, as it gives no position.
func (p *part) unreadableLine() int {
	line := p.firstLine
	for text := range bytes.Lines(p.file.text[p.start:p.end]) {
		if !utf8.Valid(text) || bytes.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }) {
			return line
		}
		line++
	}
	return 0
}
