package policy

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

//go:embed shipped.yaml
var shipped []byte

// Shipped is the policies that cupo serves when it is given no file.
func Shipped() (*Set, error) { return Parse("the shipped policies", shipped) }

// Load reads a cupo.yaml or, if path is "", the [Shipped] policies. Its error
// is [yamlfile.Faults], with every fault in the file.
func Load(path string) (*Set, error) {
	if path == "" {
		return Shipped()
	}
	source, err := yamlfile.Read(path, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	return compile(source)
}

// Parse is [Load] for text that was read from path already.
func Parse(path string, data []byte) (*Set, error) { return compile(yamlfile.New(path, data)) }

// Limits on a file's size. They bound the checks, which compare things in
// pairs, and the work for one request.
const (
	maxPolicies = 1000
	maxLimits   = 256    // in a policy
	maxCosts    = 1000   // in a policy
	maxValues   = 10_000 // methods, hosts, paths and header values, in all matches together
)

// A compiler turns a file into a Set. It carries on past a fault, so as to
// report them all, and what it builds is then thrown away.
type compiler struct {
	set          *Set
	faults       yamlfile.Faults
	values       int // in the matches so far
	uses         uses
	lenientCosts map[*Limit]bool // see costFaults
}

func compile(source *yamlfile.File) (*Set, error) {
	root, err := source.Root()
	if err != nil {
		return nil, err
	}
	var f file
	c := compiler{
		set:          &Set{byName: map[string]*Policy{}, limits: map[string]*Limit{}, plans: map[string]bool{}},
		faults:       root.Decode(&f),
		uses:         uses{used: map[setting]bool{}},
		lenientCosts: map[*Limit]bool{},
	}
	if len(f.Policies) == 0 && len(c.faults) == 0 {
		c.faults.Add(f.Position, "there are no policies", "add one under policies")
	}
	if c.atMost(f.Position, len(f.Policies), maxPolicies, "policies") {
		c.file(&f)
	}
	if err := c.faults.Err(); err != nil {
		return nil, err
	}
	return c.set, nil
}

func (c *compiler) file(f *file) {
	s := c.set
	s.encodedSlashes, s.allowPreflight, s.proxies = f.EncodedSlashes, f.AllowPreflight, c.proxies(f)
	for _, e := range f.Policies {
		p := c.policy(e)
		s.policies, s.byName[p.Name] = append(s.policies, p), p
	}
	for _, e := range f.Policies {
		c.anonymous(s.byName[e.name], e.value.Anonymous)
		if e.value.Match.Given() && c.values <= maxValues {
			c.addMatched(s.byName[e.name], e.value.Match.Position)
		}
	}
	// Even where a request fits two matches of one priority, the file's order decides nothing.
	slices.SortFunc(s.matched, func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Name, b.Name))
	})

	if s.Default = c.named(f.Default); s.Default != nil && !s.Default.NeedsKey {
		c.faults.Add(f.Default.Position, fmt.Sprintf("policy %q has auth: none, so as the default it would open every route", s.Default.Name),
			"give it a match with paths, or name it in a route or in anonymous")
	}
	for _, plan := range f.Plans {
		c.plan(plan)
	}
	if f.Lookup != nil {
		s.Lookup = c.lookup(f.Lookup)
	}
	if len(c.faults) == 0 {
		for i, p := range s.policies {
			c.noteUses(p, &f.Policies[i].value)
		}
		c.uses.report(&s.Warnings)
	}
}

