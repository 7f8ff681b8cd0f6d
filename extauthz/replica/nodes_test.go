package replica

import (
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
)

// wantRefusal checks that err holds want, or that there is none if want is empty.
func wantRefusal(t *testing.T, input string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
		t.Errorf("%q gave %v, want %q and no password", input, err, want)
	}
}

func TestAnAddressWorksOrIsRefusedWithItsFix(t *testing.T) {
	for text, want := range map[string]string{
		":9191":                            "",
		"[::]:9191":                        "",
		"[fe80::1%eth0]:9191":              "",
		"localhost:0":                      "",
		"unix:cupo.sock":                   "",
		"unix:///run/cupo.sock":            "",
		"unix:/run/my gateway/cupo.sock":   "",
		"unix://run/cupo.sock":             "unix:/run/cupo.sock",
		"unix:":                            "with a path",
		"unix:" + strings.Repeat("x", 108): "at most 107",
		"/run/cupo.sock":                   "unix:/run/cupo.sock",
		"9191":                             "HOST:PORT",
		"off":                              "HOST:PORT",
		"::1:9191":                         "in brackets",
		"*:9191":                           "write :9191",
		"localhost:":                       "must be a number",
		"localhost:91910":                  "at most 65535",
		"localhost:9192/admin":             "must be a number",
		"grpc://localhost:9191":            "with no grpc://",
		"0.0.0.0:9191 http2":               "nothing after it",
		"0.0.0.0:9191,[::]:9191":           "write one",
		"$(POD_IP):9191":                   "neither a name nor",
	} {
		wantRefusal(t, text, address.Check(text), want)
	}
}

func TestNodesThatCouldNeverCountExactlyAreRefusedByNameAlone(t *testing.T) {
	const serverless = "limits-abc123.serverless.use1.cache.amazonaws.com:11211"
	for list, want := range map[string]string{
		"cache-0:11211, cache_1.internal.:11211,[2001:db8::1]:11211": "",
		"unix:///run/memcached.sock,unix:@memcached":                 "",
		"limits.abc123.0001.use1.cache.amazonaws.com:11211":          "",
		"cfg.abc123.0001.use1.cache.amazonaws.com:11211":             "",
		"cache.cfg.example.com:11211":                                "",

		"limits.abc123.cfg.use1.cache.amazonaws.com:11211":            "configuration endpoint",
		"limits.abc123.cfg.use1.cache.amazonaws.com":                  "configuration endpoint",
		"a:11211, LIMITS.abc123.CFG.cnn1.cache.amazonaws.com.cn.:123": "configuration endpoint",

		serverless:                         "--memcached-tls",
		":11211":                           "usual port is 11211",
		"cache:0":                          "usual port is 11211",
		"cache:65536":                      "at most 65535",
		"::1:11211":                        "in brackets",
		"unix:":                            "with a path",
		"cache":                            "usual port is 11211",
		"memcached://cache:11211":          "with no memcached://",
		"tcp://cache:11211":                "with no tcp://",
		"redis://cache:6379":               "can't use Redis",
		"memcached://me:hunter2@cache:123": "--memcached-auth-file",
		"me:hunter2,x@cache:11211":         "--memcached-auth-file",
		"cache:11211?password=hunter2":     "must be a number",
		"a:11211 b:11211":                  "commas between",
		"a:11211;b:11211":                  "commas between",
		"a:11211 weight=2":                 "nothing after",
		"a:11211,,b:11211":                 "extra comma",
		"a:11211,None":                     "beside nodes",
		`"cache:11211`:                     "neither a name nor",
		"/run/memcached.sock":              "unix:/run/memcached.sock",
	} {
		wantRefusal(t, list, checkNodes(strings.Split(list, ","), false), want)
	}
	wantRefusal(t, serverless, checkNodes([]string{serverless}, true), "")
	wantRefusal(t, "a socket over TLS", checkNodes([]string{"unix:s"}, true), "no name to check")
}
