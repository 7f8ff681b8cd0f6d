package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
)

// A suspicion is a sign that text was written for another program's syntax. As
// cupo reads it, such text would match nothing that its author meant.
type suspicion struct {
	sign         *regexp.Regexp
	problem, fix string
}

func suspect(text string, suspicions []suspicion) *suspicion {
	if i := slices.IndexFunc(suspicions, func(s suspicion) bool { return s.sign.MatchString(text) }); i >= 0 {
		return &suspicions[i]
	}
	return nil
}

const (
	likeRegexp  = "looks like a regular expression, but would match only that very text"
	pathFix     = `use * or {id} for any text in a segment and a final ** for the rest, as in "/items/{id}", and percent-encode a character that is meant literally`
	valueFix    = `use * for any text and a list for alternatives, as in ["*bot*", "curl/*"], and put \ before a character that is meant literally`
	negationFix = `a match can't be negated: list the values that fit, or put \ before the ! if it is meant literally`
)

var pathSuspicions = []suspicion{
	{regexp.MustCompile(`[][|^]|/\.\*|\.\+|\)[*+]|\(\.\*|\.\*.*\.\*|\*\)|\$(/|$)`), likeRegexp, pathFix},
	{regexp.MustCompile(`<.*>|[.-]:\w|\$\{|/\$(\d|\w*(id|Id|name|slug|path)(/|$))|/%[ds](/|$)|/\.\.\.$|/\*(\w*path|splat|rest|any|all|wildcard|action)$`), "has a placeholder that cupo does not read", pathFix},
	{regexp.MustCompile(`[\s,]/|\s$`), "looks like several paths, or has a stray space", "write a list, as in [/login, /signup]"},
	{regexp.MustCompile(`[^*/}]/$`), "ends in a slash, but is not a prefix", "remove the slash for that one path, or add ** for everything below it too"},
}

// valueSuspicions are for header values, and for the names of overrides, once
// escaped characters are taken out.
var valueSuspicions = []suspicion{
	// "curl/8.*" is a fair pattern, but "bot.*" is more likely a regular expression.
	{regexp.MustCompile(`^[~^]|\$$|(^|\D)\.[*+]|\[[^]]*(\w-\w)[^]]*\]|\][*+{?]|\(\?|\(.*\|.*\)|\\([dws][*+{]|/)|^\\b|^/[^/]+/i?$`), likeRegexp, valueFix},
	{regexp.MustCompile(`^(regexp?|contains|prefix|suffix|exact|glob):|^%.*%$|^[<>]=?\s*\d|\{\w+(,\w+)+\}|\$\{`), "looks like another program's pattern or variable, but would match only that very text", valueFix},
	{regexp.MustCompile(`^(\d+(\.\d+){3}|[[:xdigit:]]*:[[:xdigit:]:]*)/\d+$`), "looks like a network, but is compared as text", "count per: ip, with trusted_proxies, and put the network in that limit's overrides"},
	// An id such as auth0|1234567 is not a choice between two words.
	{regexp.MustCompile(`\|[^\d|]*(\d[^\d|]*){0,2}$`), likeRegexp, valueFix},
	{regexp.MustCompile(`^!`), "looks like a negation", negationFix},
	{regexp.MustCompile(`^[\w*-]+(, ?[\w*-]+)+$`), "looks like a list, but is one value", `write a list, as in [gold, silver], or put \ before a comma that is meant literally`},
}

var escapedCharacter = regexp.MustCompile(`\\[` + regexp.QuoteMeta(glob.Escapable) + `]`)

func suspectValue(text string) *suspicion {
	return suspect(escapedCharacter.ReplaceAllString(text, "0"), valueSuspicions)
}

// headerNameSuspicions are for the request headers that cupo.yaml reads.
var headerNameSuspicions = []suspicion{
	{regexp.MustCompile(`^\$|^http_|^(user_agent|content_type|remote_addr|x_forwarded_for|x_real_ip)$`), "is spelt like a variable of nginx or CGI", "write the header's own name, as in user-agent"},
	{regexp.MustCompile(`[*^|]`), "has a wildcard, which a header's name can't", "name each header in full"},
	{regexp.MustCompile(`^x-cupo-(key|account|plan|policy|verdict)$`), "is set by cupo for the upstream, after the decision", "use per: key or per: account, or a plan"},
}

// perHeaderSuspicions are for the headers that a limit counts by.
var perHeaderSuspicions = []suspicion{
	{regexp.MustCompile(`^(x-forwarded-for|forwarded|x-envoy-external-address)$`), "holds what the client wrote, so a client could have a new counter for each request", "use per: ip, with trusted_proxies or trusted_hops"},
	{regexp.MustCompile(`^(x-request-id|traceparent)$`), "differs for each request, so it would limit nothing", "count per key, account or ip"},
}

// foreignVariable finds a variable of nginx or of Envoy in text that cupo is to send.
var foreignVariable = regexp.MustCompile(`\$[a-z_]{4,}|%[A-Z_]{3,}(\(.*\))?%`)

// isMediaRange reports whether a star in this header's value is the text that
// clients send, as in Accept: */*, and so no wildcard.
func isMediaRange(header, value string) bool {
	mediaType, _, _ := strings.Cut(value, ";")
	return strings.Contains(value, "*/*") || header == "accept" && strings.HasSuffix(mediaType, "/*")
}
