package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func readParts(text string) error {
	for _, err := range New("f.yaml", []byte(text)).Parts() {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestAliasesThatRepeatTooMuchAreRefused(t *testing.T) {
	long, padding := strings.Repeat("x", 1<<20), "# "+strings.Repeat("x", 3<<20)+"\n"
	var fields strings.Builder
	for i := range 200 {
		fmt.Fprintf(&fields, "f%d: 1, ", i)
	}
	for name, text := range map[string]string{
		"a long string":          "a: &a " + long + "\nb:\n" + strings.Repeat("- *a\n", 5000),
		"a long name":            "a: &a " + long + "\nb:\n" + strings.Repeat("- {*a : 1}\n", 5000),
		"a long string, nested":  "a: &a [[" + long + "]]\nb:\n" + strings.Repeat("- *a\n", 100),
		"a list, after padding":  "a: &a [" + strings.Repeat("x,", 1000) + "]\n" + padding + "b: [" + strings.Repeat("*a,", 20_000) + "]",
		"empty mappings":         "a: &a [" + strings.Repeat("{},", 990) + "]\n" + padding + "b: [" + strings.Repeat("*a,", 990) + "]",
		"merges":                 "a: &a {" + fields.String() + "}\nb:\n" + strings.Repeat("- <<: *a\n", 20_000),
		"a little in every part": "a: &a {" + fields.String() + "}\nb:\n" + strings.Repeat("- *a # "+strings.Repeat("x", 60)+"\n", 20_000),
	} {
		_, whole := New("f.yaml", []byte(text)).Root()
		for _, err := range []error{whole, readParts(text)} {
			if err == nil || !strings.Contains(err.Error(), "aliases repeat too many") {
				t.Errorf("%s: got %.200v", name, err)
			}
		}
	}
}

func TestEveryEntryOfALargeFileMayUseAnAlias(t *testing.T) {
	shared := "a: &a [" + strings.Repeat("some-policy-or-limit, ", 60) + "]\nb:\n"
	testkit.Must(t, readParts(shared+strings.Repeat("- {sha256: "+strings.Repeat("f", 64)+", policies: *a}\n", 30_000)))
}
