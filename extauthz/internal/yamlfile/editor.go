package yamlfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A Editor changes one mapping in a copy of its file. It rewrites only the
// bytes of the values concerned, in the style of their neighbours, where
// encoding the tree again would lay out the whole file anew. YAML has corners
// that it does not know, so read the result before trusting it.
type Editor struct {
	part    part
	route   []int // from the part's root to the mapping
	asJSON  bool
	newline string
	err     error
}

// Edit begins a Draft of a Mapping.
func (n Node) Edit() *Editor {
	file := *n.part.file
	d := &Editor{part: *n.part, route: routeTo(n.part.root, n.raw), asJSON: json.Valid(file.text), newline: "\n"}
	d.part.file = &file
	if end := lineEnd(file.text, 0); end < len(file.text) {
		d.newline = string(file.text[end:nextLine(file.text, end)])
	}
	if d.route == nil || n.raw.Kind != yaml.MappingNode {
		d.err = n.NewErrors("written through an alias", "edit it by hand")
	}
	return d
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
func (d *Editor) File() (*File, error) { return d.part.file, d.err }

// mapping is the mapping as it now stands, or the zero Node after an error.
func (d *Editor) mapping() Node {
	if d.part.root == nil && d.err == nil {
		_, d.err = d.part.parse(d.part.anchors, fileAllowance(len(d.part.file.text)))
	}
	node := d.part.root
	for _, i := range d.route {
		if d.err == nil && i >= len(node.Content) {
			d.err = d.part.fault(node.Line, "the edit moved an entry", "edit it by hand")
		}
		if d.err == nil {
			node = node.Content[i]
		}
	}
	if d.err != nil {
		return Node{}
	}
	return Node{raw: node, part: &d.part, line: node.Line}
}

// own is the index in Content of a field's name, or -1 if it is absent or merged in.
func own(mapping Node, name string) int {
	for i := 0; i < len(mapping.raw.Content); i += 2 {
		if mapping.raw.Content[i].Value == name {
			return i
		}
	}
	return -1
}

// Set gives a field a value, or with a nil value removes it. The path names
// the mappings that lead to the field, and then the field.
func (d *Editor) Set(value Value, path ...string) {
	mapping := d.mapping()
	if d.err != nil {
		return
	}
	for ; len(path) > 1; path = path[1:] {
		inner := mapping.Field(path[0])
		if own(mapping, path[0]) < 0 || inner.raw.Kind != yaml.MappingNode || value == nil && (len(inner.raw.Content) <= 2 || own(inner, "<<") >= 0) {
			// It is absent, shared with others or about to be empty: write a changed copy.
			value = changed(inner, path[1:], value)
			break
		}
		mapping = inner
	}
	switch i := own(mapping, path[0]); {
	case value == nil && i >= 0:
		d.remove(mapping.raw, i)
	case value == nil:
	case i >= 0:
		d.replace(mapping.raw.Content[i], mapping.raw.Content[i+1], value.inline(d.asJSON))
	default:
		d.extend(mapping.raw, []string{Pair{path[0], value}.inline(d.asJSON)})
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
// must be the Draft's last change.
func (d *Editor) Append(name string, items []Pairs) {
	if mapping := d.mapping(); d.err == nil && (own(mapping, name) < 0 || mapping.Field(name).Kind() == Null) {
		d.Set(Values{}, name)
	}
	mapping := d.mapping()
	if d.err != nil || len(items) == 0 {
		return
	}
	text, field, list := d.part.file.text, mapping.raw.Content[own(mapping, name)], mapping.Field(name).raw
	inBlocks := len(list.Content) > 0 && !isFlow(target(list.Content[len(list.Content)-1]))
	texts := make([]string, len(items))
	if inBlocks {
		separator := d.newline + d.margin(list) + "  "
		for i, item := range items {
			texts[i] = joinInline(item, false, separator)
		}
	} else {
		for i, item := range items {
			texts[i] = item.inline(d.asJSON)
		}
	}
	if len(list.Content) > 0 {
		d.extend(list, texts)
		return
	}
	// An empty list grows into one with an item to a line.
	indent, _ := indentAt(text, d.part.startOf(field))
	if line := d.newline + indent + "  "; isFlow(mapping.raw) {
		d.replace(field, list, "["+line+strings.Join(texts, ","+line)+d.newline+indent+"]")
	} else {
		end := lineEnd(text, d.part.endOf(list))
		d.splice(end, end, line+"- "+strings.Join(texts, line+"- "))
		d.splice(d.afterColon(field), d.part.endOf(list), "")
	}
}

// margin is the indentation of the entries of a block.
func (d *Editor) margin(block *yaml.Node) string {
	if block.Kind == yaml.MappingNode {
		return strings.Repeat(" ", block.Content[0].Column-1)
	}
	indent, _ := indentAt(d.part.file.text, d.part.bodyOf(block))
	return indent
}

var restOfLine = regexp.MustCompile(`^\s*(,?)\s*(#.*)?$`)

// extend adds entries to the end of a list or mapping.
func (d *Editor) extend(collection *yaml.Node, entries []string) {
	text, content := d.part.file.text, collection.Content
	if len(content) == 0 {
		at := d.part.bodyOf(collection) + 1
		d.splice(at, at, strings.Join(entries, ", "))
		return
	}
	last, dash := content[len(content)-1], "- "
	end := d.part.endOf(last)
	if collection.Kind == yaml.MappingNode {
		last, dash = content[len(content)-2], ""
	}
	eol := lineEnd(text, end)
	if !isFlow(collection) {
		line := d.newline + d.margin(collection) + dash
		d.splice(eol, eol, line+strings.Join(entries, line))
		return
	}
	separator := " "
	indent, alone := indentAt(text, d.part.startOf(last))
	if alone {
		separator = d.newline + indent
	}
	added := separator + strings.Join(entries, ","+separator)
	switch rest := restOfLine.FindSubmatch(text[end:eol]); {
	case !alone || rest == nil:
		d.splice(end, end, ","+added)
	case len(rest[1]) > 0: // this file ends each entry with a comma
		d.splice(eol, eol, added+",")
	default: // a comment stays beside its entry
		d.splice(eol, eol, added)
		d.splice(end, end, ",")
	}
}

func (d *Editor) afterColon(field *yaml.Node) int {
	text := d.part.file.text
	return min(firstOf(text, d.part.endOf(field), ":")+1, len(text))
}

func (d *Editor) replace(field, value *yaml.Node, text string) {
	switch colon := d.afterColon(field); {
	case isOmitted(value):
		d.splice(colon, colon, " "+text)
	case value.Line == field.Line:
		d.splice(d.part.startOf(value), d.part.endOf(value), text)
	default:
		d.splice(colon, d.part.endOf(value), " "+text)
	}
}

// remove takes out the field whose name is at index i.
func (d *Editor) remove(mapping *yaml.Node, i int) {
	text, content := d.part.file.text, mapping.Content
	start, end := d.part.startOf(content[i]), d.part.endOf(content[i+1])
	_, alone := indentAt(text, start)
	switch next := skipSpaces(text, end); {
	case !isFlow(mapping) && alone && next < lineEnd(text, end): // its comment keeps the line
		end = next
	case !isFlow(mapping) && alone:
		start, end = lineStart(text, start), nextLine(text, end)
	case i+2 < len(content):
		end = d.part.startOf(content[i+2])
	case i > 0:
		start = d.part.endOf(content[i-1])
	}
	d.splice(start, end, "")
}

func skipSpaces(text []byte, at int) int { return len(text) - len(bytes.TrimLeft(text[at:], " \t")) }

var comment = regexp.MustCompile(`\s(#[^\r\n]*)`)

// splice replaces a range of the text. Comments in it move to the lines above.
func (d *Editor) splice(start, end int, with string) {
	text := d.part.file.text
	end = max(start, end)
	line := lineStart(text, start)
	indent, _ := indentAt(text, skipSpaces(text, line))
	var kept []byte
	for _, match := range comment.FindAllSubmatch(text[start:end], -1) {
		kept = append(kept, indent+string(match[1])+d.newline...)
	}
	d.part.file.text = slices.Concat(text[:line], kept, text[line:start], []byte(with), text[end:])
	d.part.end += len(d.part.file.text) - len(text)
	d.part.root = nil
}
