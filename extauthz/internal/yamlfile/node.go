package yamlfile

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

// A Node is one value in a file, with aliases and merge keys followed. A struct
// field of this type takes any value. The zero Node is a value left out.
type Node struct {
	raw  *yaml.Node
	part *part
	name string // of the field that holds it
	line int    // of that field's name, which a block starts below
}

// Kind is the type of a Node, as JSON would have it.
type Kind uint8

// The kinds of Node. Bool, Number and String are the scalars.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Mapping
)

// target follows an alias.
func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return Node{raw: node}.Kind() == Null }

// Kind is the node's type.
func (n Node) Kind() Kind {
	if n.raw == nil {
		return Null
	}
	switch node := target(n.raw); {
	case node.Kind == yaml.SequenceNode:
		return List
	case node.Kind == yaml.MappingNode:
		return Mapping
	case node.Tag == "!!null":
		return Null
	case node.Tag == "!!bool":
		return Bool
	case node.Tag == "!!int", node.Tag == "!!float":
		return Number
	}
	return String
}

// Text is a scalar as it was typed, so that 007 is not 7. It is "" for the rest.
func (n Node) Text() string {
	if n.Kind() == Null {
		return ""
	}
	return target(n.raw).Value
}

// Name is the name of the field that holds the node, or holds its list.
func (n Node) Name() string { return n.name }

// Position is where the node was written.
func (n Node) Position() Position {
	if n.raw == nil {
		return Position{}
	}
	return Position{File: n.part.file.name, Line: n.line}
}

// NewErrors is an error in this node, whose name it puts before the problem.
func (n Node) NewErrors(problem, fix string) Errors {
	if n.name != "" {
		problem = Mask(n.name) + ": " + problem
	}
	return Errors{n.Position().NewError(problem, fix)}
}

// Items are the items of a List.
func (n Node) Items() []Node {
	if n.Kind() != List {
		return nil
	}
	content := target(n.raw).Content
	items := make([]Node, len(content))
	for i, item := range content {
		items[i] = Node{raw: item, part: n.part, name: n.name, line: item.Line}
	}
	return items
}

// Fields are the values of a Mapping in the file's order, each with its Name.
// A name given twice is an error.
func (n Node) Fields() ([]Node, Errors) {
	if n.Kind() != Mapping {
		return nil, nil
	}
	var (
		content = target(n.raw).Content
		fields  = make([]Node, 0, len(content)/2)
		lines   = map[string]int{}
		merged  []Node
		errs    Errors
	)
	for i := 0; i < len(content); i += 2 {
		name := target(content[i])
		field := Node{raw: content[i+1], part: n.part, name: name.Value, line: content[i].Line}
		switch first, repeated := lines[field.name]; {
		case name.Kind != yaml.ScalarNode:
			errs.Add(field.Position(), "a list or mapping stands where a name belongs", "quote text that starts with { or [")
		case name.Tag == "!!merge":
			merged = append(merged, field.itemsOrSelf()...)
		case repeated:
			errs = append(errs, field.repeats(first)...)
		default:
			lines[field.name] = field.line
			fields = append(fields, field)
		}
	}
	for _, source := range merged {
		if source.Kind() != Mapping {
			errs = append(errs, source.mismatch("a mapping")...)
		}
		inherited, more := source.Fields()
		errs = append(errs, more...)
		for _, field := range inherited {
			if _, overridden := lines[field.name]; !overridden {
				lines[field.name] = field.line
				fields = append(fields, field)
			}
		}
	}
	return fields, errs
}

// Field is the value that a Mapping has under name, or the zero Node.
func (n Node) Field(name string) Node {
	fields, _ := n.Fields()
	for _, field := range fields {
		if field.name == name {
			return field
		}
	}
	return Node{}
}

func (n Node) itemsOrSelf() []Node {
	if n.Kind() == List {
		return n.Items()
	}
	return []Node{n}
}

func (n Node) repeats(firstLine int) Errors {
	return n.NewErrors(fmt.Sprintf("already given on line %d", firstLine), "keep one of the two")
}

// mismatch reports a value of the wrong kind. It never quotes the value,
// which might be a secret in the wrong place.
func (n Node) mismatch(wanted string) Errors {
	switch n.Kind() {
	case Null:
		n.name = MaskValue(n.name) // a secret pasted between braces is a name with no value
		return n.NewErrors("has no value", "write "+wanted)
	case List:
		return n.NewErrors("found a list", "write "+wanted)
	case Mapping:
		return n.NewErrors("found a mapping", "write "+wanted+", in quotes if it is text that holds { or a colon")
	default:
		return n.NewErrors("found a single value", "write "+wanted)
	}
}
