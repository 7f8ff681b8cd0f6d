package policy

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// A KeySource is one entry of key_from.
type KeySource struct {
	Header string
	Scheme string // bearer or basic; "" takes the header's whole value
}

// read returns "" if the request has no key here.
func (s KeySource) read(req *check.Request) string {
	value := strings.TrimSpace(singleValue(req, s.Header))
	if s.Scheme == "" {
		return value
	}
	space := strings.IndexAny(value, " \t")
	if space < 0 || !strings.EqualFold(value[:space], s.Scheme) {
		return ""
	}
	credentials := strings.TrimSpace(value[space:])
	if s.Scheme == "bearer" {
		return credentials
	}
	pair, err := base64.StdEncoding.DecodeString(credentials)
	if err != nil {
		return value // a bad key, which is not the same as none
	}
	user, password, _ := strings.Cut(string(pair), ":")
	return cmp.Or(password, user)
}

// singleValue is a header's value, taken once if it was sent several times over,
// as when both a client and its proxy add it. Empty lines are left out, and lines that differ stay joined.
func singleValue(req *check.Request, name string) string {
	value, _ := req.Header(name)
	if !strings.Contains(value, ",") {
		return value
	}
	var items []string
	for _, line := range req.Headers {
		if line.Name == name && line.Value != "" {
			items = append(items, strings.Split(line.Value, ",")...)
		}
	}
	alike := func(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }
	// A line may itself hold commas, so look for the shortest run of items that repeats.
	for run := 1; run <= len(items)/2; run++ {
		if len(items)%run == 0 && slices.EqualFunc(items[run:], items[:len(items)-run], alike) {
			return strings.TrimSpace(strings.Join(items[:run], ","))
		}
	}
	return strings.Join(items, ",")
}

func (p *Policy) secret(req *check.Request) (secret string, bearer bool) {
	for _, source := range p.KeyFrom {
		if secret := source.read(req); secret != "" {
			return secret, source.Scheme == "bearer"
		}
	}
	return "", false
}

// AppendKeyHeaders appends the names of the headers that strip_key removes:
// those that hold the key. Another credential, such as a user's token beside an
// X-API-Key, is the upstream's.
func (r *Route) AppendKeyHeaders(names []string, req *check.Request) []string {
	if r.Secret == "" || !r.Policy.StripKey {
		return names
	}
	for _, source := range r.Policy.KeyFrom {
		if strings.Contains(source.read(req), r.Secret) {
			names = append(names, source.Header)
		}
	}
	return names
}
