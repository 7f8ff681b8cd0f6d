// Package template fills in the {placeholders} of messages, header values and
// JSON bodies. The work is done when a template is made, so that filling one in
// only appends.
package template

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Field is what a placeholder stands for.
type Field uint8

// The fields, in an order that [Scope] and Field.numeric rely on.
const (
	none Field = iota
	requestID
	policy
	name
	window
	limit
	burst
	used
	remaining
	cost
	reset
	retryAfter
	message
)

var fieldNames = [...]string{
	requestID: "request_id", policy: "policy", name: "name", window: "window", limit: "limit", burst: "burst",
	used: "used", remaining: "remaining", cost: "cost", reset: "reset", retryAfter: "retry_after", message: "message",
}

func (f Field) numeric() bool { return limit <= f && f <= retryAfter }

// A Scope says which placeholders have a value where a template is used.
type Scope Field

// Each scope takes in the ones before it.
const (
	OfRequest = Scope(policy)     // no limit is involved
	OfLimit   = Scope(retryAfter) // a limit's message, or a header about it
	OfRefusal = Scope(message)    // the body of a 429
)

// Values are what the placeholders stand for in one reply.
type Values struct {
	RequestID, Policy, Name, Window     string
	Limit, Burst, Used, Remaining, Cost int64
	Reset                               int64 // in seconds; also {retry_after}
	Message                             Text
}

// A piece is a placeholder, or else fixed text in both of its encodings.
type piece struct {
	field       Field
	plain, json string
}

// A Text is a string with placeholders.
type Text []piece

var placeholder = regexp.MustCompile(`\{\{[\w-]+\}\}|\{[\w-]+\}`)

// Parse reads text, in which {{name}} stands for a literal {name}.
func Parse(text string, scope Scope) (Text, error) {
	var t Text
	done := 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		t = t.withLiteral(text[done:at[0]])
		done = at[1]
		inner := text[at[0]+1 : at[1]-1]
		if inner[0] == '{' {
			t = t.withLiteral(inner)
			continue
		}
		known := fieldNames[1 : scope+1]
		index := slices.Index(known, inner)
		if index < 0 {
			return nil, fmt.Errorf("{%s} is not one of the placeholders here: {%s}", inner, strings.Join(known, "}, {"))
		}
		t = append(t, piece{field: Field(index + 1)})
	}
	return t.withLiteral(text[done:]), nil
}

func (t Text) withLiteral(text string) Text {
	if text == "" {
		return t
	}
	return append(t, piece{plain: text, json: string(appendEscaped(nil, text))})
}

// Append appends the text with its placeholders filled in.
func (t Text) Append(dst []byte, v *Values) []byte { return t.append(dst, v, false) }

func (t Text) append(dst []byte, v *Values, asJSON bool) []byte {
	for _, p := range t {
		switch {
		case p.field == none && asJSON:
			dst = append(dst, p.json...)
		case p.field == none:
			dst = append(dst, p.plain...)
		case p.field == message:
			dst = v.Message.append(dst, v, asJSON)
		case p.field.numeric():
			dst = strconv.AppendInt(dst, v.number(p.field), 10)
		case asJSON:
			dst = appendEscaped(dst, v.text(p.field))
		default:
			dst = append(dst, v.text(p.field)...)
		}
	}
	return dst
}

func (v *Values) number(f Field) int64 {
	return [...]int64{limit: v.Limit, burst: v.Burst, used: v.Used, remaining: v.Remaining, cost: v.Cost, reset: v.Reset, retryAfter: v.Reset}[f]
}

func (v *Values) text(f Field) string {
	return [...]string{requestID: v.RequestID, policy: v.Policy, name: v.Name, window: v.Window}[f]
}

// appendEscaped appends text as it stands between the quotes of a JSON string.
func appendEscaped(dst []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(dst, text...)
	}
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(strings.Clone(text)) // a string always encodes; the clone keeps Values off the heap
	return append(dst, quoted.Bytes()[1:quoted.Len()-len("\"\n")]...)
}

// IsPlaceholder reports whether {name} is a placeholder in any scope.
func IsPlaceholder(name string) bool { return slices.Contains(fieldNames[1:], name) }
