package yamlfile

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// At is a value with the place where it was written.
type At[T any] struct {
	Value T
	Position
}

// Given reports whether the file has this value, and it was decoded.
func (a At[T]) Given() bool { return a.Line != 0 }

func (a *At[T]) located() (reflect.Value, *Position) {
	return reflect.ValueOf(&a.Value).Elem(), &a.Position
}

// Blanks are the fields that were written with nothing after them, not even null.
// They decode as if left out. A struct embeds Blanks to learn their names.
type Blanks []At[string]

// locator is implemented by At. A type that embeds one decodes as it does.
type locator interface {
	located() (reflect.Value, *Position)
}

// A Decoder is a type that reads itself, as one with several forms must. It
// should be a [Describer] too.
type Decoder interface {
	DecodeYAML(Node) Errors
}

// Decode fills the value that into points to, as far as it can, and returns
// every error. It knows these types:
//
//   - string, which takes any scalar as typed; bool; signed integers; time.Duration
//   - a [Decoder], an encoding.TextUnmarshaler, a [Node], an [At], a pointer
//   - a slice, for which a lone scalar is a list of one; a map with string keys
//   - a struct, where an unknown field is an error and a null one is left out
//
// A struct's fields have the tags `yaml:"name"` or `yaml:"name,required"`,
// `doc:"for the schema"` and, on text or lists of it, `enum:"a,b"`, which takes
// any letter case and gives the tag's. Embedded structs lend their fields.
func (n Node) Decode(into any) Errors { return n.decode(reflect.ValueOf(into).Elem(), nil) }

func (n Node) decode(into reflect.Value, enum []string) Errors {
	switch into := into.Addr().Interface().(type) {
	case *Node:
		*into = n
		return nil
	case Decoder:
		return into.DecodeYAML(n)
	case locator:
		value, position := into.located()
		errs := n.decode(value, enum)
		if errs == nil || n.Kind() >= List && !value.IsZero() { // a list or mapping may be decoded in part
			*position = n.Position()
		}
		return errs
	case encoding.TextUnmarshaler:
		return n.decodeText(into)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return n.decode(into.Elem(), enum)
	case reflect.Slice:
		return n.decodeList(into, enum)
	case reflect.Map:
		return n.decodeMap(into, enum)
	case reflect.Struct:
		return n.decodeStruct(into)
	default:
		return n.decodeScalar(into, enum)
	}
}

func (n Node) decodeList(into reflect.Value, enum []string) (errs Errors) {
	if n.Kind() == Mapping {
		return n.NewErrors("found a mapping", `write a list, with "- " before each item`)
	}
	items := n.itemsOrSelf()
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		errs = append(errs, item.decode(into.Index(i), enum)...)
	}
	return errs
}

func (n Node) decodeMap(into reflect.Value, enum []string) Errors {
	if n.Kind() != Mapping {
		return n.mismatch("a mapping, as in {name: value}")
	}
	fields, errs := n.Fields()
	into.Set(reflect.MakeMapWithSize(into.Type(), len(fields)))
	for _, field := range fields {
		value := reflect.New(into.Type().Elem()).Elem()
		errs = append(errs, field.decode(value, enum)...)
		into.SetMapIndex(reflect.ValueOf(field.name).Convert(into.Type().Key()), value)
	}
	return errs
}

func (n Node) decodeStruct(into reflect.Value) Errors {
	if n.Kind() != Mapping && n.Kind() != Null {
		return n.mismatch("a mapping, as in {name: value}")
	}
	info := structInfoOf(into.Type())
	if info.position != nil {
		into.FieldByIndex(info.position).Set(reflect.ValueOf(n.Position()))
	}
	values, errs := n.Fields()
	for _, value := range values {
		switch i := slices.Index(info.names, value.name); {
		case i < 0:
			errs = append(errs, value.unknown(info.names))
		case value.Kind() != Null:
			errs = append(errs, value.decode(into.FieldByIndex(info.fields[i].Index), info.fields[i].enum)...)
		case info.blanks != nil && isOmitted(value.raw):
			blanks := into.FieldByIndex(info.blanks).Addr().Interface().(*Blanks)
			*blanks = append(*blanks, At[string]{value.name, value.Position()})
		}
	}
	for i, name := range info.names {
		if info.fields[i].required && !slices.ContainsFunc(values, func(v Node) bool { return v.name == name && v.Kind() != Null }) {
			errs = append(errs, n.NewErrors(fmt.Sprintf("%q is missing", name), "add it")...)
		}
	}
	return errs
}

func (n Node) unknown(known []string) Error {
	name, _, joined := strings.Cut(n.name, ":")
	_, isTypo := Nearest(name, known)
	switch {
	case joined && isTypo:
		return n.Position().NewError(fmt.Sprintf("no space follows %q", name+":"), "add one")
	case !isTypo && (n.Kind() == Null && isOmitted(n.raw) || joined):
		// This is how a secret reads when it is pasted between a key's braces.
		return n.Position().NewError("unknown field with no value, "+hidden+" as it may be a secret", "put quotes around a value that has a comma; or write NAME: VALUE, and "+Suggest(name, known))
	case !isTypo && strings.ContainsAny(name, "-0123456789"): // as secrets have, and few fields
		return n.Position().NewError(fmt.Sprintf("unknown field %q", MaskValue(name)), Suggest(name, known))
	}
	return n.Position().NewError(fmt.Sprintf("unknown field %q", name), Suggest(name, known))
}

// A structInfo is what a struct's tags say.
type structInfo struct {
	names    []string
	fields   []fieldInfo
	position []int // the index of an embedded Position
	blanks   []int // the index of an embedded Blanks
}

type fieldInfo struct {
	reflect.StructField
	required bool
	enum     []string
}

var structInfos sync.Map // of reflect.Type to *structInfo

func structInfoOf(t reflect.Type) *structInfo {
	if known, ok := structInfos.Load(t); ok {
		return known.(*structInfo)
	}
	f := &structInfo{}
	for _, field := range reflect.VisibleFields(t) {
		if field.Anonymous && field.Type == reflect.TypeFor[Position]() {
			f.position = field.Index
		}
		if field.Anonymous && field.Type == reflect.TypeFor[Blanks]() {
			f.blanks = field.Index
		}
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name == "" || name == "-" {
			continue
		}
		enum := strings.FieldsFunc(field.Tag.Get("enum"), func(r rune) bool { return r == ',' })
		f.names = append(f.names, name)
		f.fields = append(f.fields, fieldInfo{StructField: field, required: option == "required", enum: enum})
	}
	structInfos.Store(t, f)
	return f
}
