package config

import (
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// Schema is the JSON Schema of cupo.yaml.
func Schema() *jsonschema.Schema { return yamlfile.Schema[file]("cupo.yaml") }

type text = yamlfile.At[string]

// file is cupo.yaml as it is written.
type file struct {
	yamlfile.Position
	Default        text                         `yaml:"default" doc:"The policy for requests that no route names and no match fits."`
	Policies       entries[policyEntry]         `yaml:"policies,required" doc:"The policies, by name. Exactly one applies to a request."`
	Plans          entries[entries[keys.Quota]] `yaml:"plans" doc:"For each plan, the numbers it changes, by POLICY.LIMIT."`
	TrustedHops    yamlfile.At[int]             `yaml:"trusted_hops" doc:"How many proxies stand in front of Envoy, for per: ip."`
	TrustedProxies yamlfile.At[[]text]          `yaml:"trusted_proxies" doc:"The addresses or networks of the proxies in front of Envoy, in place of trusted_hops."`
	EncodedSlashes paths.EncodedSlashes         `yaml:"encoded_slashes" enum:"refuse,keep" doc:"keep, if the upstream reads %2F as data. By default a path gets 400 where reading it as a slash would change its limits."`
	AllowPreflight bool                         `yaml:"allow_preflight" doc:"Let CORS preflights through, with no key and uncounted."`
	Lookup         *lookupEntry                 `yaml:"lookup" doc:"Your own backend, asked about keys that are not in the keys file."`
}

type policyEntry struct {
	Auth         string                  `yaml:"auth" enum:"key,none" doc:"Whether callers need an API key. They do by default."`
	Match        yamlfile.At[matchEntry] `yaml:"match" doc:"The requests this policy takes, unless their route names one."`
	Priority     yamlfile.At[int]        `yaml:"priority" doc:"Where two policies' matches overlap, the higher wins. 0 by default."`
	Algorithm    algorithmName           `yaml:"algorithm" doc:"For the limits that name none."`
	Limits       []limitEntry            `yaml:"limits" doc:"A request is charged to all that apply, or to none."`
	Costs        []costEntry             `yaml:"costs" doc:"For each limit, the first entry that fits gives a request's cost. Otherwise it is 1."`
	Headers      yamlfile.At[[]string]   `yaml:"headers" enum:"ratelimit,policy,ietf,x-ratelimit" doc:"The rate-limit headers to send. ratelimit by default."`
	ExtraHeaders entries[string]         `yaml:"extra_headers" doc:"More headers to send with them. Values may hold placeholders, such as {name}."`
	Report       string                  `yaml:"report" enum:"first,tightest" doc:"Which limit an allowed reply describes. By default the tightest: the one with the least left."`
	Rejected     yamlfile.Node           `yaml:"rejected" doc:"The body of a 429, sent as JSON."`
	Unauthorized yamlfile.Node           `yaml:"unauthorized" doc:"The body of a 401, sent as JSON."`
	Forbidden    yamlfile.Node           `yaml:"forbidden" doc:"The body of a 403, sent as JSON."`
	KeyFrom      yamlfile.At[[]text]     `yaml:"key_from" doc:"Where the key is, first place first: header:NAME, bearer or basic. [header:x-api-key, bearer] by default."`
	StripKey     yamlfile.At[bool]       `yaml:"strip_key" doc:"Keep the key from the upstream."`
	Anonymous    text                    `yaml:"anonymous" doc:"A policy with auth: none, for this policy's requests that have no key."`
	OnStoreError policy.OnStoreError     `yaml:"on_store_error" enum:"local,allow,deny" doc:"What to do while memcached is unreachable. local, the default, counts in each replica."`
	Shadow       bool                    `yaml:"shadow" doc:"Count and report, but let every request through unchanged."`
}

type limitEntry struct {
	yamlfile.Position
	Name      text                    `yaml:"name,required" doc:"Part of the counter's identity: a new name starts a new count."`
	Per       yamlfile.At[[]text]     `yaml:"per,required" doc:"Who shares a counter: one or a list of key, account, ip, header:NAME, param:NAME, method and global."`
	Limit     yamlfile.At[keys.Quota] `yaml:"limit,required" doc:"How much a window admits. 0 is a 403, and unlimited is not counted."`
	Window    text                    `yaml:"window,required" doc:"A whole number and a unit (s, m, h, d, w or mo), from 1s to 366d."`
	Algorithm algorithmName           `yaml:"algorithm" doc:"Required, here or on the policy."`
	Burst     yamlfile.At[int64]      `yaml:"burst" doc:"The size of a bucket. The limit by default."`
	Timezone  text                    `yaml:"timezone" doc:"The IANA time zone of a calendar window. UTC by default."`
	Match     matchEntry              `yaml:"match" doc:"The requests this limit counts. All of the policy's by default."`
	Message   text                    `yaml:"message" doc:"The {message} of a 429 from this limit."`
	Overrides entries[keys.Quota]     `yaml:"overrides" doc:"Other numbers for some addresses, networks, header values, params or methods. In a value, * stands for any text."`
	Shadow    bool                    `yaml:"shadow" doc:"Count and report, but refuse nothing."`
}

type costEntry struct {
	Match  matchEntry          `yaml:"match" doc:"The requests that cost this much. All by default."`
	Cost   yamlfile.At[int64]  `yaml:"cost,required" doc:"0 shows the headers and spends nothing."`
	Limits yamlfile.At[[]text] `yaml:"limits" doc:"The names of the limits concerned. All by default."`
}

type matchEntry struct {
	yamlfile.Position
	Methods yamlfile.At[[]text] `yaml:"methods" doc:"HTTP methods. GET takes in HEAD, unless that would waive a key or lower a cost."`
	Hosts   yamlfile.At[[]text] `yaml:"hosts" doc:"Host names without a port. *.example.com takes every name below example.com."`
	Paths   yamlfile.At[[]text] `yaml:"paths" doc:"* and {name} take any text within one segment, and a final ** takes the rest."`
	Headers entries[[]text]     `yaml:"headers" doc:"For each header, the values that fit. * stands for any text."`
}

type lookupEntry struct {
	URL       text                       `yaml:"url,required" doc:"Where cupo POSTs its question."`
	TokenFile text                       `yaml:"token_file" doc:"A file, relative to this one, with a token to send as a bearer."`
	Send      lookup.Send                `yaml:"send" enum:"sha256,secret" doc:"What identifies the key. sha256 by default."`
	TTL       yamlfile.At[time.Duration] `yaml:"ttl" doc:"How long an answer is used before asking again. 30s by default."`
	Stale     yamlfile.At[time.Duration] `yaml:"stale" doc:"How much longer a known key works while the backend is down. 1h by default."`
	Timeout   yamlfile.At[time.Duration] `yaml:"timeout" doc:"How long to wait for an answer. 100ms by default."`
}

// An algorithmName is read as plain text, so that a misspelt one is not also
// reported as missing.
type algorithmName struct{ text }

func (algorithmName) JSONSchema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for a := counters.FirstRequest; a <= counters.Bucket; a++ {
		schema.Enum = append(schema.Enum, a.String())
	}
	return schema
}

// entries is a mapping that keeps its order, and the line of each name.
type entries[T any] []entry[T]

type entry[T any] struct {
	yamlfile.Position
	name  string
	value T
}

func (e *entries[T]) DecodeYAML(node yamlfile.Node) yamlfile.Errors {
	if node.Kind() != yamlfile.Mapping && node.Kind() != yamlfile.Null {
		return node.NewErrors("is not a mapping", "write names and their values, as in {name: value}")
	}
	fields, errs := node.Fields()
	for _, field := range fields {
		next := entry[T]{Position: field.Position(), name: field.Name()}
		errs = append(errs, field.Decode(&next.value)...)
		*e = append(*e, next)
	}
	return errs
}

func (entries[T]) JSONSchema() *jsonschema.Schema { return yamlfile.SchemaOf[map[string]T]() }
