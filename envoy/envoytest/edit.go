package envoytest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// An Edit is one change to the configuration, at a path of steps joined by
// slashes. A step is a field of a mapping, or the name or index of an entry in
// a list. A path that leads nowhere is an error, so that no test or benchmark
// quietly runs on something other than what it asked for.
type Edit struct {
	action action
	path   string
	value  string // YAML
	err    error
}

type action int

const (
	set action = iota
	insertBefore
	remove
)

// Set replaces what is at path, or adds a field to a mapping.
func Set(path, value string) Edit { return Edit{action: set, path: path, value: value} }

// InsertBefore adds an entry to a list, ahead of the one at path.
func InsertBefore(path, value string) Edit {
	return Edit{action: insertBefore, path: path, value: value}
}

// Remove removes a field or an entry.
func Remove(path string) Edit { return Edit{action: remove, path: path} }

func apply(config []byte, edits []Edit) ([]byte, error) {
	root, err := parse(config)
	if err != nil {
		return nil, err
	}
	for _, edit := range edits {
		if err := edit.apply(root); err != nil {
			return nil, fmt.Errorf("editing envoy.yaml at %s: %w", edit.path, err)
		}
	}
	return yaml.Marshal(root)
}

func (e Edit) apply(parent *yaml.Node) error {
	if e.err != nil {
		return e.err
	}
	steps := strings.Split(e.path, "/")
	last := steps[len(steps)-1]
	for _, step := range steps[:len(steps)-1] {
		at := indexOf(parent, step)
		if at < 0 {
			return fmt.Errorf("there is no %q", step)
		}
		parent = parent.Content[at]
	}
	at, inMapping := indexOf(parent, last), parent.Kind == yaml.MappingNode
	if at < 0 && (e.action != set || !inMapping) {
		return fmt.Errorf("there is no %q", last)
	}

	if e.action == remove {
		from := at
		if inMapping {
			from-- // the field's name
		}
		parent.Content = slices.Delete(parent.Content, from, at+1)
		return nil
	}
	value, err := parse([]byte(e.value))
	switch {
	case err != nil:
		return err
	case e.action == insertBefore && inMapping:
		return fmt.Errorf("%q is not in a list", last)
	case e.action == insertBefore:
		parent.Content = slices.Insert(parent.Content, at, value)
	case at < 0:
		parent.Content = append(parent.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: last}, value)
	default:
		parent.Content[at] = value
	}
	return nil
}

// indexOf returns where in parent.Content a step leads, or -1.
func indexOf(parent *yaml.Node, step string) int {
	for i, child := range parent.Content {
		if parent.Kind == yaml.MappingNode {
			if i%2 == 0 && child.Value == step {
				return i + 1
			}
			continue
		}
		if name := indexOf(child, "name"); step == strconv.Itoa(i) || name >= 0 && child.Content[name].Value == step {
			return i
		}
	}
	return -1
}

func parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("the value is empty")
	}
	return document.Content[0], nil
}
