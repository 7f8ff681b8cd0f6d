package module

import (
	"fmt"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
)

func TestTheFlagsAreSplitAsAShellWouldWithNothingExpanded(t *testing.T) {
	for text, want := range map[string]string{
		`--keys "my keys/a.yaml"`:              "my keys/a.yaml",
		`--keys='my keys (old)/a.yaml'`:        "my keys (old)/a.yaml",
		`--keys my\ keys`:                      "my keys",
		"\t--keys año#1.yaml\r\n--pprof\n":     "año#1.yaml",
		"--pprof \\\n  --keys $HOME/keys.yaml": "$HOME/keys.yaml",
	} {
		s, err := parseSettings(text)
		if err != nil || s.Replica.Keys != want || s.Timeout != time.Second {
			t.Errorf("%q gave %+v, %v", text, s, err)
		}
	}
}

func TestAFlagWinsOverItsVariable(t *testing.T) {
	t.Setenv("CUPO_MEMCACHED", "cache:11211")
	t.Setenv("CUPO_KEYS", "other.yaml")
	s, err := parseSettings("--keys keys.yaml")
	testkit.Must(t, err)
	configtest.Same(t, "the settings", append(s.Replica.Store.Memcached, s.Replica.Keys), []string{"cache:11211", "keys.yaml"})
}

func TestABadFlagIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"--listen :9191":                "takes no --listen, as Envoy calls it directly",
		"--drain=2s":                    "takes no --drain",
		"--tls-cert a.pem":              "takes no --tls-cert",
		"--help":                        "unknown flag --help",
		"--kyes keys.yaml":              `did you mean "--keys"`,
		"cupo serve --keys keys.yaml":   "unexpected argument cupo",
		"--keys 'keys.yaml":             "close every quote",
		"--keys a;b --config cupo.yaml": "put quotes around",
		"--keys a.yaml --keys b.yaml":   "more than once",
		"--keys ''":                     "--keys is empty",
		"--timeout 0s":                  "at least 1ms",
		`{"keys": "keys.yaml"}`:         "StringValue",
	} {
		_, err := parseSettings(text)
		testkit.WantText(t, fmt.Sprint(err), want)
	}
}
