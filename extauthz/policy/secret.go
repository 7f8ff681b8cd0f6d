package policy

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A keySource is one entry of key_from.
type keySource struct {
	header string
	scheme string // bearer or basic; "" takes the header's whole value
}

// read returns "" if the request has no key here.
func (s keySource) read(req *wire.Request) string {
	value, _ := req.Header(s.header)
	value = strings.TrimSpace(value)
	if s.scheme == "" {
		return value
	}
	scheme, credentials, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, s.scheme) {
		return ""
	}
	credentials = strings.TrimSpace(credentials)
	if s.scheme == "bearer" {
		return credentials
	}
	pair, err := base64.StdEncoding.DecodeString(credentials)
	if err != nil {
		return value // a bad key, which is not the same as none
	}
	user, password, _ := strings.Cut(string(pair), ":")
	return cmp.Or(password, user)
}

func (p *Policy) secret(req *wire.Request) string {
	for _, source := range p.keyFrom {
		if secret := source.read(req); secret != "" {
			return secret
		}
	}
	return ""
}

// StripKey removes, under strip_key, each header that holds the key. Another
// credential, such as a user's token beside an X-API-Key, is the upstream's.
func (r *Route) StripKey(req *wire.Request, resp *wire.Response) {
	if r.Secret == "" || !r.Policy.stripKey {
		return
	}
	for _, source := range r.Policy.keyFrom {
		if strings.Contains(source.read(req), r.Secret) {
			resp.Remove(source.header)
		}
	}
}
