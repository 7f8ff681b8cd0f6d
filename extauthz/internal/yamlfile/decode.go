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
// every fault. It knows these types:
//
//   - string, which takes any scalar as typed; bool; signed integers; time.Duration
//   - a [Decoder], an encoding.TextUnmarshaler, a [Node], an [At], a pointer
//   - a slice, for which a lone scalar is a list of one; a map with string keys
//   - a struct, where an unknown field is a fault and a null one is left out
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
		faults := n.decode(value, enum)
		if faults == nil || n.Kind() >= List && !value.IsZero() {
			*position = n.Position()
		}
		return faults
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

func (n Node) decodeList(into reflect.Value, enum []string) (faults Errors) {
	if n.Kind() == Mapping {
		return n.NewErrors("found a mapping", `write a list, with "- " before each item`)
	}
	items := n.itemsOrSelf()
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		faults = append(faults, item.decode(into.Index(i), enum)...)
	}
	return faults
}

func (n Node) decodeMap(into reflect.Value, enum []string) Errors {
	if n.Kind() != Mapping {
		return n.mismatch("a mapping, as in {name: value}")
	}
	fields, faults := n.Fields()
	into.Set(reflect.MakeMapWithSize(into.Type(), len(fields)))
	for _, field := range fields {
		value := reflect.New(into.Type().Elem()).Elem()
		faults = append(faults, field.decode(value, enum)...)
		into.SetMapIndex(reflect.ValueOf(field.name).Convert(into.Type().Key()), value)
	}
	return faults
}

func (n Node) decodeStruct(into reflect.Value) Errors {
	if n.Kind() != Mapping && n.Kind() != Null {
		return n.mismatch("a mapping, as in {name: value}")
	}
	form := formOf(into.Type())
	if form.position != nil {
		into.FieldByIndex(form.position).Set(reflect.ValueOf(n.Position()))
	}
	values, faults := n.Fields()
	for _, value := range values {
		switch i := slices.Index(form.names, value.name); {
		case i < 0:
			faults = append(faults, value.unknown(form.names))
		case value.Kind() != Null:
			faults = append(faults, value.decode(into.FieldByIndex(form.fields[i].Index), form.fields[i].enum)...)
		case form.blanks != nil && isOmitted(value.raw):
			blanks := into.FieldByIndex(form.blanks).Addr().Interface().(*Blanks)
			*blanks = append(*blanks, At[string]{value.name, value.Position()})
		}
	}
	for i, name := range form.names {
		if form.fields[i].required && !slices.ContainsFunc(values, func(v Node) bool { return v.name == name && v.Kind() != Null }) {
			faults = append(faults, n.NewErrors(fmt.Sprintf("%q is missing", name), "add it")...)
		}
	}
	return faults
}

func (n Node) unknown(known []string) Error {
	name, _, joined := strings.Cut(n.name, ":")
	_, isSlip := Nearest(name, known)
	switch {
	case joined && isSlip:
		return n.Position().NewError(fmt.Sprintf("no space follows %q", name+":"), "add one")
	case !isSlip && (n.Kind() == Null && isOmitted(n.raw) || joined):
		// This is how a secret reads when it is pasted between a key's braces.
		return n.Position().NewError("unknown field with no value, "+hidden+" as it may be a secret", "write NAME: VALUE, and "+Suggest(name, known))
	case !isSlip && strings.ContainsAny(name, "-0123456789"): // as secrets have, and few fields
		return n.Position().NewError(fmt.Sprintf("unknown field %q", MaskValue(name)), Suggest(name, known))
	}
	return n.Position().NewError(fmt.Sprintf("unknown field %q", name), Suggest(name, known))
}

// A form is what a struct's tags say.
type form struct {
	names    []string
	fields   []formField
	position []int // the index of an embedded Position
	blanks   []int // the index of an embedded Blanks
}

type formField struct {
	reflect.StructField
	required bool
	enum     []string
}

var forms sync.Map // of reflect.Type to *form

func formOf(t reflect.Type) *form {
	if known, ok := forms.Load(t); ok {
		return known.(*form)
	}
	f := &form{}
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
		f.fields = append(f.fields, formField{StructField: field, required: option == "required", enum: enum})
	}
	forms.Store(t, f)
	return f
}
