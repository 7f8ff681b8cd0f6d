// Package edit changes keys files for `cupo keys`. A change is all or nothing,
// waits for any other, and touches only the text of the keys that it is about.
package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// A transaction is the keys files, locked and found valid.
type transaction struct {
	path     string // a file or a directory
	mainFile string // the file that takes new keys
	files    []*yamlfile.File
	versions map[string]fs.FileInfo // of each file when it was read; nil if it is new
	unlock   func()

	before *keys.Set
	entry  yamlfile.Node // of the id that was asked for
	tail   yamlfile.Node // the part of mainFile that has its last key
}

// begin locks and reads the files. With create, there need not be any yet.
func begin(path, id string, create bool) (*transaction, error) {
	t := &transaction{path: path, versions: map[string]fs.FileInfo{}}
	var err error
	if t.unlock, err = lock(path); err != nil {
		return nil, err
	}
	if err = t.read(create); err == nil {
		t.before, err = keys.Scan(t.files, func(part yamlfile.Node) { t.locate(part, id) })
	}
	if err != nil {
		t.unlock()
		return nil, err
	}
	return t, nil
}

// beginWithKey is begin for a change to one key, which it returns too. With
// lookedUp, an id that has no entry gives a blank key rather than an error.
func beginWithKey(path, id string, lookedUp bool) (*transaction, *keys.Key, error) {
	t, err := begin(path, id, false)
	if err != nil {
		return nil, nil, err
	}
	if key := t.before.ByID(id); key != nil {
		return t, key, nil
	}
	switch holder, _ := t.before.Find(keys.DigestOf(id)); {
	case holder != nil:
		err = fmt.Errorf("that is the secret of key %q; name the key by its id", holder.ID)
	case t.before.IsSecret(id):
		err = errSecretAsID
	case keys.IsPattern(id):
		err = fmt.Errorf("%q is not a pattern, and no key has it as its id; name each key by itself", yamlfile.Mask(id))
	case lookedUp:
		return t, &keys.Key{ID: id}, nil
	default:
		err = fmt.Errorf("%s: %w %q", path, ErrNoSuchKey, yamlfile.Mask(id))
	}
	t.unlock()
	return nil, nil, err
}

func (t *transaction) read(create bool) error {
	paths, err := keys.Files(t.path)
	if t.mainFile = filepath.Join(t.path, "keys.yaml"); len(paths) == 1 {
		t.mainFile = paths[0]
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file, so it can't be edited", path)
		} else if err == nil {
			t.versions[path] = info
		}
	}
	listErrs, _ := errors.AsType[yamlfile.Errors](err)
	_, statErr := os.Stat(t.path)
	if nothingYet := errors.Is(statErr, fs.ErrNotExist) || listErrs != nil && listErrs[0].Problem == keys.NoFiles; !nothingYet || !create {
		if t.files, err = keys.Read(t.path); err != nil {
			return err
		}
	}
	if t.versions[t.mainFile] == nil {
		t.files = append(t.files, yamlfile.New(t.mainFile, []byte(keys.Preamble)))
	}
	return nil
}

// locate sets t.tail and t.entry, if this part of a file holds them.
func (t *transaction) locate(part yamlfile.Node, id string) {
	list := part.Field("keys")
	if part.Position().File == t.mainFile && (len(list.Items()) > 0 || t.tail.Field("keys").Name() == "") {
		t.tail = part
	}
	if id == "" || t.entry.Kind() != yamlfile.Null {
		return
	}
	for _, entry := range list.Items() {
		if strings.TrimSpace(entry.Field("id").Text()) == id {
			t.entry = entry
		}
	}
}

// add returns an edit that appends entries to mainFile.
func (t *transaction) add(entries ...yamlfile.Pairs) *yamlfile.Editor {
	editor := t.tail.Edit()
	editor.Append("keys", entries)
	return editor
}

// commit saves an edit. First it loads the result as a server would, and checks
// that no key but id has changed, and that worked is true of the new keys.
func (t *transaction) commit(editor *yamlfile.Editor, id string, worked func(after *keys.Set) bool) error {
	edited, err := editor.File()
	if err != nil {
		return err
	}
	files, size := slices.Clone(t.files), 0
	for i, file := range files {
		if file.Name() == edited.Name() {
			files[i] = edited
		}
		size += len(files[i].Bytes())
	}
	if size > keys.MaxSize {
		return yamlfile.TooLarge(t.path, keys.MaxSize)
	}
	after, err := keys.Parse(files...)
	if err != nil {
		return fmt.Errorf("%s was left alone, as the edit would have broken it; edit it by hand:\n%w", edited.Name(), err)
	}
	for key := range t.before.All() {
		if key.ID != id && !reflect.DeepEqual(key, after.ByID(key.ID)) {
			return fmt.Errorf("%s was left alone, as the edit would also change key %q through a YAML anchor; edit it by hand", edited.Name(), key.ID)
		}
	}
	if !worked(after) {
		return fmt.Errorf("%s was left alone, as its layout is not one that cupo can edit; edit it by hand", edited.Name())
	}
	return save(edited.Name(), edited.Bytes(), t.versions[edited.Name()])
}
