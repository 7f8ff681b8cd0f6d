package yamlfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// An Editor changes one mapping in a copy of its file. It rewrites only the
// bytes of the values concerned, in the style of their neighbours, where
// encoding the tree again would lay out the whole file anew. YAML has corners
// that it does not know, so read the result before trusting it.
type Editor struct {
	part    part
	route   []int // indexes in Content, from the part's root to the mapping
	asJSON  bool
	newline string
	err     error
}

// Edit returns an Editor for a Mapping.
func (n Node) Edit() *Editor {
	file := *n.part.file
	e := &Editor{part: *n.part, route: routeTo(n.part.root, n.raw), asJSON: json.Valid(file.text), newline: "\n"}
	e.part.file = &file
	if end := lineEnd(file.text, 0); end < len(file.text) {
		e.newline = string(file.text[end:nextLine(file.text, end)])
	}
	if e.route == nil || n.raw.Kind != yaml.MappingNode {
		e.err = n.NewErrors("written through an alias", "edit it by hand")
	}
	return e
}

func routeTo(from, to *yaml.Node) []int {
	if from == to {
		return []int{}
	}
	for i, child := range from.Content {
		if route := routeTo(child, to); route != nil {
			return slices.Insert(route, 0, i)
		}
	}
	return nil
}

// File is the changed file.
func (e *Editor) File() (*File, error) { return e.part.file, e.err }

// mapping is the mapping as it now stands, or the zero Node after an error.
func (e *Editor) mapping() Node {
	if e.part.root == nil && e.err == nil {
		_, e.err = e.part.parse(e.part.anchors, fileAliasBudget(len(e.part.file.text)))
	}
	if e.err != nil {
		return Node{}
	}
	node := e.part.root
	for _, i := range e.route {
		if i >= len(node.Content) {
			e.err = e.part.errorAt(node.Line, "the edit moved an entry", "edit it by hand")
			return Node{}
		}
		node = node.Content[i]
	}
	return Node{raw: node, part: &e.part, line: node.Line}
}

// fieldIndex is the index in Content of a field's name, or -1 if it is absent or merged in.
func fieldIndex(mapping Node, name string) int {
	for i := 0; i < len(mapping.raw.Content); i += 2 {
		if mapping.raw.Content[i].Value == name {
			return i
		}
	}
	return -1
}

// Set gives a field a value, or with a nil value removes it. The path names
// the mappings that lead to the field, and then the field.
func (e *Editor) Set(value Value, path ...string) {
	mapping := e.mapping()
	if e.err != nil {
		return
	}
	for ; len(path) > 1; path = path[1:] {
		inner := mapping.Field(path[0])
		if fieldIndex(mapping, path[0]) < 0 || inner.raw.Kind != yaml.MappingNode || value == nil && (len(inner.raw.Content) <= 2 || fieldIndex(inner, "<<") >= 0) {
			// It is absent, shared with others or about to be empty: write a changed copy.
			value = changed(inner, path[1:], value)
			break
		}
		mapping = inner
	}
	switch i := fieldIndex(mapping, path[0]); {
	case value == nil && i >= 0:
		e.remove(mapping.raw, i)
	case value == nil:
	case i >= 0:
		e.replace(mapping.raw.Content[i], mapping.raw.Content[i+1], value.inline(e.asJSON))
	default:
		e.extend(mapping.raw, []string{Pair{path[0], value}.inline(e.asJSON)})
	}
}

// changed is a copy of a mapping with one value set, or nil if none is left.
func changed(mapping Node, path []string, value Value) Value {
	if len(path) > 1 {
		value = changed(mapping.Field(path[0]), path[1:], value)
	}
	pairs, _ := mapping.Value().(Pairs)
	pairs = slices.DeleteFunc(pairs, func(p Pair) bool { return p.Name == path[0] })
	if value != nil {
		pairs = append(pairs, Pair{path[0], value})
	}
	if len(pairs) == 0 {
		return nil
	}
	return pairs
}

