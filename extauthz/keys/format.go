package keys

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// Schema is the JSON Schema of keys.yaml.
func Schema() *jsonschema.Schema { return yamlfile.Schema[document]("cupo keys.yaml") }

type document struct {
	Keys     []keyEntry              `yaml:"keys" doc:"The API keys."`
	Accounts map[string]accountEntry `yaml:"accounts" doc:"What the keys of an account share, by the account's name."`
}

type keyEntry struct {
	yamlfile.Position
	yamlfile.Blanks
	ID       Name                  `yaml:"id,required" doc:"Names the key in headers, logs and commands. Its counters belong to this id."`
	Account  Name                  `yaml:"account" doc:"Keys of one account share its limits. Without one, a key has a quota of its own."`
	SHA256   *Digest               `yaml:"sha256" doc:"The SHA-256 of the secret, in hex. An entry without one overrides the looked-up key of that id."`
	Previous []previousEntry       `yaml:"previous" doc:"Secrets that were rotated out, and still work for a while."`
	Limits   limitsEntry           `yaml:"limits" doc:"This key's own numbers, by POLICY.LIMIT."`
	Policies []yamlfile.At[string] `yaml:"policies" doc:"The only policies that the key may use; others give 403."`
	Expires  Timestamp             `yaml:"expires" doc:"When the key stops working: a date (its 00:00 UTC) or an RFC 3339 time."`
	Revoked  bool                  `yaml:"revoked" doc:"Refuses this id, even if the lookup backend still knows it."`
}

type previousEntry struct {
	SHA256 Digest    `yaml:"sha256,required" doc:"The SHA-256 of the old secret, in hex."`
	Until  Timestamp `yaml:"until,required" doc:"When the old secret stops working."`
}

type accountEntry struct {
	yamlfile.Position
	Plan   yamlfile.At[Name] `yaml:"plan" doc:"One of the plans in cupo.yaml."`
	Limits limitsEntry       `yaml:"limits" doc:"This account's own numbers, by POLICY.LIMIT."`
}

type limitsEntry map[string]yamlfile.At[Quota]

func (e *keyEntry) key() Key {
	key := Key{
		ID: string(e.ID), Account: string(e.Account), Expires: e.Expires.Time,
		Limits: e.Limits.limits(), Revoked: e.Revoked,
	}
	if e.Policies != nil {
		key.Policies = make([]string, len(e.Policies))
		for i, policy := range e.Policies {
			key.Policies[i] = policy.Value
		}
	}
	return key
}

func (e *accountEntry) account() account {
	return account{plan: string(e.Plan.Value), limits: e.Limits.limits()}
}

func (e limitsEntry) limits() Limits {
	if len(e) == 0 {
		return nil
	}
	limits := make(Limits, len(e))
	for name, quota := range e {
		limits[name] = quota.Value
	}
	return limits
}

// A Name is a key's id, an account or a plan: text that is fit for a header.
type Name string

const maxName = 512

// UnmarshalText drops spaces at either end, as HTTP would.
func (n *Name) UnmarshalText(text []byte) error {
	name := strings.TrimSpace(string(text))
	switch {
	case len(name) > maxName:
		return fmt.Errorf("longer than %d bytes; shorten it", maxName)
	case !utf8.ValidString(name):
		return errors.New("not UTF-8 text; save it as UTF-8")
	case strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }):
		return errors.New("holds a line break or control character; remove it")
	}
	*n = Name(name)
	return nil
}

// JSONSchema allows a number, as an id may be all digits.
func (Name) JSONSchema() *jsonschema.Schema { return yamlfile.SchemaOf[string]() }

// A Timestamp is a date or a time, in UTC unless it names a zone. Empty text is
// the zero Timestamp.
type Timestamp struct{ Time time.Time }

// UnmarshalText reads YAML's timestamps, and those that SQL databases print.
func (t *Timestamp) UnmarshalText(text []byte) error {
	written := strings.Replace(strings.ToUpper(strings.TrimSpace(string(text))), " ", "T", 1)
	if written = strings.ReplaceAll(written, "/", "-"); written == "" {
		*t = Timestamp{}
		return nil
	}
	for _, clock := range []string{"", "T15:04:05", "T15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", "UTC"} {
			if at, err := time.Parse("2006-1-2"+clock+zone, strings.ReplaceAll(written, " ", "")); err == nil {
				t.Time = at.UTC()
				return nil
			}
		}
	}
	return fmt.Errorf("%q is not a date; write it year first, as in 2027-06-01 or 2027-06-01T12:00:00Z", yamlfile.MaskValue(string(text)))
}

// String is the date alone at midnight, and else RFC 3339.
func (t Timestamp) String() string {
	return strings.TrimSuffix(t.Time.UTC().Format(time.RFC3339), "T00:00:00Z")
}
