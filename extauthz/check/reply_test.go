package check_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

func TestAValueCannotStartAnotherHeader(t *testing.T) {
	for value, want := range map[string]string{
		"a\r\nset-cookie: b":             "a  set-cookie: b",
		"nul\x00del\x7f":                 "nul del ",
		"año":                            "año",
		"a\xffb":                         "a?b",
		strings.Repeat("a", 16383) + "ñ": strings.Repeat("a", 16383) + "?",
	} {
		var fields check.Fields
		fields.AddInt("before", 1)
		fields.Add("name", value)
		fields.AddBytes("after", []byte("2"))
		if got := maps.Collect(fields.All); string(got["name"]) != want || string(got["before"])+string(got["after"]) != "12" {
			t.Errorf("%q became %q, want %q", value, got, want)
		}
	}
}
