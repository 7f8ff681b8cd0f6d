package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Value is something to write in a file: [Text], [Literal], [Pairs] or [Values].
type Value interface {
	// inline is the value on one line.
	inline(asJSON bool) string
}

type (
	// Text is a string, quoted where it must be.
	Text string
	// A Literal is a number or a boolean.
	Literal string
	// Values are a list.
	Values []Value
	// Pairs are a mapping, in order.
	Pairs []Pair
)

// A Pair is one field of a mapping.
type Pair struct {
	Name  string
	Value Value
}

func (l Literal) inline(bool) string { return string(l) }

func (t Text) inline(asJSON bool) string {
	if asJSON {
		return doubleQuoted(string(t))
	}
	return Quote(string(t))
}

func (v Values) inline(asJSON bool) string { return "[" + joinInline(v, asJSON, ", ") + "]" }
func (p Pairs) inline(asJSON bool) string  { return "{" + joinInline(p, asJSON, ", ") + "}" }

func (p Pair) inline(asJSON bool) string {
	return Text(p.Name).inline(asJSON) + ": " + p.Value.inline(asJSON)
}

func joinInline[V Value](values []V, asJSON bool, separator string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = value.inline(asJSON)
	}
	return strings.Join(texts, separator)
}

var (
	plainText  = regexp.MustCompile(`^\w[\w./@-]*$`)
	numberLike = regexp.MustCompile(`^(?i)(\d[\d_.-]*(e[\d_-]+)?|0[xob][\da-f_]+)$`) // or a date
	keywords   = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
)

// Quote spells text so that any YAML reader takes it as that string.
func Quote(text string) string {
	if plainText.MatchString(text) && !numberLike.MatchString(text) && !slices.Contains(keywords, strings.ToLower(text)) {
		return text
	}
	return doubleQuoted(text)
}

// doubleQuoted is valid both as JSON and as YAML, which takes fewer characters as they are.
func doubleQuoted(text string) string {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	var quoted strings.Builder
	for _, r := range strings.TrimSpace(encoded.String()) {
		if r <= 0xffff && !strconv.IsPrint(r) {
			fmt.Fprintf(&quoted, `\u%04x`, r)
		} else {
			quoted.WriteRune(r)
		}
	}
	return quoted.String()
}

// Value is a copy of the node, to write elsewhere.
func (n Node) Value() Value {
	switch n.Kind() {
	case Null:
		return Literal("null")
	case String:
		return Text(n.Text())
	case List:
		var values Values
		for _, item := range n.Items() {
			values = append(values, item.Value())
		}
		return values
	case Mapping:
		var pairs Pairs
		fields, _ := n.Fields()
		for _, field := range fields {
			pairs = append(pairs, Pair{field.name, field.Value()})
		}
		return pairs
	default:
		return Literal(n.Text())
	}
}

// Inline is a value as one line of YAML.
func Inline(value Value) string { return value.inline(false) }
