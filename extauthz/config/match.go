package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// match also returns the values that have a wildcard beside other text, as they were written.
func (c *compiler) match(e matchEntry) (m policy.Match, wildcards []text) {
	if !c.countValues(e) {
		return m, nil
	}
	for _, method := range c.list("methods", e.Methods) {
		m.Methods = append(m.Methods, c.method(method.Value, method.Position))
	}
	for _, name := range c.list("hosts", e.Hosts) {
		if !hostSyntax.MatchString(name.Value) {
			c.errs.Add(name.Position, fmt.Sprintf("%q is not a host name", name.Value), `write it with no scheme, port or path, as in api.example.com or "*.example.com"`)
		}
		if name.Value == "_" {
			c.config.Warnings.Add(name.Position, `the host "_" is not a catch-all`, `write "*", or leave hosts out`)
		}
		parsed, _ := policy.ParseHost(name.Value)
		m.Hosts, c.config.ReadsHosts = append(m.Hosts, parsed), true
	}
	for _, path := range c.list("paths", e.Paths) {
		pattern := c.path(path)
		if pattern.HasPartialWildcard() {
			wildcards = append(wildcards, path)
		}
		m.Paths, c.config.ReadsPaths = append(m.Paths, pattern), true
	}
	for _, header := range e.Headers {
		wildcards = append(wildcards, c.addHeader(&m, header)...)
	}
	return m, wildcards
}

func (c *compiler) path(path text) paths.Pattern {
	pattern, err := paths.Compile(path.Value, c.config.EncodedSlashes)
	s := suspect(path.Value, pathSuspicions)
	switch {
	case err != nil:
		c.errs.Add(path.Position, fmt.Sprintf("path %q %v", path.Value, err), `write it like /login, "/orders/{id}", /users/*/posts or /search/**`)
	case s != nil && pattern.HasPartialWildcard(): // no release has served such a path
		c.errs.Add(path.Position, fmt.Sprintf("path %q %s", path.Value, s.problem), s.fix)
	case s != nil:
		c.config.Warnings.Add(path.Position, fmt.Sprintf("path %q %s", path.Value, s.problem), s.fix)
	case path.Value == "/" || strings.HasSuffix(path.Value, "/*"): // nginx and Express would take these for prefixes
		c.config.Notes.Add(path.Position, fmt.Sprintf("note: path %q does not take in deeper paths", path.Value), "if it should, end it in /**")
	}
	return pattern
}

func (c *compiler) addHeader(m *policy.Match, header entry[[]text]) (wildcards []text) {
	h := policy.HeaderMatch{Name: c.requestHeader(header.name, header.Position)}
	if h.Name == "host" {
		c.errs.Add(header.Position, "a host has many spellings, so it can't be matched as a header", "use hosts")
	}
	if len(header.value) == 0 {
		c.errs.Add(header.Position, fmt.Sprintf("header %q has no values to match", header.name), `list some, or write "*" for any`)
	}
	if !slices.ContainsFunc(header.value, func(value text) bool { return value.Value == "*" }) {
		for _, value := range header.value {
			pattern := c.value(h.Name, value, fmt.Sprintf("a value of header %q", header.name))
			if pattern.HasWildcard() {
				wildcards = append(wildcards, value)
			}
			h.Values = append(h.Values, pattern)
		}
	}
	m.Headers = append(m.Headers, h)
	return wildcards
}

// value reads a pattern for the values of a header or, if header is "", of a param.
// A value may be a secret, so a warning names it only by what.
func (c *compiler) value(header string, value text, what string) glob.Glob {
	written := strings.TrimSpace(value.Value) // as Envoy trims what it is compared with
	if isMediaRange(header, written) {
		return glob.Literal(strings.ReplaceAll(written, `\*`, "*"))
	}
	if s := suspectValue(written); s != nil {
		c.config.Warnings.Add(value.Position, what+" "+s.problem, s.fix)
	}
	return glob.Parse(written)
}

// noteWildcards names the wildcards of a setting that lets requests off lightly.
func (c *compiler) noteWildcards(wildcards []text, effect string) {
	for _, value := range wildcards {
		c.config.Notes.Add(value.Position, fmt.Sprintf("note: %q has a wildcard, and whatever fits it %s", value.Value, effect), `if a literal star is meant, write \*`)
	}
}

// countValues reports whether the file's matches are still few enough.
func (c *compiler) countValues(e matchEntry) bool {
	if c.values > maxValues {
		return false // reported already
	}
	c.values += len(e.Methods.Value) + len(e.Hosts.Value) + len(e.Paths.Value)
	for _, header := range e.Headers {
		c.values += len(header.value)
	}
	return c.atMost(e.Position, c.values, maxValues, "methods, hosts, paths and header values in the matches up to here")
}

var hostSyntax = regexp.MustCompile(`^(\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?|\[[[:xdigit:]:.]+\])$`)

// methods are those in IANA's registry or in common use. With any word allowed,
// a slip such as PSOT would turn a limit off unseen.
var methods = strings.Fields(`GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE
	ACL BASELINE-CONTROL BIND CHECKIN CHECKOUT COPY LABEL LINK LOCK MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF
	MKWORKSPACE MOVE ORDERPATCH PROPFIND PROPPATCH REBIND REPORT SEARCH UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE
	UPDATEREDIRECTREF VERSION-CONTROL M-SEARCH NOTIFY SUBSCRIBE UNSUBSCRIBE`)

func (c *compiler) method(name string, at yamlfile.Position) string {
	method := strings.ToUpper(strings.TrimSpace(name))
	if !slices.Contains(methods, method) {
		c.errs.Add(at, fmt.Sprintf("%q is not an HTTP method", name), "write a list such as [POST, PATCH]")
	}
	return method
}

func (c *compiler) headerName(name string, at yamlfile.Position) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if !httpguts.ValidHeaderFieldName(name) {
		c.errs.Add(at, fmt.Sprintf("%q is not a header's name", name), "use letters, digits and -, as in x-user-id")
	}
	return name
}

// requestHeader is like headerName, for a header that cupo reads.
func (c *compiler) requestHeader(written string, at yamlfile.Position, more ...suspicion) string {
	name := c.headerName(written, at)
	if s := suspect(name, slices.Concat(headerNameSuspicions, more)); s != nil {
		c.config.Warnings.Add(at, fmt.Sprintf("header %q %s", written, s.problem), s.fix)
	}
	return name
}

func (c *compiler) keySources(list yamlfile.At[[]text]) []policy.KeySource {
	if !list.Given() {
		return []policy.KeySource{{Header: "x-api-key"}, {Header: "authorization", Scheme: "bearer"}}
	}
	var sources []policy.KeySource
	for _, item := range c.list("key_from", list) {
		switch kind, name, named := cutKind(item.Value); {
		case kind == "header" && named:
			sources = append(sources, policy.KeySource{Header: c.requestHeader(name, item.Position)})
		case (kind == "bearer" || kind == "basic") && !named:
			// Ahead of header:authorization, which would take the scheme for part of the key.
			at := slices.Index(sources, policy.KeySource{Header: "authorization"})
			if at < 0 {
				at = len(sources)
			}
			sources = slices.Insert(sources, at, policy.KeySource{Header: "authorization", Scheme: kind})
		default:
			c.errs.Add(item.Position, fmt.Sprintf("a key can't come from %q", item.Value), "use header:NAME, bearer or basic")
		}
	}
	return sources
}

// cutKind reads "kind" or "kind:name".
func cutKind(item string) (kind, name string, named bool) {
	kind, name, named = strings.Cut(item, ":")
	return strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(name), named
}
