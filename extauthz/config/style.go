package config

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

func (c *compiler) style(e *policyEntry, keyFrom []policy.KeySource) policy.Style {
	has := func(dialect string) bool { return slices.Contains(e.Headers.Value, dialect) }
	s := policy.Style{
		Dialects:          policy.Dialects{RateLimit: has("ratelimit") || !e.Headers.Given(), Policy: has("policy"), IETF: has("ietf"), XRateLimit: has("x-ratelimit")},
		Tightest:          e.Report != "first",
		Challenge:         challenge(keyFrom, ""),
		InvalidToken:      challenge(keyFrom, `, error="invalid_token"`),
		InsufficientScope: challenge(keyFrom, `, error="insufficient_scope"`),
		Rejected:          c.body(e.Rejected, http.StatusTooManyRequests, template.OfRefusal, "{message}"),
		Unauthorized:      c.body(e.Unauthorized, http.StatusUnauthorized, template.OfRequest, "Unauthorized"),
		Forbidden:         c.body(e.Forbidden, http.StatusForbidden, template.OfRequest, "Forbidden"),
	}
	if s.Dialects.Policy && s.Dialects.IETF {
		c.errs.Add(e.Headers.Position, "the policy and ietf headers both send RateLimit-Policy", "keep one of the two")
	}
	taken := append(headerNames(s.Dialects), reservedHeaders...)
	for _, header := range e.ExtraHeaders {
		name := c.headerName(header.name, header.Position)
		if slices.Contains(taken, name) {
			c.errs.Add(header.Position, fmt.Sprintf("the header %q is set already, by cupo, Envoy or this list", header.name), "choose another name")
		}
		taken = append(taken, name)
		s.ExtraHeaders = append(s.ExtraHeaders, policy.ExtraHeader{Name: name, Value: c.template(header.value, template.OfLimit, header.Position)})
	}
	return s
}

var reservedHeaders = []string{
	"connection", "content-encoding", "content-length", "content-type", "grpc-status", "host", "retry-after", "transfer-encoding", "upgrade",
}

func headerNames(d policy.Dialects) (names []string) {
	if d.RateLimit {
		names = append(names, "ratelimit-limit", "ratelimit-remaining", "ratelimit-reset")
	}
	if d.Policy || d.IETF {
		names = append(names, "ratelimit-policy")
	}
	if d.IETF {
		names = append(names, "ratelimit")
	}
	if d.XRateLimit {
		names = append(names, "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset")
	}
	return names
}

// challenge names the schemes that would work. A key in a header of its own has
// no registered scheme, but a 401 must name one.
func challenge(keyFrom []policy.KeySource, bearerError string) string {
	var offers []string
	for _, source := range keyFrom {
		switch source.Scheme {
		case "bearer":
			offers = append(offers, `Bearer realm="api"`+bearerError)
		case "basic":
			offers = append(offers, `Basic realm="api"`)
		}
	}
	if offers == nil {
		return `ApiKey realm="api"`
	}
	return strings.Join(offers, ", ")
}

func (c *compiler) template(text string, scope template.Scope, at yamlfile.Position) template.Text {
	parsed, err := template.Parse(text, scope)
	if err != nil {
		c.errs.Add(at, err.Error(), "use one of those, or double the braces to keep them as text")
	} else if variable := foreignVariable.FindString(text); variable != "" {
		c.config.Warnings.Add(at, fmt.Sprintf("%q would be sent as it is written", variable), "use one of cupo's placeholders, such as {limit} or {request_id}")
	}
	return parsed
}

// body is {"error": byDefault} if the file gives none.
func (c *compiler) body(node yamlfile.Node, status int64, scope template.Scope, byDefault string) (body template.JSON) {
	switch node.Kind() {
	case yamlfile.Null:
		body.Raw(`{"error":`)
		body.Value(c.template(byDefault, scope, node.Position()))
		body.Raw("}")
	case yamlfile.Mapping, yamlfile.List:
		c.json(&body, node, scope)
		c.checkStatusField(node, status)
	default:
		c.errs = append(c.errs, node.NewErrors("a body is a mapping, which is sent as JSON", "write it unquoted, as in {error: Too many requests}")...)
	}
	return body
}

// checkStatusField finds a body that seems to set the reply's status, as Kong's
// and Express's settings can.
func (c *compiler) checkStatusField(body yamlfile.Node, status int64) {
	if body.Kind() != yamlfile.Mapping {
		return
	}
	fields, _ := body.Fields() // reported already
	for _, field := range fields {
		named := slices.Contains([]string{"status", "status_code", "statusCode"}, field.Name())
		if number, ok := yamlfile.ParseInt(field.Text()); named && ok && number >= 200 && number < 600 && number != status {
			c.config.Warnings.Add(field.Position(), fmt.Sprintf("%s is only a field of the JSON body, and the reply's status stays %d", field.Name(), status),
				fmt.Sprintf("write %d, or remove it; Envoy's local_reply_config can change a status", status))
		}
	}
}

func (c *compiler) json(body *template.JSON, node yamlfile.Node, scope template.Scope) {
	switch node.Kind() {
	case yamlfile.Mapping:
		fields, errs := node.Fields()
		c.errs = append(c.errs, errs...)
		if len(fields) == 1 && fields[0].Kind() == yamlfile.Null && template.IsPlaceholder(fields[0].Name()) {
			c.errs = append(c.errs, node.NewErrors(fmt.Sprintf("without quotes, {%s} is a mapping", fields[0].Name()), "put it in quotes")...)
		}
		body.Raw("{")
		for i, field := range fields {
			body.Raw(comma(i))
			body.Key(field.Name())
			c.json(body, field, scope)
		}
		body.Raw("}")
	case yamlfile.List:
		body.Raw("[")
		for i, item := range node.Items() {
			body.Raw(comma(i))
			c.json(body, item, scope)
		}
		body.Raw("]")
	case yamlfile.String:
		body.Value(c.template(node.Text(), scope, node.Position()))
	case yamlfile.Null:
		body.Raw("null")
	default:
		body.Raw(c.literal(node))
	}
}

// literal is a boolean or a number, as it was typed if JSON allows.
func (c *compiler) literal(node yamlfile.Node) string {
	if text := strings.ToLower(node.Text()); json.Valid([]byte(text)) {
		return text
	}
	number, ok := yamlfile.ParseInt(node.Text())
	if !ok {
		c.errs = append(c.errs, node.NewErrors(fmt.Sprintf("JSON has no number %s", node.Text()), "write it in plain digits, or put it in quotes")...)
	}
	return strconv.FormatInt(number, 10)
}

func comma(index int) string {
	if index == 0 {
		return ""
	}
	return ","
}
