package testkit

import (
	"regexp"
	"strings"
	"testing"
)

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// CodeBlocks returns the fenced blocks of one language in a Markdown file.
func CodeBlocks(t testing.TB, path, language string) (blocks []string) {
	t.Helper()
	for _, match := range fencedBlock.FindAllStringSubmatch(ReadFile(t, path), -1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

// YAMLSample returns the first YAML block of a Markdown file that starts with
// the line "# " + comment, without that line.
func YAMLSample(t testing.TB, path, comment string) string {
	t.Helper()
	for _, block := range CodeBlocks(t, path, "yaml") {
		if sample, found := strings.CutPrefix(block, "# "+comment+"\n"); found {
			return sample
		}
	}
	t.Fatalf("%s has no sample that starts with %q", path, "# "+comment)
	return ""
}
