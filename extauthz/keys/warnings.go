package keys

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// A finding is something in a valid keys file that may not do what it seems to.
// How much it matters depends on whether there is a lookup backend, as the file
// may also have entries for its keys and accounts.
type finding struct {
	yamlfile.Error
	withoutLookup, withLookup severity
}

type severity uint8

const (
	harmless severity = iota
	note
	warning
	severities
)

// maxFindings bounds the findings of one kind, as a mistake may be on every line.
const maxFindings = 200

// Warnings lists the settings that do nothing or not what they seem to, and notes on
// those that may be meant. hasLookup says whether there is a lookup backend.
func (s *Set) Warnings(hasLookup bool) (warnings, notes yamlfile.Errors) {
	for _, f := range s.findings {
		severity := f.withoutLookup
		if hasLookup {
			severity = f.withLookup
		}
		switch severity {
		case warning:
			warnings = append(warnings, f.Error)
		case note:
			notes = append(notes, f.Error)
		}
	}
	return warnings, notes
}

// report records a finding, with its severity without and with a lookup backend.
func (b *builder) report(withoutLookup, withLookup severity, at yamlfile.Position, problem, fix string) {
	if b.findingCounts[withoutLookup][withLookup]++; b.findingCounts[withoutLookup][withLookup] <= maxFindings {
		b.set.findings = append(b.set.findings, finding{at.NewError(problem, fix), withoutLookup, withLookup})
	}
}

// IsPattern reports whether a name looks like a wildcard or a regular
// expression. Ids and accounts are only ever compared whole.
func IsPattern(name string) bool {
	return strings.Contains(name, "*") || strings.HasSuffix(name, ".+") || strings.HasPrefix(name, "^")
}

func (b *builder) checkKey(entry *keyEntry) {
	for _, blank := range entry.Blanks {
		switch blank.Value {
		case "revoked":
			b.report(warning, warning, blank.Position, "revoked: has no value, so the key is not revoked", "write revoked: true, or remove it")
		case "policies":
			b.report(warning, warning, blank.Position, "policies: has no value, so the key may use every policy", "list them, write [] for none, or remove it")
		}
	}
	switch hasSecret := entry.SHA256 != nil || len(entry.Previous) > 0; {
	case hasSecret:
	case IsPattern(string(entry.ID)):
		b.report(warning, warning, entry.Position, fmt.Sprintf("the id %q is not a pattern, and stands for no other key", entry.ID), "write an entry for each id")
	case !entry.Revoked:
		b.report(warning, harmless, entry.Position, "this key has no sha256, and there is no lookup, so nobody can use it", "add its sha256, or name the --config that has the lookup")
	}
}

// checkSecretsAsNames finds secrets that were pasted as an id or an account.
func (b *builder) checkSecretsAsNames() {
	for i := range int32(b.set.Len()) {
		if id, account := b.set.namesOf(i); b.set.IsSecret(id) || account != "" && b.set.IsSecret(account) {
			b.report(warning, warning, b.keyAt[i], "this key's id or account is a secret, which headers and logs would show", "write a name there, and rotate the secret")
		}
	}
}

// checkAccounts finds entries of `accounts` that miss the keys they were meant for.
func (b *builder) checkAccounts() {
	s := b.set
	if len(s.accounts) == 0 {
		return
	}
	used := map[string]bool{}
	withoutEntry := map[string]string{} // the keys' accounts that have no entry, by their normalized names
	for i := range int32(s.Len()) {
		if _, name := s.namesOf(i); s.records[i].account > 0 {
			used[name] = true
		} else if name != "" {
			withoutEntry[normalized(name)] = name
		}
	}
	// Only names with the same digits are compared: customer-41 is no typo for customer-42.
	byDigits := map[string][]string{}
	if len(used) < len(s.accounts) {
		for _, name := range slices.Sorted(maps.Values(withoutEntry)) {
			byDigits[digitsOf(name)] = append(byDigits[digitsOf(name)], name)
		}
	}
	budget := 200_000_000 // bounds the search for typos, which compares each byte of one name with each of another
	for _, name := range slices.Sorted(maps.Keys(s.accounts)) {
		at := b.accountAt[name]
		if other, found := withoutEntry[normalized(name)]; found {
			b.report(warning, warning, at, fmt.Sprintf("account %q does not apply to the keys that say %q, as names must match exactly", name, other),
				"spell them alike, or give each an entry of its own")
			continue
		}
		if used[name] {
			continue
		}
		problem, candidates := fmt.Sprintf("no key in the file has the account %q", name), byDigits[digitsOf(name)]
		if budget -= len(candidates) * (100 + len(name)*len(name)); budget < 0 {
			candidates = nil
		}
		nearest, isTypo := yamlfile.Nearest(name, candidates)
		switch sameID := s.ByID(name); {
		case IsPattern(name):
			b.report(warning, warning, at, problem, "a name is not a pattern: write an entry for each account, or change the limit in cupo.yaml")
		case isTypo && !areSiblings(name, nearest):
			b.report(warning, note, at, problem, fmt.Sprintf("did you mean %q? If not, give that account an entry too", nearest))
		case sameID != nil && sameID.Account == "":
			b.report(warning, harmless, at, problem, "the key with that id has no account; give it one")
		case slices.Contains([]string{"default", "_", "all"}, name):
			b.report(warning, note, at, problem, "no entry applies to other accounts; to change a limit for all, do so in cupo.yaml")
		default:
			b.report(note, harmless, at, problem, "its settings apply once one has")
		}
	}
}

// areSiblings reports whether two names differ only in a short last part, as acme-us and acme-eu do.
func areSiblings(a, b string) bool {
	stem := strings.LastIndexAny(a, "-_.") + 1
	return stem > 0 && len(a)-stem <= 2 && strings.HasPrefix(b, a[:stem]) && len(b)-stem <= 2
}

// normalized is the same for names that a reader would take for one: those that
// differ in case, in the form of a letter or a space, or in stray punctuation at the end.
func normalized(name string) string {
	return strings.TrimRight(strings.ToLower(norm.NFKC.String(name)), ".,;")
}

func digitsOf(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return r
		}
		return -1
	}, name)
}