// Append adds items to the list in the named field, making it if need be. It
// must be the Editor's last change.
func (e *Editor) Append(name string, items []Pairs) {
	if mapping := e.mapping(); e.err == nil && (fieldIndex(mapping, name) < 0 || mapping.Field(name).Kind() == Null) {
		e.Set(Values{}, name)
	}
	mapping := e.mapping()
	if e.err != nil || len(items) == 0 {
		return
	}
	text, field, list := e.part.file.text, mapping.raw.Content[fieldIndex(mapping, name)], mapping.Field(name).raw
	inBlocks := len(list.Content) > 0 && !isFlow(target(list.Content[len(list.Content)-1]))
	texts := make([]string, len(items))
	if inBlocks {
		separator := e.newline + e.margin(list) + "  "
		for i, item := range items {
			texts[i] = joinInline(item, false, separator)
		}
	} else {
		for i, item := range items {
			texts[i] = item.inline(e.asJSON)
		}
	}
	if len(list.Content) > 0 {
		e.extend(list, texts)
		return
	}
	// An empty list grows into one with an item to a line.
	indent, _ := indentAt(text, e.part.startOf(field))
	if line := e.newline + indent + "  "; isFlow(mapping.raw) {
		e.replace(field, list, "["+line+strings.Join(texts, ","+line)+e.newline+indent+"]")
	} else {
		end := lineEnd(text, e.part.endOf(list))
		e.splice(end, end, line+"- "+strings.Join(texts, line+"- "))
		e.splice(e.afterColon(field), e.part.endOf(list), "")
	}
}

// margin is the indentation of the entries of a block.
func (e *Editor) margin(block *yaml.Node) string {
	if block.Kind == yaml.MappingNode {
		return strings.Repeat(" ", block.Content[0].Column-1)
	}
	indent, _ := indentAt(e.part.file.text, e.part.bodyOf(block))
	return indent
}

var restOfLine = regexp.MustCompile(`^\s*(,?)\s*(#.*)?$`)

// extend adds entries to the end of a list or mapping.
func (e *Editor) extend(collection *yaml.Node, entries []string) {
	text, content := e.part.file.text, collection.Content
	if len(content) == 0 {
		at := e.part.bodyOf(collection) + 1
		e.splice(at, at, strings.Join(entries, ", "))
		return
	}
	last, dash := content[len(content)-1], "- "
	end := e.part.endOf(last)
	if collection.Kind == yaml.MappingNode {
		last, dash = content[len(content)-2], ""
	}
	eol := lineEnd(text, end)
	if !isFlow(collection) {
		line := e.newline + e.margin(collection) + dash
		e.splice(eol, eol, line+strings.Join(entries, line))
		return
	}
	separator := " "
	indent, startsLine := indentAt(text, e.part.startOf(last))
	if startsLine {
		separator = e.newline + indent
	}
	added := separator + strings.Join(entries, ","+separator)
	switch rest := restOfLine.FindSubmatch(text[end:eol]); {
	case !startsLine || rest == nil:
		e.splice(end, end, ","+added)
	case len(rest[1]) > 0: // this file ends each entry with a comma
		e.splice(eol, eol, added+",")
	default: // a comment stays beside its entry
		e.splice(eol, eol, added)
		e.splice(end, end, ",")
	}
}

func (e *Editor) afterColon(field *yaml.Node) int {
	text := e.part.file.text
	return min(firstOf(text, e.part.endOf(field), ":")+1, len(text))
}

func (e *Editor) replace(field, value *yaml.Node, text string) {
	switch colon := e.afterColon(field); {
	case isOmitted(value):
		e.splice(colon, colon, " "+text)
	case value.Line == field.Line:
		e.splice(e.part.startOf(value), e.part.endOf(value), text)
	default:
		e.splice(colon, e.part.endOf(value), " "+text)
	}
}

// remove takes out the field whose name is at index i.
func (e *Editor) remove(mapping *yaml.Node, i int) {
	text, content := e.part.file.text, mapping.Content
	start, end := e.part.startOf(content[i]), e.part.endOf(content[i+1])
	_, startsLine := indentAt(text, start)
	switch next := skipSpaces(text, end); {
	case !isFlow(mapping) && startsLine && next < lineEnd(text, end): // its comment keeps the line
		end = next
	case !isFlow(mapping) && startsLine:
		start, end = lineStart(text, start), nextLine(text, end)
	case i+2 < len(content):
		end = e.part.startOf(content[i+2])
	case i > 0:
		start = e.part.endOf(content[i-1])
	}
	e.splice(start, end, "")
}

func skipSpaces(text []byte, at int) int { return len(text) - len(bytes.TrimLeft(text[at:], " \t")) }

var comment = regexp.MustCompile(`\s(#[^\r\n]*)`)

// splice replaces a range of the text. Comments in it move to the lines above.
func (e *Editor) splice(start, end int, with string) {
	text := e.part.file.text
	end = max(start, end)
	line := lineStart(text, start)
	indent, _ := indentAt(text, skipSpaces(text, line))
	var kept []byte
	for _, match := range comment.FindAllSubmatch(text[start:end], -1) {
		kept = append(kept, indent+string(match[1])+e.newline...)
	}
	e.part.file.text = slices.Concat(text[:line], kept, text[line:start], []byte(with), text[end:])
	e.part.end += len(e.part.file.text) - len(text)
	e.part.root = nil
}
