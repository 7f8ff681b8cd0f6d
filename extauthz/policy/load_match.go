package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

func (c *compiler) match(e matchEntry) match {
	var m match
	if !c.countValues(e) {
		return m
	}
	for _, method := range c.list("methods", e.Methods) {
		m.methods = append(m.methods, c.method(method.Value, method.Position))
	}
	for _, name := range c.list("hosts", e.Hosts) {
		if !hostSyntax.MatchString(name.Value) {
			c.faults.Add(name.Position, fmt.Sprintf("%q is not a host name", name.Value), `write it with no scheme, port or path, as in api.example.com or "*.example.com"`)
		}
		m.hosts = append(m.hosts, hostOf(name.Value))
	}
	for _, path := range c.list("paths", e.Paths) {
		pattern, err := paths.Compile(path.Value)
		if err != nil {
			c.faults.Add(path.Position, fmt.Sprintf("path %q %v", path.Value, err), `write it like /login, "/orders/{id}", /users/*/posts or /search/**`)
		}
		m.paths, c.set.readsPaths = append(m.paths, pattern), true
	}
	for _, header := range e.Headers {
		h := headerMatch{name: c.headerName(header.name, header.Position), values: header.value}
		if h.name == "host" {
			c.faults.Add(header.Position, "a host has many spellings, so it can't be matched as a header", "use hosts")
		}
		if len(h.values) == 0 {
			c.faults.Add(header.Position, fmt.Sprintf("header %q has no values to match", header.name), `list some, or write "*" for any`)
		}
		if slices.Contains(h.values, "*") {
			h.values = nil
		}
		m.headers = append(m.headers, h)
	}
	return m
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
		c.faults.Add(at, fmt.Sprintf("%q is not an HTTP method", name), "write a list such as [POST, PATCH]")
	}
	return method
}

func (c *compiler) headerName(name string, at yamlfile.Position) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if !httpguts.ValidHeaderFieldName(name) {
		c.faults.Add(at, fmt.Sprintf("%q is not a header's name", name), "use letters, digits and -, as in x-user-id")
	}
	return name
}

func (c *compiler) keySources(list yamlfile.At[[]text]) []keySource {
	if !list.Given() {
		return []keySource{{header: "x-api-key"}, {header: "authorization", scheme: "bearer"}}
	}
	var sources []keySource
	for _, item := range c.list("key_from", list) {
		switch kind, name, named := cutKind(item.Value); {
		case kind == "header" && named:
			sources = append(sources, keySource{header: c.headerName(name, item.Position)})
		case (kind == "bearer" || kind == "basic") && !named:
			sources = append(sources, keySource{header: "authorization", scheme: kind})
		default:
			c.faults.Add(item.Position, fmt.Sprintf("a key can't come from %q", item.Value), "use header:NAME, bearer or basic")
		}
	}
	return sources
}

// cutKind reads "kind" or "kind:name".
func cutKind(item string) (kind, name string, named bool) {
	kind, name, named = strings.Cut(item, ":")
	return strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(name), named
}
