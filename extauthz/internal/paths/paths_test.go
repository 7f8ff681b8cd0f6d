package paths_test

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
)

func TestADotSegmentIsInvalidHoweverItIsSpelt(t *testing.T) {
	for _, target := range []string{
		"/..", "/.", "/free/../paid", "/free/./paid", "/free/%2e%2e/paid", "/free/.%2E/paid", "/free%2F..%2Fpaid", "/free/..;/paid",
		"/free/..%3Bx/paid", `/free\..\paid`, "/free%5c..%5Cpaid", "/free/..?x", "/free/..#x", "/%zz/../paid", "paid", "http://host/paid",
	} {
		if paths.Valid(target) {
			t.Errorf("%s is valid", target)
		}
	}
	for _, target := range []string{"", "*", "/", "/.well-known/a", "/a../..b/...", "/a.b", "/a?next=/../b", "/100%", "/%252e%252e/a"} {
		if !paths.Valid(target) {
			t.Errorf("%s is invalid", target)
		}
	}
}

func compile(t interface{ Fatal(...any) }, text string) paths.Pattern {
	pattern, err := paths.Compile(text, "")
	if err != nil {
		t.Fatal(text, err)
	}
	return pattern
}

func TestPatternsMatchDecodedInAnyCaseWithoutQueryOrTrailingSlash(t *testing.T) {
	for pattern, targets := range map[string]struct{ fit, miss []string }{
		"/":            {[]string{"/", "/?a", ""}, []string{"/a", "*"}},
		"/**":          {[]string{"/", "/a/b", "*"}, nil},
		"/Paid/":       {[]string{"/paid", "/PAID/", "/p%61id?x=/y", "/paid#x"}, []string{"/paids", "/paid/x", "/p%2561id", "/"}},
		"/search/**":   {[]string{"/search", "/search/", "/ſearch/a/b"}, []string{"/searches", "/search%2Fa"}},
		"/a/*/c":       {[]string{"/a/b/c", "/a/b%2Fb/c"}, []string{"/a/c", "/a/b/b/c", "/a//c"}},
		"/año/100%":    {[]string{"/A%C3%91O/100%25", "/año/100%"}, []string{"/ano/100%"}},
		"/Login*":      {[]string{"/login", "/LOGIN.php", "/login2/"}, []string{"/login/a", "/a/login", "/logi"}},
		"/a/{id}.json": {[]string{"/a/1.json", "/a/1.2%2EJSON"}, []string{"/a/.json", "/a/1.jsonp", "/a/1/2.json"}},
		`/a\*`:         {[]string{"/a*", "/a%2A"}, []string{"/a", "/ab"}},
		"/v1/a:cancel": {[]string{"/v1/a%3Acancel"}, []string{"/v1/a"}},
	} {
		for _, target := range slices.Concat(targets.fit, targets.miss) {
			if got := compile(t, pattern).Matches(paths.Parse(target)); got != slices.Contains(targets.fit, target) {
				t.Errorf("%s matches %s: %t", pattern, target, got)
			}
		}
	}
}

func TestEverySpellingOfAParamGivesOneValue(t *testing.T) {
	pattern := compile(t, "/orders/{id}/**")
	for _, target := range []string{"/orders/a%2fb c", "/ORDERS/A%2FB%20c/items", "/orders/%61%2Fb%20C/"} {
		if got, _ := pattern.Param(paths.Parse(target), "id"); got != paths.Segment("A/b c") {
			t.Errorf("%s: id is %q", target, got)
		}
	}
}

