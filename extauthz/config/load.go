// Package config reads cupo.yaml, checks it, and compiles it into the types of package policy.
package config

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// A Config is one cupo.yaml, checked and compiled. Nothing in it ever changes.
type Config struct {
	policy.Set
	// Lookup is nil if the file has no lookup. TokenFile is where its token was read from, or "".
	Lookup    *lookup.Config
	TokenFile string
	// Warnings are settings that do not do what they seem to. `cupo check` fails
	// on them. `cupo serve` logs them and carries on, as earlier releases served
	// such files, and an upgrade must not take an API down.
	Warnings Errors
	// Notes point out settings that are valid, but easy to make too generous.
	Notes Errors

	limits map[string]*policy.Limit // by POLICY.LIMIT
	plans  map[string]bool
}

// Errors are the mistakes in a file, each with its line and a fix.
type Errors = yamlfile.Errors //nolint:errname // it is a list of errors

//go:embed shipped.yaml
var shipped []byte

// Load reads a cupo.yaml or, if path is "", the shipped policies. Its error
// is [Errors], with every mistake in the file.
func Load(path string) (*Config, error) {
	if path == "" {
		return Parse("the shipped policies", shipped)
	}
	source, err := yamlfile.Read(path, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	return compile(source)
}

// Parse is [Load] for text that was read from path already.
func Parse(path string, data []byte) (*Config, error) { return compile(yamlfile.New(path, data)) }

// Limits on a file's size. They bound the checks, which compare things in
// pairs, and the work for one request.
const (
	maxPolicies = 1000
	maxLimits   = 256    // in a policy
	maxCosts    = 1000   // in a policy
	maxValues   = 10_000 // methods, hosts, paths and header values, in all matches together
)

// A compiler turns a file into a Config. It carries on past an error, so as to
// report them all, and what it builds is then thrown away.
type compiler struct {
	config       *Config
	errs         yamlfile.Errors
	values       int // in the matches so far
	uses         uses
	lenientCosts map[*policy.Limit]bool // see costErrors
}

func compile(source *yamlfile.File) (*Config, error) {
	root, err := source.Root()
	if err != nil {
		return nil, err
	}
	var f file
	c := compiler{
		config:       &Config{Set: policy.Set{ByName: map[string]*policy.Policy{}}, limits: map[string]*policy.Limit{}, plans: map[string]bool{}},
		errs:         root.Decode(&f),
		uses:         uses{used: map[setting]bool{}},
		lenientCosts: map[*policy.Limit]bool{},
	}
	if len(f.Policies) == 0 && len(c.errs) == 0 {
		c.errs.Add(f.Position, "there are no policies", "add one under policies")
	}
	if c.atMost(f.Position, len(f.Policies), maxPolicies, "policies") {
		c.file(&f)
	}
	if len(c.errs) > 0 {
		return nil, append(c.errs, c.config.Warnings...).Err() // so that one round of edits can fix them all
	}
	return c.config, nil
}

func (c *compiler) file(f *file) {
	s := c.config
	s.EncodedSlashes, s.AllowPreflight, s.Proxies = f.EncodedSlashes, f.AllowPreflight, c.proxies(f)
	for _, e := range f.Policies {
		p := c.policy(e)
		s.Policies, s.ByName[p.Name] = append(s.Policies, p), p
	}
	for _, e := range f.Policies {
		c.anonymous(s.ByName[e.name], e.value.Anonymous)
		if e.value.Match.Given() && c.values <= maxValues {
			c.addMatched(s.ByName[e.name], e.value.Match.Position)
		}
	}
	// Even where a request fits two matches of one priority, the file's order decides nothing.
	slices.SortFunc(s.Matched, func(a, b *policy.Policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})

	if s.Default = c.named(f.Default); s.Default != nil && !s.Default.NeedsKey {
		c.errs.Add(f.Default.Position, fmt.Sprintf("policy %q has auth: none, so as the default it would open every route", s.Default.Name),
			"give it a match with paths, or name it in a route or in anonymous")
	}
	for _, plan := range f.Plans {
		c.plan(plan)
	}
	if f.Lookup != nil {
		s.Lookup = c.lookup(f.Lookup)
	}
	if len(c.errs) == 0 {
		for i, p := range s.Policies {
			c.noteUses(p, &f.Policies[i].value)
		}
		c.uses.report(&s.Warnings)
	}
}

func (c *compiler) policy(named entry[policyEntry]) *policy.Policy {
	e := &named.value
	match, wildcards := c.match(e.Match.Value)
	p := &policy.Policy{
		Name:         named.name,
		NeedsKey:     e.Auth != "none",
		Shadow:       e.Shadow,
		OnStoreError: cmp.Or(e.OnStoreError, policy.CountLocally),
		Match:        match,
		Priority:     e.Priority.Value,
		StripKey:     e.StripKey.Value,
	}
	c.checkName("policy", named.name, named.Position)
	if p.NeedsKey {
		p.KeyFrom = c.keySources(e.KeyFrom)
	}
	p.Style = c.style(e, p.KeyFrom)
	if !p.NeedsKey || p.Shadow || e.Anonymous.Given() {
		c.noteWildcards(wildcards, "needs no key")
	}
	if e.Match.Given() && !p.NeedsKey && !e.Match.Value.Paths.Given() {
		c.errs.Add(e.Match.Position, fmt.Sprintf("policy %q has auth: none, and its match lists no paths", p.Name), "list the paths that need no key")
	}
	if c.atMost(named.Position, len(e.Limits), maxLimits, "limits") && c.atMost(named.Position, len(e.Costs), maxCosts, "costs") {
		c.limits(p, e)
	}
	return p
}

// addMatched makes sure that the order of the file never chooses a policy.
func (c *compiler) addMatched(p *policy.Policy, at yamlfile.Position) {
	for _, other := range c.config.Matched {
		if other.Priority != p.Priority || !overlaps(&other.Match, &p.Match) {
			continue
		}
		errs := &c.errs
		if hasHeaderWildcard(&p.Match) || hasHeaderWildcard(&other.Match) {
			errs = &c.config.Warnings // a release without wildcards served this file
		}
		errs.Add(at, fmt.Sprintf("the matches of policies %q and %q overlap", other.Name, p.Name), "give the one that should win a higher priority")
		break
	}
	c.config.Matched = append(c.config.Matched, p)
}

func (c *compiler) anonymous(p *policy.Policy, name text) {
	switch guests := c.named(name); {
	case guests == nil:
	case !p.NeedsKey:
		c.errs.Add(name.Position, fmt.Sprintf("policy %q has auth: none, so all its callers are anonymous already", p.Name), "remove anonymous")
	case guests.NeedsKey:
		c.errs.Add(name.Position, fmt.Sprintf("anonymous names policy %q, which needs a key", guests.Name), "give that policy auth: none")
	case !covers(&guests.Match, &policy.Match{}):
		c.errs.Add(name.Position, fmt.Sprintf("anonymous names policy %q, which has a match", guests.Name), "remove that match, or name another policy")
	default:
		p.Anonymous = guests
	}
}

// named is nil if no name is given, or a wrong one.
func (c *compiler) named(name text) *policy.Policy {
	p := c.config.ByName[name.Value]
	if p == nil && name.Given() {
		c.errs = append(c.errs, c.config.noSuchPolicy(name.Value, name.Position))
	}
	return p
}

func (s *Config) noSuchPolicy(name string, at yamlfile.Position) yamlfile.Error {
	return at.NewError(fmt.Sprintf("there is no policy %q", name), suggest(name, s.ByName))
}

func suggest[T any](name string, known map[string]T) string {
	return yamlfile.Suggest(name, slices.Sorted(maps.Keys(known)))
}

var nameSyntax = regexp.MustCompile(`^[\w-]{1,64}$`)

// IsName reports whether text can be the name of a policy or a limit.
func IsName(text string) bool { return nameSyntax.MatchString(text) }

func (c *compiler) checkName(of, name string, at yamlfile.Position) {
	if !IsName(name) {
		c.errs.Add(at, fmt.Sprintf("%q can't be the name of a %s", name, of), "use 1 to 64 letters, digits, _ and -")
	}
}

func (c *compiler) atMost(at yamlfile.Position, count, most int, of string) bool {
	if count > most {
		c.errs.Add(at, fmt.Sprintf("there are %d %s, and the most is %d", count, of, most), "use fewer")
	}
	return count <= most
}

// list is the items of a list that may be left out, but would be a trap if it
// were empty: that could mean all, or none.
func (c *compiler) list(field string, list yamlfile.At[[]text]) []text {
	if list.Given() && len(list.Value) == 0 {
		c.errs.Add(list.Position, field+" is an empty list", "add to it, or remove it")
	}
	return slices.DeleteFunc(list.Value, func(item text) bool { return !item.Given() })
}
