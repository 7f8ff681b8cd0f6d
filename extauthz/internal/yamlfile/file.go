// Package yamlfile reads cupo's YAML and JSON files strictly, and says where
// each error is and how to fix it. A struct describes a file once, for both
// decoding and its JSON Schema: see [Node.Decode].
package yamlfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most text that is parsed at once, as its tree takes ten times
// the memory or more. [File.Parts] reads files that are larger.
const MaxSize = 4 << 20

// A File is the text of one YAML document.
type File struct {
	name   string
	text   []byte // UTF-8, with no byte order mark
	hasBOM bool   // it was saved with a byte order mark
}

// Name is what errors call the file: its path, if it was read from one.
func (f *File) Name() string { return f.name }

// Text is the file as UTF-8, with no byte order mark. It must not be changed.
func (f *File) Text() []byte { return f.text }

// Bytes is the file as UTF-8, with a byte order mark if it had one.
func (f *File) Bytes() []byte {
	if f.hasBOM {
		return append([]byte("\ufeff"), f.text...)
	}
	return f.text
}

// Unmarshal decodes the whole file. Its error is always [Errors].
func Unmarshal[T any](file *File, into *T) error {
	root, err := file.Root()
	if err != nil {
		return err
	}
	return root.Decode(into).Err()
}

// Read reads a file of at most limit bytes. Its error is always [Errors].
func Read(path string, limit int64) (*File, error) {
	data, err := readAtMost(path, limit+1)
	if err != nil { // an *fs.PathError, whose own text would repeat the path
		return nil, Errors{{File: path, Problem: cmp.Or(errors.Unwrap(err), err).Error(), Fix: "check the path and its permissions"}}
	}
	if int64(len(data)) > limit {
		return nil, TooLarge(path, limit)
	}
	return New(path, data), nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil { // growing step by step would double the memory
		data.Grow(int(min(info.Size(), limit)) + bytes.MinRead)
	}
	_, err = data.ReadFrom(io.LimitReader(file, limit))
	return data.Bytes(), err
}

// TooLarge is the refusal of input past its limit in bytes.
func TooLarge(path string, limit int64) Errors {
	return Errors{{File: path, Problem: fmt.Sprintf("larger than the limit of %d MiB", limit>>20), Fix: "make it smaller"}}
}

// New is a file held in memory. Errors call it name.
func New(name string, data []byte) *File {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these decoders replace, and never fail
	return &File{name: name, text: joinSurrogates(text), hasBOM: len(text) != len(data)}
}

var surrogatePair = regexp.MustCompile(`\\\\|(?i)\\ud[89ab]..\\ud[c-f]..`)

// joinSurrogates replaces each \u surrogate pair in a JSON file with its character,
// as YAML has no such escape.
func joinSurrogates(text []byte) []byte {
	if !bytes.Contains(text, []byte(`\u`)) || !json.Valid(text) {
		return text
	}
	return surrogatePair.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if escape[1] == '\\' || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// Root parses the whole file. Its error is always [Errors].
func (f *File) Root() (Node, error) {
	whole := &part{file: f, end: len(f.text), firstLine: 1}
	return whole.parse(anchors{}, fileAliasBudget(len(f.text)))
}
