package envoytest_test

import (
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
)

func TestAnEditThatLeadsNowhereIsAnError(t *testing.T) {
	for want, edit := range map[string]envoytest.Edit{
		`no "ratelimit"`: envoytest.Remove(envoytest.Filters + "/ratelimit"),
		`no "typo"`:      envoytest.Set(envoytest.Manager+"/typo/field", "1"),
		`no "9"`:         envoytest.Set(envoytest.Routes+"/9", "{}"),
		"not in a list":  envoytest.InsertBefore(envoytest.Manager+"/stat_prefix", "x"),
		"missing port":   envoytest.SetEndpoints("cupo", "localhost"),
		"empty":          envoytest.Set("admin", ""),
	} {
		_, err := envoytest.Render(envoytest.Options{Edits: []envoytest.Edit{edit}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
