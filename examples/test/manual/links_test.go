package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

const root = "../../.."

func pages(t *testing.T) []string {
	t.Helper()
	found, _ := filepath.Glob(root + "/docs/*.md")
	if len(found) == 0 {
		t.Fatal("there are no pages")
	}
	return found
}

var (
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlugs = regexp.MustCompile(`[^\w -]`)
	makeTarget = regexp.MustCompile("(?m)(?:^|`)make ([a-z][a-z-]*)")
)

func TestLinksAndMakeTargetsExist(t *testing.T) {
	makefile := testkit.ReadFile(t, root+"/Makefile")
	for _, path := range append(pages(t), root+"/README.md", root+"/CHANGELOG.md") {
		page := testkit.ReadFile(t, path)
		for _, found := range link.FindAllStringSubmatch(page, -1) {
			target, anchor := filepath.Join(filepath.Dir(path), found[1]), found[2]
			if found[1] == "" {
				target = path
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(testkit.ReadFile(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", path, target, anchor)
			}
		}
		for _, found := range makeTarget.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(makefile, "\n"+found[1]+":") {
				t.Errorf("%s: there is no make %s", path, found[1])
			}
		}
	}
}

func anchors(page string) (slugs []string) {
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return slugs
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := testkit.ReadFile(t, root+"/README.md")
	for _, path := range pages(t) {
		if !strings.Contains(readme, "(docs/"+filepath.Base(path)) {
			t.Errorf("it does not link to %s", path)
		}
	}
}
