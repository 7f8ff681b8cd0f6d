package yamlfile

import (
	"encoding"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// A Describer is a type that gives its own JSON Schema, a new one each time.
type Describer interface {
	JSONSchema() *jsonschema.Schema
}

// Schema is the JSON Schema of a file that decodes into T.
func Schema[T any](title string) *jsonschema.Schema {
	schema := SchemaOf[T]()
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", title
	return schema
}

// SchemaOf is the schema of one value, for a [Describer] to build on.
func SchemaOf[T any]() *jsonschema.Schema { return schemaOf(reflect.TypeFor[T](), nil) }

// schemaOf has a case for each case of Node.decode.
func schemaOf(t reflect.Type, enum []string) *jsonschema.Schema {
	switch value := reflect.New(t).Interface().(type) {
	case Describer:
		return value.JSONSchema()
	case *Node, Decoder:
		return &jsonschema.Schema{}
	case locator:
		inner, _ := value.located()
		return schemaOf(inner.Type(), enum)
	case encoding.TextUnmarshaler, *time.Duration:
		return &jsonschema.Schema{Type: "string"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), enum)
	case reflect.Slice:
		list := &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem(), enum)}
		if list.Items.Type == "object" {
			return list
		}
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{list, schemaOf(t.Elem(), enum)}}
	case reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: schemaOf(t.Elem(), enum)}
	case reflect.Struct:
		return structInfoOf(t).schema()
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.String:
		if len(enum) == 0 {
			return &jsonschema.Schema{Types: []string{"string", "number"}} // an id may be all digits
		}
		schema := &jsonschema.Schema{Type: "string"}
		for _, choice := range enum {
			schema.Enum = append(schema.Enum, choice)
		}
		return schema
	default:
		return &jsonschema.Schema{Type: "integer"}
	}
}

func (f *structInfo) schema() *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		PropertyOrder:        f.names,
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for i, field := range f.fields {
		property := schemaOf(field.Type, field.enum)
		if doc := field.Tag.Get("doc"); doc != "" {
			property.Description = doc
		}
		schema.Properties[f.names[i]] = property
		if field.required {
			schema.Required = append(schema.Required, f.names[i])
		}
	}
	return schema
}