func (c *compiler) policy(named entry[policyEntry]) *Policy {
	e := &named.value
	p := &Policy{
		Name:         named.name,
		NeedsKey:     e.Auth != "none",
		Shadow:       e.Shadow,
		OnStoreError: cmp.Or(e.OnStoreError, CountLocally),
		match:        c.match(e.Match.Value),
		priority:     e.Priority.Value,
		stripKey:     e.StripKey.Value,
	}
	c.checkName("policy", named.name, named.Position)
	if p.NeedsKey {
		p.keyFrom = c.keySources(e.KeyFrom)
	}
	p.Style = c.style(e, p.keyFrom)
	if !p.NeedsKey || p.Shadow || e.Anonymous.Given() {
		c.noteWildcards(&p.match, "needs no key")
	}
	if e.Match.Given() && !p.NeedsKey && !e.Match.Value.Paths.Given() {
		c.faults.Add(e.Match.Position, fmt.Sprintf("policy %q has auth: none, and its match lists no paths", p.Name), "list the paths that need no key")
	}
	if c.atMost(named.Position, len(e.Limits), maxLimits, "limits") && c.atMost(named.Position, len(e.Costs), maxCosts, "costs") {
		c.limits(p, e)
	}
	return p
}

// addMatched makes sure that the order of the file never chooses a policy.
func (c *compiler) addMatched(p *Policy, at yamlfile.Position) {
	for _, other := range c.set.matched {
		if other.priority != p.priority || !other.match.overlaps(&p.match) {
			continue
		}
		faults := &c.faults
		if p.match.hasHeaderWildcard() || other.match.hasHeaderWildcard() {
			faults = &c.set.Warnings // a release without wildcards served this file
		}
		faults.Add(at, fmt.Sprintf("the matches of policies %q and %q overlap", other.Name, p.Name), "give the one that should win a higher priority")
		break
	}
	c.set.matched = append(c.set.matched, p)
}

func (c *compiler) anonymous(p *Policy, name text) {
	switch guests := c.named(name); {
	case guests == nil:
	case !p.NeedsKey:
		c.faults.Add(name.Position, fmt.Sprintf("policy %q has auth: none, so all its callers are anonymous already", p.Name), "remove anonymous")
	case guests.NeedsKey:
		c.faults.Add(name.Position, fmt.Sprintf("anonymous names policy %q, which needs a key", guests.Name), "give that policy auth: none")
	case !guests.match.covers(&match{}):
		c.faults.Add(name.Position, fmt.Sprintf("anonymous names policy %q, which has a match", guests.Name), "remove that match, or name another policy")
	default:
		p.Anonymous = guests
	}
}

// named is nil if no name is given, or a wrong one.
func (c *compiler) named(name text) *Policy {
	p := c.set.byName[name.Value]
	if p == nil && name.Given() {
		c.faults = append(c.faults, c.set.noSuchPolicy(name.Value, name.Position))
	}
	return p
}

func (s *Set) noSuchPolicy(name string, at yamlfile.Position) yamlfile.Fault {
	return at.Fault(fmt.Sprintf("there is no policy %q", name), suggest(name, s.byName))
}

func suggest[T any](name string, known map[string]T) string {
	return yamlfile.Suggest(name, slices.Sorted(maps.Keys(known)))
}

var nameSyntax = regexp.MustCompile(`^[\w-]{1,64}$`)

func (c *compiler) checkName(of, name string, at yamlfile.Position) {
	if !nameSyntax.MatchString(name) {
		c.faults.Add(at, fmt.Sprintf("%q can't be the name of a %s", name, of), "use 1 to 64 letters, digits, _ and -")
	}
}

func (c *compiler) atMost(at yamlfile.Position, count, most int, of string) bool {
	if count > most {
		c.faults.Add(at, fmt.Sprintf("there are %d %s, and the most is %d", count, of, most), "use fewer")
	}
	return count <= most
}

// list is the items of a list that may be left out, but would be a trap if it
// were empty: that could mean all, or none.
func (c *compiler) list(field string, list yamlfile.At[[]text]) []text {
	if list.Given() && len(list.Value) == 0 {
		c.faults.Add(list.Position, field+" is an empty list", "add to it, or remove it")
	}
	return slices.DeleteFunc(list.Value, func(item text) bool { return !item.Given() })
}
