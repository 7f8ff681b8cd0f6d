package glob_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
)

func TestABackslashMakesAStarLiteral(t *testing.T) {
	for pattern, only := range map[string]string{`a\*b`: "a*b", `\^a\|b`: "^a|b", `DOMAIN\user`: `DOMAIN\user`, `a\`: `a\`, "": ""} {
		if g := glob.Parse(pattern); g.HasWildcard() || !g.Matches(only) {
			t.Errorf("%s is not just %s", pattern, only)
		}
	}
}

func TestGlobsAgreeWithRegularExpressionsOnEveryShortText(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 6; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b", texts[i]+"c")
	}
	patterns := rapid.StringMatching(`[ab*]{0,4}`)
	for seed := range 300 {
		a, b := patterns.Example(seed), patterns.Example(seed+300)
		p, q := glob.Parse(a), glob.Parse(b)
		want := regexp.MustCompile("^" + strings.ReplaceAll(a, "*", ".*") + "$")
		if i := slices.IndexFunc(texts, func(text string) bool { return p.Matches(text) != want.MatchString(text) }); i >= 0 {
			t.Fatalf("%s matches %q: %t", a, texts[i], p.Matches(texts[i]))
		}
		overlaps := slices.ContainsFunc(texts, func(text string) bool { return p.Matches(text) && q.Matches(text) })
		covers := !slices.ContainsFunc(texts, func(text string) bool { return q.Matches(text) && !p.Matches(text) })
		if p.Overlaps(q) != overlaps || p.Covers(q) != covers {
			t.Fatalf("%s and %s: want overlaps %t, covers %t", a, b, overlaps, covers)
		}
	}
}
