package keys

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// A Quota replaces a limit's number. It is written as a number, `unlimited`,
// or {limit, burst}.
type Quota struct {
	Limit     int64 // 0 forbids the requests, unless Unlimited
	Burst     int64 // 0: not given
	Unlimited bool
}

// Limits are quotas by the limit that they replace, as in "api.key". They are
// shared, and must not be changed.
type Limits map[string]Quota

type quotaWithBurst struct {
	Limit int64  `yaml:"limit,required" doc:"Requests in each window."`
	Burst *int64 `yaml:"burst" doc:"The size of a bucket."`
}

// DecodeYAML reads any of the three forms.
func (q *Quota) DecodeYAML(node yamlfile.Node) (errs yamlfile.Errors) {
	var written quotaWithBurst
	switch {
	case strings.EqualFold(node.Text(), "unlimited"):
		*q = Quota{Unlimited: true}
		return nil
	case node.Kind() == yamlfile.Mapping:
		errs = node.Decode(&written)
	default:
		if errs = node.Decode(&written.Limit); errs != nil {
			errs[0].Fix = "write a number as in 1000, unlimited, or {limit: 10, burst: 50}"
		}
	}
	switch {
	case errs != nil:
		return errs
	case written.Limit < 0 || written.Limit > counters.MaxLimit:
		return node.NewErrors(fmt.Sprintf("%d is not between 0 and %d", written.Limit, counters.MaxLimit), "for no limit, write unlimited")
	case written.Burst == nil:
		*q = Quota{Limit: written.Limit}
	case *written.Burst < 1 || *written.Burst > counters.MaxLimit:
		return node.NewErrors(fmt.Sprintf("burst %d is not between 1 and %d", *written.Burst, counters.MaxLimit), "correct it, or leave it out")
	default:
		*q = Quota{Limit: written.Limit, Burst: *written.Burst}
	}
	return nil
}

// JSONSchema describes the three forms.
func (Quota) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{
		{Type: "integer", Minimum: new(0.0), Maximum: new(float64(counters.MaxLimit))},
		{Type: "string", Enum: []any{"unlimited"}},
		yamlfile.SchemaOf[quotaWithBurst](),
	}}
}

// Value is the quota as a file would have it.
func (q Quota) Value() yamlfile.Value {
	number := func(n int64) yamlfile.Value { return yamlfile.Literal(strconv.FormatInt(n, 10)) }
	switch {
	case q.Unlimited:
		return yamlfile.Text("unlimited")
	case q.Burst > 0:
		return yamlfile.Pairs{{Name: "limit", Value: number(q.Limit)}, {Name: "burst", Value: number(q.Burst)}}
	}
	return number(q.Limit)
}

// String is Value as YAML.
func (q Quota) String() string { return yamlfile.Inline(q.Value()) }
