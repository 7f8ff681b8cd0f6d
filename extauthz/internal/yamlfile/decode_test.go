package yamlfile

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

type shop struct {
	Name    string            `yaml:"name,required" doc:"What it is called."`
	Open    bool              `yaml:"open"`
	Wait    time.Duration     `yaml:"wait"`
	Methods []string          `yaml:"methods" enum:"GET,POST"`
	Address netip.Addr        `yaml:"address"`
	Shelves []shelf           `yaml:"shelves"`
	Stock   map[string]*int64 `yaml:"stock"`
}

type shelf struct {
	Position
	Size  At[int] `yaml:"size"`
	Label string  `yaml:"label"`
}

const cleanShop = `name: 007 😀
open: true
wait: 48h
methods: [POST]
address: 192.0.2.1
shelves:
  - {size: 10, label: a}
  - label: a
    size: 1000000
stock: {tea: 3}
`

func decodeShop(text string) (shop, error) {
	var s shop
	err := Unmarshal(New("f.yaml", []byte(text)), &s)
	return s, err
}

func TestValuesKnowTheirLines(t *testing.T) {
	got, err := decodeShop(cleanShop)
	want := shop{
		Name: "007 😀", Open: true, Wait: 48 * time.Hour, Methods: []string{"POST"},
		Address: netip.MustParseAddr("192.0.2.1"), Stock: map[string]*int64{"tea": new(int64(3))},
		Shelves: []shelf{
			{Position{"f.yaml", 7}, At[int]{10, Position{"f.yaml", 7}}, "a"},
			{Position{"f.yaml", 8}, At[int]{1000000, Position{"f.yaml", 9}}, "a"},
		},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanShop)
	want, _ := decodeShop(cleanShop)
	for name, text := range map[string]string{
		"CRLF":    strings.ReplaceAll(cleanShop, "\n", "\r\n"),
		"BOM":     "\ufeff" + cleanShop,
		"UTF-16":  utf16,
		"markers": "---\n" + cleanShop + "---\n",
		"typed":   strings.NewReplacer("true", "Yes", "48h", "2 d", "[POST]", "post", "1000000", "1e+06", "10,", "010,", "3}", `"3"}`).Replace(cleanShop),
		"merged":  strings.NewReplacer("- {", "- &first {", "- label: a", "- <<: *first").Replace(cleanShop),
		"JSON": "{\n\t" + `"name":"007 \ud83d\ude00","open":true,"wait":"48h","methods":["POST"],"address":"192.0.2.1",
			"shelves":[{"size":10.0,"label":"a"},{"size":1000000,"label":"a"}],"stock":{"tea":3}}`,
	} {
		got, err := decodeShop(text)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(Position{}), cmpopts.EquateComparable(netip.Addr{})); err != nil || diff != "" {
			t.Error(name, err, diff)
		}
	}
}

func TestErrorsNameFileLineAndFix(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for text, want := range map[string]string{
		"":                                    "f.yaml: the file is empty; restore",
		"# nothing\n---\n":                    "f.yaml: the file is empty",
		"open: true":                          `f.yaml:1: "name" is missing; add it`,
		"name: a\nshelfes: []":                `f.yaml:2: unknown field "shelfes"; did you mean "shelves"?`,
		"name: a\nname: b":                    "f.yaml:2: name: already given on line 1",
		"name: a\nshelves: [{size:3}]":        `f.yaml:2: no space follows "size:"; add one`,
		"name: a\nstock: {tea: 1.000}":        `f.yaml:2: tea: "1.000" is not a whole number`,
		"name: a\nstock: {tea: 1,000}":        "f.yaml:2: 000: has no value",
		"name: a\nwait: 30":                   `f.yaml:2: wait: "30" is not a length of time; write a number and a unit`,
		"name: a\nwait: -1s":                  "is not a length of time",
		"name: a\nmethods: [GET,\n FETCH]":    `f.yaml:3: methods: unknown value "FETCH"; use one of: GET, POST`,
		"name: {a}":                           "f.yaml:1: name: found a mapping; write a single value, in quotes",
		"name: a\nshelves:\n\t- {}":           "f.yaml:3: not valid YAML: found character that cannot start any token; indent with spaces",
		"name: a\nstock: {a: 1\n\nopen: true": "f.yaml:2: not valid YAML: did not find expected ',' or '}' by line 4",
		"name: a\n# compa\xf1ia\n":            "f.yaml:2: not readable as text",
		"name:\u00a0a\nopen: true":            "f.yaml:1: a no-break space",
		"```yaml\nname: a\n```":               "f.yaml:1: a Markdown code fence",
		"// note\n{\"name\": 1}":              "f.yaml:1: // does not start a comment",
		"name: a\n---\nname: b":               "f.yaml:2: a second YAML document",
		"name: &a [*a]":                       "nested more than 64 deep",
		strings.Repeat("[", 100_000):          "nested more than 64 deep",
		bomb:                                  "aliases repeat too many values",
		"name: a\nopen: 3\nwait: x":           "write true or false\nf.yaml:3: wait",
	} {
		if _, err := decodeShop(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	testkit.Must(t, os.WriteFile(path, make([]byte, MaxSize+1), 0o600))
	if _, err := Read(path, MaxSize); err == nil || !strings.Contains(err.Error(), "larger than the limit of 4 MiB") {
		t.Fatal(err)
	}
}

func TestTheSchemaFollowsTheStructs(t *testing.T) {
	schema, err := Schema[shop]("shop").Resolve(nil)
	testkit.Must(t, err)
	for text, valid := range map[string]bool{
		`{"name": 7, "methods": "GET", "wait": "1s", "shelves": [{"size": 1}], "stock": {"a": 1}}`: true,
		`{}`:                                false,
		`{"name": "a", "other": 1}`:         false,
		`{"name": "a", "methods": ["PUT"]}`: false,
		`{"name": "a", "shelves": [{"size": "x"}]}`: false,
	} {
		var value map[string]any
		testkit.Must(t, json.Unmarshal([]byte(text), &value))
		if err := schema.Validate(value); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}
