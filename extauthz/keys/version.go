package keys

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// A Version is a Set, with enough about its files to compare it with the next
// one that a server loads.
type Version struct {
	*Set
	files map[string]outline // by base name, as Kubernetes gives each version a new folder
}

// An outline has a checksum for each line of a file. That is enough to recognise
// a truncated copy, and takes less memory than the text.
type outline struct {
	path       string
	lines      []line // those that are not empty
	unfinished bool   // the last line may be only the start of a line
	first, end int32  // the range of its keys in the Set's table
}

type line struct{ length, checksum uint32 }

// LoadVersion is [Load] for a server.
func LoadVersion(path string) (*Version, error) {
	files, err := Read(path)
	if err != nil {
		return nil, err
	}
	return parseVersion(files...)
}

func parseVersion(files ...*yamlfile.File) (*Version, error) {
	counts := map[string]int32{}
	set, err := Scan(files, func(part yamlfile.Node) { counts[part.Position().File] += int32(len(part.Field("keys").Items())) })
	if err != nil {
		return nil, err
	}
	v := &Version{Set: set, files: map[string]outline{}}
	var first int32
	for _, file := range files {
		o := outlineOf(file)
		o.first, o.end = first, first+counts[file.Name()]
		v.files[filepath.Base(file.Name())], first = o, o.end
	}
	return v, nil
}

func outlineOf(file *yamlfile.File) outline {
	o := outline{path: file.Name()}
	for rest := file.Text(); len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			// A line cut inside brackets does not parse, so one that closes them is whole.
			end, o.unfinished = len(rest), !bytes.HasSuffix(rest, []byte("}")) && !bytes.HasSuffix(rest, []byte("]"))
		}
		if end > 0 {
			o.lines = append(o.lines, line{uint32(end), crc32.ChecksumIEEE(rest[:end])})
		}
		rest = rest[min(end+1, len(rest)):]
	}
	o.lines = slices.Clone(o.lines) // drops the spare capacity
	return o
}

// isStartOf reports whether the file is a shorter one that whole begins with.
func (o outline) isStartOf(whole outline) bool {
	last := len(o.lines) - 1 // a valid file has a line
	switch {
	case last >= len(whole.lines) || !slices.Equal(o.lines[:last], whole.lines[:last]):
		return false
	case o.lines[last] == whole.lines[last]:
		return len(o.lines) < len(whole.lines)
	}
	return o.unfinished && o.lines[last].length < whole.lines[last].length
}

// A file that loses fewer keys than this is more likely edited than cut.
const manyKeys = 20

// CutShort returns an error if v looks like a truncated copy of inForce: a file is
// a prefix of what it was, and that drops most of the keys, or makes a revoked or
// expired key work again. With a lookup backend, losing the key's entry does that too.
func (v *Version) CutShort(inForce *Version, hasLookup bool, now time.Time) error {
	var (
		errs         yamlfile.Errors
		cut          []string
		droppedInAll int
	)
	for name, file := range v.files {
		whole, found := inForce.files[name]
		if !found || !file.isStartOf(whole) {
			continue
		}
		at, dropped, revived := yamlfile.Position{File: file.path}, 0, ""
		for i := whole.first; i < whole.end; i++ {
			before := inForce.key(i)
			after := v.ByID(before.ID)
			if after == nil {
				dropped++
			}
			usable := after == nil && hasLookup || after != nil && after.Active(now) && (after.HasSecret || hasLookup)
			if revived == "" && usable && !before.Active(now) {
				revived = before.ID
			}
		}
		if revived != "" {
			errs = append(errs, cutShort(at, fmt.Sprintf("let the revoked or expired key %q in again", revived)))
		} else if had := int(whole.end - whole.first); isMost(dropped, had) {
			errs = append(errs, cutShort(at, fmt.Sprintf("drop %d of its %d keys", dropped, had)))
		}
		cut, droppedInAll = append(cut, file.path), droppedInAll+dropped
	}
	if errs == nil && isMost(droppedInAll, inForce.Len()) {
		errs = append(errs, cutShort(yamlfile.Position{File: slices.Min(cut)}, fmt.Sprintf("drop, with others like it, %d of %d keys", droppedInAll, inForce.Len())))
	}
	return errs.Err()
}

func isMost(dropped, of int) bool { return dropped >= manyKeys && 2*dropped > of }

func cutShort(at yamlfile.Position, effect string) yamlfile.Error {
	return at.NewError("looks cut short: it is only the start of the version in force, and would "+effect, "restore the rest, or send SIGHUP to accept it as it is")
}

// Changes count the ids that came and went between two sets.
type Changes struct {
	Added, Removed int
	Revoked        int // revoked now, and not before
	Reinstated     int // revoked before, and not now
}

// Since compares s with an earlier set.
func (s *Set) Since(old *Set) (c Changes) {
	rest := old.byID // both sets are walked in the order of their ids
	for _, i := range s.byID {
		for len(rest) > 0 && old.id(rest[0]) < s.id(i) {
			rest = rest[1:]
		}
		wasRevoked := false
		if len(rest) > 0 && old.id(rest[0]) == s.id(i) {
			wasRevoked, rest = old.records[rest[0]].revoked, rest[1:]
		} else {
			c.Added++
		}
		if s.records[i].revoked && !wasRevoked {
			c.Revoked++
		} else if wasRevoked && !s.records[i].revoked {
			c.Reinstated++
		}
	}
	c.Removed = old.Len() + c.Added - s.Len()
	return c
}
