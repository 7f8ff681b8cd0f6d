package yamlfile

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

// A few bytes of aliases can stand for gigabytes. Each tree is measured as it is
// parsed, with its aliases followed, so that no later walk needs a guard of its own.

// An aliasBudget is how much aliases may still repeat.
type aliasBudget struct{ values, bytes int }

// fileAliasBudget grows with the file, as each of a million keys may share its
// limits by an alias.
func fileAliasBudget(size int) *aliasBudget {
	return &aliasBudget{values: 1_000_000 + 2*size, bytes: 16<<20 + 32*size}
}

// partAliasBudget has a ceiling, as all that a part repeats is in memory at once.
func partAliasBudget(size int) *aliasBudget {
	return &aliasBudget{values: min(200_000+20*size, 1_000_000), bytes: 16 << 20}
}

// spend takes one node from the budget, and reports whether there was room.
func (a *aliasBudget) spend(node *yaml.Node) bool {
	if a.values--; node.Kind == yaml.MappingNode {
		a.values -= 8 // even an empty one becomes a whole struct, or an error for each required field
	}
	a.bytes -= len(node.Value)
	return a.values >= 0 && a.bytes >= 0
}

// measure refuses a tree that is too deep, or whose aliases repeat too much.
func (p *part) measure(root *yaml.Node, inFile *aliasBudget) error {
	inPart := partAliasBudget(p.end - p.start)
	// alias is the outermost alias that led to node, or nil.
	var walk func(node, alias *yaml.Node, depth int) error
	walk = func(node, alias *yaml.Node, depth int) error {
		if alias == nil && node.Kind == yaml.AliasNode {
			alias = node
		}
		if alias != nil && (!inPart.spend(target(node)) || !inFile.spend(target(node))) {
			return p.errorAt(alias.Line, "aliases repeat too many values, or too much text", "use fewer aliases, or shorten what they stand for")
		}
		if depth > maxDepth {
			return p.errorAt(node.Line, fmt.Sprintf("nested more than %d deep", maxDepth), "flatten it, and let no alias hold itself")
		}
		for _, child := range target(node).Content {
			if err := walk(child, alias, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(root, nil, 0)
}

// anchors is a YAML plugin that lets one part use the anchors of those before.
type anchors map[string]*yaml.Node

func (a anchors) NewAliasDataContext(yaml.AliasDataServices) (yaml.AliasDataContext, error) {
	return a, nil
}

func (a anchors) BeginDocument() error { return nil }
func (a anchors) EndDocument() error   { return nil }

func (a anchors) DefineAnchor(name string, node *yaml.Node) error {
	a[name] = node
	return nil
}

func (a anchors) ResolveAlias(name string) (*yaml.Node, bool, error) {
	node, found := a[name]
	return node, found, nil
}