func TestAParamMayShareItsSegment(t *testing.T) {
	pattern := compile(t, "/files/v{version}-{name}.tar.gz")
	for name, want := range map[string]string{"version": "1.2", "name": "a-b.tar"} {
		if got, _ := pattern.Param(paths.Parse("/files/V1.2-a-b.tar.tar.gz"), name); got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestAPatternThatWouldMisleadIsRefused(t *testing.T) {
	for _, text := range []string{"", "a", "/a**", "/**.json", "/**/a", "/{a}{b}", "/{a}*", "/{id:[0-9]+}", "/{rest...}", "/{a}-{a}", "/{a}/{a}", "/{}", "/orders/:id", "/a?b=c", "//a", "/a;b", "/a%2Fb", "/a/../b"} {
		if _, err := paths.Compile(text, ""); err == nil {
			t.Errorf("%q compiled", text)
		}
	}
}

func TestReadingsCoverEachOrderOfRewrites(t *testing.T) {
	for target, want := range map[string][]paths.Path{
		"/a/b%20c": nil,
		"/a%252Fb": nil,
		"///a":     {"/a"},
		"/a;x%2Fb": {"/a;x/b", "/a", "/a/b"},
		`/a\b%5Cc`: {"/a/b%5cc", `/a\b\c`, `/a/b\c`, "/a/b/c"},
	} {
		if got, ok := paths.Parse(target).Readings(""); !ok || !slices.Equal(got, want) {
			t.Errorf("%s: %q, %t", target, got, ok)
		}
	}
}

func TestAHugeOddPathIsNotWorkedThrough(t *testing.T) {
	const odd = `/a//b;c\d%2Fe`
	if _, ok := paths.Parse(strings.Repeat(odd, 10)).Readings(""); !ok {
		t.Error("a short one was refused")
	}
	if _, ok := paths.Parse(strings.Repeat(odd, 4000)).Readings(""); ok {
		t.Error("a long one was listed")
	}
}

func TestOverlapsAndCoversAgreeWithTryingEveryPath(t *testing.T) {
	all := []paths.Path{""}
	for i := 0; strings.Count(string(all[i]), "/") < 4; i++ {
		all = append(all, all[i]+"/a", all[i]+"/b", all[i]+"/c")
	}
	patterns := rapid.StringMatching(`(/(a|b|\*)){0,3}/(\*\*)?`)
	for seed := range 500 {
		a, b := patterns.Example(seed), patterns.Example(seed+500)
		p, q := compile(t, a), compile(t, b)
		overlaps := slices.ContainsFunc(all, func(path paths.Path) bool { return p.Matches(path) && q.Matches(path) })
		covers := !slices.ContainsFunc(all, func(path paths.Path) bool { return q.Matches(path) && !p.Matches(path) })
		if p.Overlaps(q) != overlaps || p.Covers(q) != covers {
			t.Fatalf("%s and %s: want overlaps %t, covers %t", a, b, overlaps, covers)
		}
	}
}

// FuzzPaths reads each path as a careless upstream would, with the standard
// library. If that reaches /paid/{id}, cupo must have seen it coming.
func FuzzPaths(f *testing.F) {
	for _, target := range []string{"/paid/1", "//paid/1", "/free/..;/paid/1", "/PAID%2F1/", `/paid;a\1`, "/paid%3Bx/%5c1", "/free/%2e%2e/paid/1?a"} {
		for habits := range uint8(16) {
			f.Add(target, habits)
		}
	}
	paid, parameters := compile(f, "/paid/{id}"), regexp.MustCompile(`;[^/]*`)
	f.Fuzz(func(t *testing.T, target string, habits uint8) {
		_, _ = paths.Compile(target, "") // must not panic
		if !paths.Valid(target) {
			return
		}
		readings, listed := paths.Parse(target).Readings("")
		seen, _, _ := strings.Cut(target, "?")
		seen, _, _ = strings.Cut(seen, "#")
		if habits&1 != 0 {
			seen = parameters.ReplaceAllString(seen, "")
		}
		seen, err := url.PathUnescape(seen)
		if _, stray := url.PathUnescape(target); err != nil || stray != nil || !listed {
			return
		}
		if habits&2 != 0 {
			seen = strings.ReplaceAll(seen, `\`, "/")
		}
		if habits&4 != 0 {
			seen = parameters.ReplaceAllString(seen, "")
		}
		if slices.Contains(strings.Split(seen, "/"), "..") {
			t.Fatalf("%q is valid, but reads as %q", target, seen)
		}
		if habits&8 != 0 {
			seen = path.Clean(seen)
		}
		segments := strings.Split(strings.TrimSuffix(seen, "/"), "/")
		if len(segments) != 3 || !strings.EqualFold(segments[1], "paid") || segments[2] == "" {
			return
		}
		if !slices.ContainsFunc(append(readings, paths.Parse(target)), paid.Matches) {
			t.Fatalf("%q reads as %q, but its readings are %q", target, seen, readings)
		}
	})
}
