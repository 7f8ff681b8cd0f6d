package yamlfile

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func edited(t *testing.T, text string, change func(root Node) *Editor) string {
	t.Helper()
	root, err := New("f", []byte(text)).Root()
	testkit.Must(t, err)
	file, err := change(root).File()
	if err == nil {
		_, err = file.Root()
	}
	if err != nil {
		t.Errorf("%q became %q: %v", text, file.Bytes(), err)
	}
	return string(file.Bytes())
}

func expectEdits(t *testing.T, cases map[string]string, change func(root Node) *Editor) {
	t.Helper()
	for before, want := range cases {
		if got := edited(t, before, change); got != want {
			t.Errorf("%q\ngot  %q\nwant %q", before, got, want)
		}
		if before, want := strings.ReplaceAll(before, "\n", "\r\n"), strings.ReplaceAll(want, "\n", "\r\n"); strings.Contains(before, "\r") {
			if got := edited(t, "\ufeff"+before, change); got != "\ufeff"+want {
				t.Errorf("%q\ngot  %q\nwant %q", before, got, want)
			}
		}
	}
}

func TestSetTouchesOnlyItsValue(t *testing.T) {
	expectEdits(t, map[string]string{
		"{id: ñ,   x: 1} # c\n":                 "{id: ñ,   x: 1, l: {k: 5}} # c\n",
		"{l: {k: 1,  j: 2}}":                    "{l: {k: 5,  j: 2}}",
		"{l: {}}":                               "{l: {k: 5}}",
		"id: a # c":                             "id: a # c\nl: {k: 5}",
		"l:   # c\nid: a\n":                     "l: {k: 5}   # c\nid: a\n",
		"l:\n    j: '1' # c\nid: a\n":           "l:\n    j: '1' # c\n    k: 5\nid: a\n",
		"l:\n  k: # c\n    limit: 1 # d\n":      "l:\n  # c\n  k: 5 # d\n",
		"l:\n  k: >-\n    one\n    two\nx: 1\n": "l:\n  k: 5\nx: 1\n",
		"g: &g {j: 2}\nl: *g\n":                 "g: &g {j: 2}\nl: {j: 2, k: 5}\n",
		"<<: {l: {j: 2}}\n":                     "<<: {l: {j: 2}}\nl: {j: 2, k: 5}\n",
		"{\n\t\"id\": \"a\"\n}":                 "{\n\t\"id\": \"a\",\n\t\"l\": {\"k\": 5}\n}",
		"x: 1 # \u2028\nl: {k: 1}\nz: {k: 2}\n": "x: 1 # \u2028\nl: {k: 5}\nz: {k: 2}\n",
	}, func(root Node) *Editor {
		editor := root.Edit()
		editor.Set(Literal("5"), "l", "k")
		return editor
	})
}

func TestRemovingAFieldKeepsItsComments(t *testing.T) {
	expectEdits(t, map[string]string{
		"- {a: 1, x: 2, b: 3} # c\n":               "- {a: 1, b: 3} # c\n",
		"- {a: 1, x: [2, ]}\n":                     "- {a: 1}\n",
		"- {a: 1}\n":                               "- {a: 1}\n",
		"- a: 1\n  x: 2\n- b\n":                    "- a: 1\n- b\n",
		"- a: 1\n  x: 2 # c\n":                     "- a: 1\n  # c\n",
		"- a: 1\n  x:\n  - 1 # c\n  - 2\n  b: 1\n": "- a: 1\n  # c\n  b: 1\n",
		"- x: 2 # c\n  a: 1\n":                     "# c\n- a: 1\n",
		"[{\n \"x\": 1,\n \"a\": 2\n}]":            "[{\n \"a\": 2\n}]",
	}, func(root Node) *Editor {
		editor := root.Items()[0].Edit()
		editor.Set(nil, "x")
		return editor
	})
}

func TestAppendFollowsTheStyleOfTheList(t *testing.T) {
	expectEdits(t, map[string]string{
		"keys:\n    - {id: a} # c\n\n# d\nx: 1\n": "keys:\n    - {id: a} # c\n    - {id: b, m: \"7\"}\n\n# d\nx: 1\n",
		"keys:\n- id: a\n  l:\n  - 1":             "keys:\n- id: a\n  l:\n  - 1\n- id: b\n  m: \"7\"",
		"keys: [] # c\n":                          "keys: # c\n  - {id: b, m: \"7\"}\n",
		"keys:\nx: 1\n":                           "keys:\n  - {id: b, m: \"7\"}\nx: 1\n",
		"x:\n  y: 1\n":                            "x:\n  y: 1\nkeys:\n  - {id: b, m: \"7\"}\n",
		"keys: [{id: a}]":                         `keys: [{id: a}, {id: b, m: "7"}]`,
		"keys: [\n  {id: a} # c\n]":               "keys: [\n  {id: a}, # c\n  {id: b, m: \"7\"}\n]",
		"keys: [\n  {id: a},\n]":                  "keys: [\n  {id: a},\n  {id: b, m: \"7\"},\n]",
		`{"keys":[{"id":"a"}]}`:                   `{"keys":[{"id":"a"}, {"id": "b", "m": "7"}]}`,
		"{\n  \"keys\": []\n}\n":                  "{\n  \"keys\": [\n    {\"id\": \"b\", \"m\": \"7\"}\n  ]\n}\n",
	}, func(root Node) *Editor {
		editor := root.Edit()
		editor.Append("keys", []Pairs{{{"id", Text("b")}, {"m", Text("7")}}})
		return editor
	})
}

func TestAnyTextIsWrittenAsThatText(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringMatching(`[0-9a-fxoEn_.:#, -]{0,8}`), rapid.SampledFrom([]string{"No", "null", "2027-01-01", "<<"}))
	for seed := range 3000 {
		text := texts.Example(seed)
		root, err := New("f", []byte(Inline(Values{Text(text)}))).Root()
		if items := root.Items(); err != nil || len(items) != 1 || items[0].Kind() != String || items[0].Text() != text {
			t.Fatalf("%q, written as %s: %v", text, Quote(text), err)
		}
	}
}
