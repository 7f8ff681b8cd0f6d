package yamlfile

import (
	"reflect"
	"strings"
	"testing"
)

// entries is each top-level field's entries, with their lines.
type entries map[string][]entry

type entry struct {
	name, text string
	line       int
}

func (e entries) add(root Node) bool {
	sections, errs := root.Fields()
	for _, section := range sections {
		children, more := section.Fields()
		errs = append(errs, more...)
		for _, child := range append(children, section.Items()...) {
			e[section.name] = append(e[section.name], entry{child.name, Inline(child.Value()), child.line})
		}
	}
	return errs == nil && root.Kind() == Mapping
}

func inParts(text string, size int) (all entries, parts int, err error) {
	all = entries{}
	for part, err := range New("f", []byte(text)).parts(size) {
		if err != nil {
			return nil, 0, err
		}
		all.add(part)
		parts++
	}
	return all, parts, nil
}

var layouts = map[string]string{
	"flow items": "# it's a file\nkeys:\n  - {id: a} # \"\n  - {id: b,\n     x: 1}\n\n  # [\n  - {id: o'c}\naccounts:\n  a: {plan: p}\n  b:\n    plan: q\n",
	"blocks":     "---\nkeys:\n- id: a\n  policies:\n  - x\n  - y\n- id: \"b\n\n    - c\"\n-\n  id: c\n- id: d[0\n",
	"indented":   "  keys:\n    - a\n    - b\n    - 'c''\n    - d'\n  more: [1, 2]\n",
	"anchors":    "keys:\n  - {id: a, limits: &gold {x: 1, y: 2}}\n  - &b\n    id: b\n  - {<<: *b, limits: *gold}\n",
	"flow list":  "keys: [ # all\n  {id: a, x: [1, 2]},\n  {id: \"b],\"}, {id: c},\n]\naccounts: {a: 1, b: 2}\n",
	"JSON":       `{"keys":[{"id":"a\",\\"},{"id":"b"},{"id":"c"}],"accounts":{"a":{"plan":"p"},"b":{}}}`,
	"tabbed":     "{\n\t\"keys\": [\n\t\t{\n\t\t\t\"id\": 1\n\t\t},\n\t\t{\"id\": 2},\n\t\t{\"id\": 3}\n\t]\n}\n",
	"no name":    "keys:\n  : {a, b}\n  c: 1\n  ? d\n  : 2\n  e: 3\n",
	"odd breaks": "keys: # a\u2028\n  - a\n  - b\n  - c\n",
}

func TestPartsHoldWhatTheWholeFileDoes(t *testing.T) {
	for name, layout := range layouts {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(layout, "\n", newline)
			want, _, err := inParts(text, len(text))
			if err != nil {
				t.Fatal(name, err)
			}
			for size := range len(text) {
				got, parts, err := inParts(text, size)
				if err != nil || !reflect.DeepEqual(got, want) || size == 0 && parts < 3 {
					t.Fatalf("%s, %q, cut at %d into %d: %v\ngot  %v\nwant %v", name, newline, size, parts, err, got, want)
				}
			}
		}
	}
}

func TestTextThatOnlyLooksLikeEntriesIsNotCut(t *testing.T) {
	if got, parts, err := inParts("keys: a\n  - b\n  - c\n", 0); err != nil || parts != 1 || len(got) != 0 {
		t.Fatal(got, parts, err)
	}
}

func TestErrorsInALaterPartHaveTheFilesLines(t *testing.T) {
	for text, want := range map[string]string{
		"keys:\n  - a\n  - b\n  - {c\n  - d\n":  "f:4: not valid YAML",
		"keys:\n  - a\n  - b\nx: 1\nkeys: []\n": "f:5: keys: already given on line 1",
		"keys:\n  - a\n  - b\n---\nkeys: []\n":  "f:4: a second YAML document",
		"{\"keys\": [\n1,\n2,\n3":               "not valid YAML",
	} {
		if _, _, err := inParts(text, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

// Cutting may refuse an outlandish file, but must never change what one says.
func FuzzParts(f *testing.F) {
	for _, text := range layouts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, parts, err := inParts(text, 0)
		if err != nil || parts == 1 {
			return
		}
		want := entries{}
		root, err := New("f", []byte(text)).Root()
		if err == nil && want.add(root) && !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	})
}
